"""Statements are built with SQLAlchemy Core, compiled once, and run on the driver's cursor."""

import json
from collections import namedtuple
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib import import_module
from inspect import signature
from operator import itemgetter
from typing import Any, Generic, TypeVar, overload

from sqlalchemy import (
    JSON,
    BindParameter,
    ClauseElement,
    Dialect,
    Table,
    any_,
    bindparam,
    cast,
    func,
    insert,
    select,
)

from store.signals import K, Signal, Topic
from store.steady_clock import SteadyClock

R = TypeVar("R")
Row = Any  # a named tuple of an `Sql`'s columns. What leaves the store comes from a `Query`

LAST_ID = 2**62  # above every row's id, and within both engines' integers

# With half of a surrogate pair left as it is, for `Tx` to mend.
as_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


@dataclass(slots=True)
class _Compiled:
    text: str
    arguments: Callable[[dict[str, Any]], Any]  # the parameters, as the driver takes them
    make_row: Callable[[Any], Any] | None = None


@lru_cache(maxsize=4)
def _inlining(dialect: Dialect) -> Any:
    """A compiler that writes a statement's constants in.

    Bound, they hide partial indexes from a prepared plan, and SQLite plans again at every run.
    """

    class Inlining(dialect.statement_compiler):  # type: ignore[misc, name-defined]
        def visit_bindparam(self, bind: BindParameter[Any], **options: Any) -> Any:
            return super().visit_bindparam(bind, **options | {"literal_binds": not bind.required})

    return Inlining


def _in_order(names: Sequence[str]) -> Callable[[dict[str, Any]], Sequence[Any]]:
    """SQLite binds by position in two thirds of the time that it needs by name."""
    return itemgetter(*names) if len(names) > 1 else lambda params: [params[n] for n in names]


class Sql:
    """A statement whose parameters are `bindparam`s. A function of the dialect may build it."""

    def __init__(self, clause: ClauseElement | Callable[[Dialect], ClauseElement]) -> None:
        self._clause = clause
        self._compiled: dict[str, _Compiled] = {}

    def compiled(self, dialect: Dialect) -> _Compiled:
        if (found := self._compiled.get(dialect.name)) is None:
            clause = self._clause(dialect) if callable(self._clause) else self._clause
            made = _inlining(dialect)(dialect, clause)
            arguments = _in_order(made.positiontup) if dialect.positional else dict
            found = self._compiled[dialect.name] = _Compiled(str(made), arguments)
        return found

    def row_maker(self, columns: list[str]) -> Callable[[Any], Any]:
        return namedtuple("Row", columns, rename=True)._make  # type: ignore[attr-defined, no-any-return]


class Query(Sql, Generic[R]):
    """A statement with typed rows. Each field is taken from the column of the same name.

    A field written `Annotated[T, parse]` holds what `parse` makes of its column.
    """

    def __init__(
        self, row: type[R], clause: ClauseElement | Callable[[Dialect], ClauseElement]
    ) -> None:
        super().__init__(clause)
        self._row = row

    def row_maker(self, columns: list[str]) -> Callable[[Any], R]:
        row, fields = self._row, signature(self._row).parameters
        pick = itemgetter(*map(columns.index, fields))
        parsers = [
            (place, parse)
            for place, field in enumerate(fields.values())
            for parse in getattr(field.annotation, "__metadata__", ())
        ]

        def make(stored: Any) -> R:
            values = list(pick(stored))
            for place, parse in parsers:
                values[place] = parse(values[place])
            return row(*values)

        if parsers:
            return make
        if issubclass(row, tuple) and columns == list(fields):
            return partial(tuple.__new__, row)  # a named tuple, made with no Python code
        return lambda stored: row(*pick(stored))


class Insert(Sql):
    """Adds a row to a table that numbers its rows. Run it with `Tx.insert`."""

    def __init__(self, table: Table, *columns: str) -> None:
        row = insert(table).values(bound(*columns))
        # For RETURNING, SQLite would build a temporary table each time.
        super().__init__(lambda d: row if d.name == "sqlite" else row.returning(table.c.id))


def bound(*names: str) -> dict[str, Any]:
    """Column values taken from parameters of the same names."""
    return {name: bindparam(name) for name in names}


def upsert(
    table: Table, *columns: str, replace: tuple[str, ...] = (), add: tuple[str, ...] = ()
) -> Sql:
    """An insert that, where the key exists, replaces or adds to some columns, or does nothing."""

    def build(dialect: Dialect) -> ClauseElement:
        row = import_module(f"sqlalchemy.dialects.{dialect.name}").insert(table)
        row = row.values(bound(*columns))
        changes = {name: row.excluded[name] for name in replace}
        changes |= {name: table.c[name] + row.excluded[name] for name in add}
        clause: ClauseElement = (
            row.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
            if changes
            else row.on_conflict_do_nothing()
        )
        return clause

    return Sql(build)


def json_text(dialect: Dialect, column: Any, *path: str) -> Any:
    """The text at this path in a column of JSON."""
    if dialect.name == "sqlite":
        return func.json_extract(column, ".".join(("$", *path)))
    return func.json_extract_path_text(func.json(column), *path)


def one_of(dialect: Dialect, column: Any, name: str) -> Any:
    """Whether the column's value is in the list that is passed as `name=listed(values)`."""
    if dialect.name == "sqlite":
        return column.in_(select(func.json_each(bindparam(name)).table_valued("value").c.value))
    value = func.json_array_elements_text(cast(bindparam(name), JSON)).column_valued()
    return column == any_(func.array(select(cast(value, column.type)).scalar_subquery()))


def each_of(dialect: Dialect, name: str) -> Any:
    """A column with a row for each text in the list that is passed as `name=listed(texts)`."""
    if dialect.name == "sqlite":
        return func.json_each(bindparam(name)).table_valued("value").c.value
    return func.json_array_elements_text(cast(bindparam(name), JSON)).table_valued("value").c.value


def listed(values: Iterable[str | int]) -> str:
    return as_json([*map(_storable, values)])


_LOCK = Sql(select(func.pg_advisory_xact_lock(func.hashtextextended(bindparam("key"), 0))))


def _storable(value: Any) -> Any:
    """PostgreSQL refuses NUL, and both engines refuse half of a surrogate pair."""
    if type(value) is str and (not value.isascii() or "\0" in value):
        return value.encode(errors="replace").replace(b"\0", b"").decode()
    return value


def _made_storable(params: dict[str, Any]) -> dict[str, Any]:
    for name, value in params.items():
        if type(value) is str and (not value.isascii() or "\0" in value):  # spares a call
            params[name] = _storable(value)
    return params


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

    def insert(self, sql: Insert, /, **params: Any) -> int:
        """Return the new row's id."""
        self._execute(sql, params)
        return int(self._cursor.fetchone()[0] if self.shared else self._cursor.lastrowid)

    def run_many(self, sql: Sql, rows: Iterable[dict[str, Any]]) -> None:
        compiled = sql.compiled(self._dialect)
        stored = [compiled.arguments(_made_storable(row.copy())) for row in rows]
        self._cursor.executemany(compiled.text, stored)

    @overload
    def all(self, sql: Query[R], /, **params: Any) -> list[R]: ...
    @overload
    def all(self, sql: Sql, /, **params: Any) -> list[Row]: ...
    def all(self, sql: Sql, /, **params: Any) -> list[Row]:
        return self._rows(sql, params)

    @overload
    def first(self, sql: Query[R], /, **params: Any) -> R | None: ...
    @overload
    def first(self, sql: Sql, /, **params: Any) -> Row | None: ...
    def first(self, sql: Sql, /, **params: Any) -> Row | None:
        rows = self._rows(sql, params)
        return rows[0] if rows else None

    def value(self, sql: Sql, /, **params: Any) -> Any:
        """The first column of the first row, as it is stored."""
        self._execute(sql, params)
        rows = self._cursor.fetchall()
        return rows[0][0] if rows else None

    def lock(self, key: str) -> None:
        """Make transitions that lock the same key, usually a room, run one after the other."""
        if self.shared and key not in self._locked:
            self._locked.add(key)
            self.run(_LOCK, key=key)

    def signal(self, topic: Topic[K], key: K | None = None) -> None:
        """Tell the store's listeners, once this transaction has committed."""
        self.signals[topic, key] = None

    def _rows(self, sql: Sql, params: dict[str, Any]) -> list[Row]:
        compiled = self._execute(sql, params)
        if not (rows := self._cursor.fetchall()):
            return []
        if compiled.make_row is None:
            compiled.make_row = sql.row_maker([column[0] for column in self._cursor.description])
        return list(map(compiled.make_row, rows))

    def _execute(self, sql: Sql, params: dict[str, Any]) -> _Compiled:
        compiled = sql.compiled(self._dialect)
        self._cursor.execute(compiled.text, compiled.arguments(_made_storable(params)))
        return compiled
