"""Tables whose rows are dataclasses, and are only read and written by their key."""

from dataclasses import fields
from typing import Any, Generic, TypeVar, get_args

from sqlalchemy import BigInteger, Column, Double, Table, Text, bindparam, delete, select

from store.sql import Sql, Tx, upsert
from store.tables import metadata

R = TypeVar("R")
_COLUMN_TYPES: dict[Any, Any] = {str: Text, int: BigInteger, float: Double}


class KeyedTable(Generic[R]):
    """Each field is a column, and the first `key_length` of them are the primary key."""

    def __init__(self, name: str, row: type[R], *, key_length: int) -> None:
        self._row, self.table = row, Table(name, metadata)
        for place, field in enumerate(fields(row)):  # type: ignore[arg-type]
            kind, *optional = get_args(field.type) or [field.type]
            options: dict[str, Any] = {"nullable": bool(optional), "autoincrement": False}
            self.table.append_column(
                Column(field.name, _COLUMN_TYPES[kind], primary_key=place < key_length, **options)
            )
        self._names = names = self.table.c.keys()
        key = list(self.table.primary_key)
        matches = [[c == bindparam(c.name) for c in key[:n]] for n in range(key_length + 1)]
        self._select = [Sql(select(self.table).where(*each).order_by(*key)) for each in matches]
        self._delete = [Sql(delete(self.table).where(*each)) for each in matches]
        self._put = upsert(self.table, *names, replace=tuple(names[key_length:]))
        self._add = upsert(self.table, *names)

    def all(self, tx: Tx, *key: str | int) -> list[R]:
        """The rows whose key starts with these values, in the order of their keys."""
        rows = tx.all(self._select[len(key)], **dict(zip(self._names, key, strict=False)))
        return [self._row(*row) for row in rows]

    def get(self, tx: Tx, *key: str | int) -> R | None:
        return next(iter(self.all(tx, *key)), None)

    def put(self, tx: Tx, row: R) -> None:
        tx.run(self._put, **vars(row))

    def add(self, tx: Tx, row: R) -> bool:
        """False if the key is taken, even by a transition that runs at the same time."""
        return bool(tx.run(self._add, **vars(row)))

    def drop(self, tx: Tx, *key: str | int) -> bool:
        """Delete the rows whose key starts with these values. False if there were none."""
        return bool(tx.run(self._delete[len(key)], **dict(zip(self._names, key, strict=False))))
