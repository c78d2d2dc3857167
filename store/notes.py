"""Notes, and an index of their terms. Every statement names the space that it may touch."""

import hashlib
import json
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import (
    BigInteger,
    ClauseElement,
    Column,
    Dialect,
    Index,
    Table,
    TableValuedAlias,
    bindparam,
    cast,
    delete,
    func,
    insert,
    select,
    types,
    union_all,
    update,
)

from store.sql import Query, Sql, Tx, bound
from store.tables import metadata, moment, serial, text

notes = Table(
    "notes",
    metadata,
    serial(),
    text("space"),
    text("key"),  # a digest of the text, so that saving it twice keeps one note
    text("text"),
    moment("at"),
    Index("notes_once", "space", "key", unique=True),
    Index("notes_by_space", "space", "id"),
)

note_terms = Table(
    "note_terms",
    metadata,
    text("space", key=True),
    text("term", key=True),
    Column("note", BigInteger, primary_key=True),
    sqlite_with_rowid=False,
)


class Note(NamedTuple):
    id: int
    space: str
    key: str
    text: str
    at: float


_c, _t = notes.c, note_terms.c
_in_space, _indexed_in_space = _c.space == bindparam("space"), _t.space == bindparam("space")
_note = cast(bindparam("note"), BigInteger)


def _listed(dialect: Dialect, name: str) -> TableValuedAlias:
    """The texts of a parameter that is a JSON list."""
    texts = bindparam(name, type_=types.Text)
    return (
        func.json_each(texts)
        if dialect.name == "sqlite"
        else func.json_array_elements_text(cast(texts, types.JSON))
    ).table_valued("value")


@cache
def _latest_of(spaces: int) -> Query[Note]:
    """One statement, in which each space is read from the end of its index."""
    short = select(notes).where(func.length(_c.text) <= bindparam("longest"))
    newest = short.order_by(_c.id.desc()).limit(bindparam("most"))
    each = (newest.where(_c.space == bindparam(f"space{n}")).subquery() for n in range(spaces))
    return Query(Note, union_all(*map(select, each)))


def _index(dialect: Dialect) -> ClauseElement:
    listed = _listed(dialect, "terms")
    rows = select(cast(bindparam("space"), types.Text), listed.c.value, _note)
    return insert(note_terms).from_select(["space", "term", "note"], rows)


_ADD = Sql(insert(notes).values(bound("space", "key", "text", "at")).returning(_c.id))
_TOUCH = Sql(update(notes).where(_in_space, _c.id == _note).values(bound("at")))
_INDEX = Sql(_index)
_BY_KEY = Query(Note, select(notes).where(_in_space, _c.key == bindparam("key")))
_BY_ID = Query(Note, select(notes).where(_in_space, _c.id == _note))
_LATEST = Query(
    Note, select(notes).where(_in_space).order_by(_c.id.desc()).limit(bindparam("most"))
)
_PAGE = Query(
    Note,
    select(notes)
    .where(_c.id < _note, func.length(_c.text) <= bindparam("longest"))
    .where((bindparam("space", type_=types.Text) == "") | _in_space)
    .order_by(_c.id.desc())
    .limit(bindparam("most")),
)
_of_term = (_indexed_in_space, _t.term == bindparam("term"))
_HOLDING = Sql(select(_t.note).where(*_of_term).order_by(_t.note.desc()).limit(bindparam("most")))
_other = note_terms.alias("other")
_HOLDING_BOTH = Sql(
    select(_t.note)
    .join(_other, (_other.c.space == _t.space) & (_other.c.note == _t.note))
    .where(*_of_term, _other.c.term == bindparam("second"))
    .order_by(_t.note.desc())
    .limit(bindparam("most"))
)
_KEYS_AMONG = Sql(
    lambda dialect: select(_c.key).where(
        _c.space.in_(select(_listed(dialect, "spaces").c.value)),
        _c.key.in_(select(_listed(dialect, "keys").c.value)),
    )
)
_DROP = Sql(delete(notes).where(_in_space, _c.id == _note))
_UNINDEX = Sql(delete(note_terms).where(*_of_term, _t.note == _note))


def lock(tx: Tx, space: str) -> None:
    tx.lock(f"notes|{space}")


def add(tx: Tx, space: str, body: str, terms: Collection[str]) -> str:
    """Returns the note's key."""
    key = hashlib.sha256(body.encode(errors="replace")).hexdigest()[:12]
    lock(tx, space)
    if same := by_key(tx, space, key):
        tx.run(_TOUCH, space=space, note=same.id, at=tx.now)  # retention counts from now
    else:
        note = tx.value(_ADD, space=space, key=key, text=body, at=tx.now)
        tx.run(_INDEX, space=space, note=note, terms=json.dumps(list(terms)))
    return key


def drop(tx: Tx, note: Note, terms: Collection[str]) -> None:
    tx.run(_DROP, space=note.space, note=note.id)
    for term in terms:
        tx.run(_UNINDEX, space=note.space, term=term, note=note.id)


def by_key(tx: Tx, space: str, key: str) -> Note | None:
    return tx.first(_BY_KEY, space=space, key=key)


def by_id(tx: Tx, space: str, note: int) -> Note | None:
    return tx.first(_BY_ID, space=space, note=note)


def latest(tx: Tx, space: str, most: int) -> list[Note]:
    return tx.all(_LATEST, space=space, most=most)


def page(tx: Tx, space: str, before: int, most: int, longest: int) -> list[Note]:
    """For admins: with no `space`, the notes of every one."""
    return tx.all(_PAGE, space=space, note=before, most=most, longest=longest)


def latest_of_each(tx: Tx, spaces: Sequence[str], most: int, longest: int) -> list[Note]:
    """Up to `most` from each space, newest first. None has more than `longest` characters."""
    if not spaces:
        return []
    named = {f"space{n}": space for n, space in enumerate(spaces)}
    return sorted(
        tx.all(_latest_of(len(spaces)), most=most, longest=longest, **named), reverse=True
    )


def keys_among(tx: Tx, spaces: Sequence[str], keys: Collection[str]) -> set[str]:
    """Those of the keys that a note in these spaces has."""
    rows = tx.all(_KEYS_AMONG, spaces=json.dumps(spaces), keys=json.dumps(list(keys)))
    return {row.key for row in rows}


def holding(tx: Tx, space: str, term: str, most: int) -> list[int]:
    """The ids of the latest notes with this term."""
    return [row.note for row in tx.all(_HOLDING, space=space, term=term, most=most)]


def holding_both(tx: Tx, space: str, term: str, second: str, most: int) -> list[int]:
    rows = tx.all(_HOLDING_BOTH, space=space, term=term, second=second, most=most)
    return [row.note for row in rows]
