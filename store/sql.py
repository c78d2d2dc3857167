"""Statements are built with SQLAlchemy Core, compiled once, and run on the driver's cursor."""

from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from sqlalchemy import BindParameter, ClauseElement, Dialect, Table, bindparam, func, select

from store.signals import K, Signal, Topic
from store.steady_clock import SteadyClock

Row = Any  # a named tuple of the statement's columns

LAST_ID = 2**62  # above every row's id, and within both engines' integers


@dataclass(slots=True)
class _Compiled:
    text: str
    row: Any = None


def _text_of(clause: ClauseElement, dialect: Dialect) -> str:
    """With its constants written in.

    Bound, they hide partial indexes from a prepared plan, and SQLite plans again at every run.
    """

    class Inlining(dialect.statement_compiler):  # type: ignore[misc, name-defined]
        def visit_bindparam(self, bind: BindParameter[Any], **options: Any) -> Any:
            return super().visit_bindparam(bind, **options | {"literal_binds": not bind.required})

    return str(Inlining(dialect, clause))


class Sql:
    """A statement whose parameters are `bindparam`s. A function of the dialect may build it."""

    def __init__(self, clause: ClauseElement | Callable[[Dialect], ClauseElement]) -> None:
        self._clause = clause
        self._compiled: dict[str, _Compiled] = {}

    def compiled(self, dialect: Dialect) -> _Compiled:
        if (found := self._compiled.get(dialect.name)) is None:
            clause = self._clause(dialect) if callable(self._clause) else self._clause
            found = self._compiled[dialect.name] = _Compiled(_text_of(clause, dialect))
        return found


def bound(*names: str) -> dict[str, Any]:
    """Column values taken from parameters of the same names."""
    return {name: bindparam(name) for name in names}


def upsert(table: Table, *columns: str, replace: tuple[str, ...] = ()) -> Sql:
    """An insert that, where the key exists, replaces some columns or does nothing."""

    def build(dialect: Dialect) -> ClauseElement:
        insert = import_module(f"sqlalchemy.dialects.{dialect.name}").insert(table)
        insert = insert.values(bound(*columns))
        changes = {name: insert.excluded[name] for name in replace}
        clause: ClauseElement = (
            insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
            if changes
            else insert.on_conflict_do_nothing()
        )
        return clause

    return Sql(build)


_LOCK = Sql(select(func.pg_advisory_xact_lock(func.hashtextextended(bindparam("key"), 0))))


def _storable(value: Any) -> Any:
    """PostgreSQL refuses NUL, and both engines refuse half of a surrogate pair."""
    if type(value) is str and (not value.isascii() or "\0" in value):
        return value.encode(errors="replace").replace(b"\0", b"").decode()
    return value


class Tx:
    """One transaction. A transition may be run again, so all its effects go through here."""

    def __init__(self, cursor: Any, dialect: Dialect, clock: SteadyClock) -> None:
        self._cursor, self._dialect = cursor, dialect
        self._locked: set[str] = set()
        self.shared = dialect.name == "postgresql"  # other transitions run at the same time
        self.clock = clock
        self.now, self.steady = clock.read()  # for dates; for deadlines and lengths of time
        self.signals: dict[Signal, None] = {}

    def run(self, sql: Sql, /, **params: Any) -> int:
        """Return how many rows the statement changed."""
        self._execute(sql, params)
        return int(self._cursor.rowcount)

    def all(self, sql: Sql, /, **params: Any) -> list[Row]:
        compiled = self._execute(sql, params)
        if compiled.row is None:
            names = [column[0] for column in self._cursor.description]
            compiled.row = namedtuple("Row", names, rename=True)  # type: ignore[misc]
        return list(map(compiled.row._make, self._cursor.fetchall()))

    def first(self, sql: Sql, /, **params: Any) -> Row | None:
        rows = self.all(sql, **params)
        return rows[0] if rows else None

    def value(self, sql: Sql, /, **params: Any) -> Any:
        row = self.first(sql, **params)
        return row[0] if row else None

    def lock(self, key: str) -> None:
        """Make transitions that lock the same key, usually a room, run one after the other."""
        if self.shared and key not in self._locked:
            self._locked.add(key)
            self.run(_LOCK, key=key)

    def signal(self, topic: Topic[K], key: K | None = None) -> None:
        """Tell the store's listeners, once this transaction has committed."""
        self.signals[topic, key] = None

    def _execute(self, sql: Sql, params: dict[str, Any]) -> _Compiled:
        compiled = sql.compiled(self._dialect)
        values = {name: _storable(value) for name, value in params.items()}
        self._cursor.execute(compiled.text, values)
        return compiled
