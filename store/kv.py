"""Small values that need no table of their own. Each use declares a `Namespace` with its type."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, Generic, Self, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from store.keyed_table import KeyedTable
from store.sql import Sql, Tx, listed, one_of

T = TypeVar("T")
U = TypeVar("U")
_adapter: Any = cache(TypeAdapter)  # built at first use, to keep the start quick


@dataclass(frozen=True)
class Entry:
    scope: str
    name: str
    value: str  # text as it is, anything else as JSON
    at: float  # when it was last written
    expires: int


entries = KeyedTable("kv", Entry, key_length=2)
_c = entries.table.c
_VALUES = (
    select(_c.value).where(_c.scope == bindparam(f"scope{n}"), _c.name == bindparam(f"name{n}"))
    for n in (1, 2)
)
_BOTH = Sql(select(*(each.scalar_subquery() for each in _VALUES)))
_SOME = Sql(
    lambda dialect: select(_c.name, _c.value).where(
        _c.scope == bindparam("scope"), one_of(dialect, _c.name, "names")
    )
)


@dataclass(frozen=True)
class Namespace(Generic[T]):
    scope: str  # it is stored, so changing it takes a migration
    kind: type[T]
    expires: bool = False  # its values pile up, so retention deletes the old ones

    def within(self, *parts: str) -> Self:
        """The part of the namespace that belongs to one room, account or the like."""
        return type(self)(":".join((self.scope, *parts)), self.kind, self.expires)

    def get(self, tx: Tx, name: str | int) -> T | None:
        entry = entries.get(tx, self.scope, str(name))
        return self.parse(entry.value) if entry else None

    def all(self, tx: Tx) -> dict[str, T]:
        return {entry.name: self.parse(entry.value) for entry in entries.all(tx, self.scope)}

    def some(self, tx: Tx, names: Iterable[str]) -> dict[str, T]:
        """Those of the names that have a value, in one statement."""
        rows = tx.all(_SOME, scope=self.scope, names=listed(names))
        return {name: self.parse(value) for name, value in rows}

    def put(self, tx: Tx, name: str | int, value: T) -> None:
        entries.put(tx, self._entry(tx, name, value))

    def change(self, tx: Tx, name: str | int, value: T) -> bool:
        """Like `put`, but returns False and writes nothing if that is the value already."""
        if changed := self.get(tx, name) != value:
            self.put(tx, name, value)
        return changed

    def drop(self, tx: Tx, name: str | int) -> bool:
        return entries.drop(tx, self.scope, str(name))

    def clear(self, tx: Tx) -> None:
        entries.drop(tx, self.scope)

    def parse(self, text: Any) -> T:
        value: T = (
            text if self.kind is str else _adapter(self.kind).validate_python(json.loads(text))
        )
        return value

    def _entry(self, tx: Tx, name: str | int, value: Any) -> Entry:
        if self.kind is not str:  # pydantic's own JSON refuses half of a surrogate pair
            value = json.dumps(_adapter(self.kind).dump_python(value, mode="json"))
        return Entry(self.scope, str(name), value, tx.now, int(self.expires))


@dataclass(frozen=True)
class Marks(Namespace[float]):
    """When each thing was done, on the steady clock, so that it is not done too often."""

    kind: type[float] = float

    def once(self, tx: Tx, name: str) -> bool:
        """True only the first time, even among transitions that run at once."""
        return entries.add(tx, self._entry(tx, name, tx.steady))

    def once_every(self, tx: Tx, name: str, seconds: float) -> bool:
        """True at most once in so many seconds. The caller's lock keeps other nodes out."""
        if due := tx.steady - (self.get(tx, name) or 0) >= seconds:
            self.put(tx, name, tx.steady)
        return due


def get_both(
    tx: Tx, first: Namespace[T], name1: str, second: Namespace[U], name2: str
) -> tuple[T | None, U | None]:
    """Two values in one statement, for code that runs for every message."""
    ((one, two),) = tx.all(_BOTH, scope1=first.scope, name1=name1, scope2=second.scope, name2=name2)
    return None if one is None else first.parse(one), None if two is None else second.parse(two)
