"""The index of what was said: for each term, a bitmap of the exchanges that hold it.

An exchange is one request's messages in one room, and has the id of the first of them. This is a
plain table, so it is the same on both databases and moves with backups. It is filled in batches,
behind the messages: `store.search` reads the newest directly.
"""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, islice
from typing import Any, NamedTuple

from sqlalchemy import Column, Dialect, Integer, LargeBinary, Table, bindparam, delete, func, select

from crewgate.message import RoomKey, chat_of
from crewgate.terms import strict_terms_of, words_of
from store import kv
from store.sql import Query, Row, Sql, Tx, each_of, listed, one_of, upsert
from store.tables import messages, metadata, tasks, text

BLOCK = 8192  # ids in one bitmap
ANY, WORKED = ":any", ":worked"  # every exchange; those that set something to work
PROMPT_SECONDS = 60  # a message that follows its exchange's first by more than this is late
_DAY, _MOST_DAYS = 86400, 400
_BYTES, _FEW = BLOCK // 8, 32  # fewer ids than this are stored as a list
_MOST_LOOKED_UP = 100  # terms of one kind, in each block
_ROWS_AT_ONCE = 300  # in one transition, which on SQLite holds the event loop

search_terms = Table(
    "search_terms",
    metadata,
    Column("block", Integer, primary_key=True, autoincrement=False),  # first, so writes stay local
    text("term", key=True),
    Column("bits", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)


class Said(NamedTuple):
    id: int
    room: str
    role: str
    author: str
    name: str
    text: str
    request: str
    at: float


class First(NamedTuple):
    id: int
    at: float


@dataclass(frozen=True, slots=True)
class Change:
    """Bits to set, or to clear, in some terms of one block."""

    block: int
    bits: dict[str, int]
    clear: bool = False


@dataclass(frozen=True, slots=True)
class Batch:
    after: int
    last: int
    changes: list[Change]


_STATE = kv.Namespace("search index", int)
_c, _m, _t = search_terms.c, messages.c, tasks.c
_said = select(*(_m[name] for name in Said._fields))
_in_range = _m.id > bindparam("after"), _m.id <= bindparam("last")
_BETWEEN = Query(Said, _said.where(*_in_range).order_by(_m.id).limit(bindparam("most")))
_IDS = Sql(select(_m.id).where(*_in_range))
_LAST = Sql(select(func.max(_m.id)))
_BY_ID = Query(Said, lambda d: _said.where(one_of(d, _m.id, "ids")))
_OF_REQUESTS = Query(Said, lambda d: _said.where(one_of(d, _m.request, "requests")))
_FIRSTS = Sql(
    lambda d: (
        select(_m.request, _m.room, func.min(_m.id + 0), func.min(_m.at))
        .where(one_of(d, _m.request, "requests"))
        .group_by(_m.request, _m.room)
    )
)
_AGENTS = Sql(lambda d: select(_t.request, _t.agent).where(one_of(d, _t.request, "requests")))
_BITS = Sql(
    lambda d: select(search_terms).where(one_of(d, _c.block, "blocks"), one_of(d, _c.term, "terms"))
)


def _from_first_to_last(dialect: Dialect) -> Any:
    """The database finds both ends, since its order of texts may not be Python's."""
    first = select(func.min(each_of(dialect, "terms"))).scalar_subquery()
    last = select(func.max(each_of(dialect, "terms"))).scalar_subquery()
    in_blocks = one_of(dialect, _c.block, "blocks")
    return select(search_terms).where(in_blocks, _c.term.between(first, last))


_RANGE = Sql(_from_first_to_last)
_OF_BLOCK = Sql(select(_c.term, _c.bits).where(_c.block == bindparam("block")))
_PUT = upsert(search_terms, "block", "term", "bits", replace=("bits",))
_DROP = Sql(
    delete(search_terms).where(_c.block == bindparam("block"), _c.term == bindparam("term"))
)


def places_of(bits: int) -> Iterator[int]:
    """The set bits, highest first."""
    while bits:
        yield (place := bits.bit_length() - 1)
        bits ^= 1 << place


def _encode(bits: int) -> bytes:
    if bits.bit_count() >= _FEW:
        return bits.to_bytes(_BYTES)
    return b"".join(place.to_bytes(2) for place in places_of(bits))


def _decode(stored: bytes) -> int:
    if len(stored) == _BYTES:
        return int.from_bytes(stored)
    return sum(1 << (high << 8 | low) for high, low in zip(stored[::2], stored[1::2], strict=True))


@lru_cache(maxsize=4096)
def room_terms(room: str) -> tuple[str, ...]:
    """A search may name a room, its chat, or that chat's bare id."""
    chat = chat_of(room)
    return ANY, f"room:{room}", f"chat:{chat}", f"id:{RoomKey.parse(chat).chat}"


@lru_cache(maxsize=4096)
def sender_terms(author: str, name: str) -> tuple[str, ...]:
    return f"sender:{author}", *(f"name:{word}" for word in words_of(name))


def labels_of(said: Said) -> tuple[str, ...]:
    """Its terms that are not words. Each has a colon, which no word has."""
    if said.role == "agent":
        return *room_terms(said.room), f"agent:{said.author}"
    if said.role == "notice":
        return room_terms(said.room)
    return *room_terms(said.room), *sender_terms(said.author, said.name)


def going_on(at: float) -> str:
    """The term of the exchanges that had begun by this day's end, and had a late message to come."""
    return f"day:{int(at // _DAY)}"


def _days_between(began: float, at: float) -> set[str]:
    if at - began <= PROMPT_SECONDS:
        return set()
    days = min(int((at - began) // _DAY) + 1, _MOST_DAYS)
    return {going_on(began), *(going_on(at - _DAY * n) for n in range(days))}


def searchable(said: Said) -> str:
    return "" if said.role == "recalled" else said.text


def work_terms(tx: Tx, requests: Iterable[str]) -> dict[str, set[str]]:
    """By request: whether it has tasks, and their agents."""
    found: dict[str, set[str]] = defaultdict(set)
    for request, agent in tx.all(_AGENTS, requests=listed(requests)):
        found[request].update((WORKED, f"agent:{agent}"))
    return found


def indexed_until(tx: Tx) -> int:
    return _STATE.get(tx, "last") or 0


def last_message(tx: Tx) -> int:
    return tx.value(_LAST) or 0


def between(tx: Tx, after: int, last: int, most: int) -> list[Said]:
    return tx.all(_BETWEEN, after=after, last=last, most=most)


def firsts_of(tx: Tx, rows: list[Said]) -> dict[tuple[str, str], First]:
    """How these messages' exchanges began, by request and room."""
    found = tx.all(_FIRSTS, requests=listed({row.request for row in rows if row.request}))
    return {(request, room): First(*first) for request, room, *first in found}


def exchanges(tx: Tx, ids: list[int]) -> dict[int, list[Said]]:
    """Those that these messages are in, by their own ids."""
    asked = {(row.request, row.room) for row in tx.all(_BY_ID, ids=listed(ids)) if row.request}
    found: dict[tuple[str, str], list[Said]] = {key: [] for key in asked}
    for row in sorted(tx.all(_OF_REQUESTS, requests=listed({request for request, _ in asked}))):
        found.get((row.request, row.room), []).append(row)
    return {rows[0].id: rows for rows in found.values() if rows}


def bitmaps(tx: Tx, blocks: Iterable[int], terms: Iterable[str]) -> dict[int, dict[str, int]]:
    found: dict[int, dict[str, int]] = defaultdict(dict)
    for block, term, bits in tx.all(_BITS, blocks=listed(blocks), terms=listed(terms)):
        found[block][term] = _decode(bits)
    return found


def _rows_of(tx: Tx, blocks: list[int], terms: Iterable[str]) -> Iterator[Row]:
    """Many labels of one kind lie close together, so reading through them beats looking each up."""
    for _, group in groupby(sorted(terms), lambda term: term.partition(":")[0]):
        wanted = set(group)
        query = _RANGE if len(wanted) > _MOST_LOOKED_UP else _BITS
        rows = tx.all(query, blocks=listed(blocks), terms=listed(wanted))
        yield from (row for row in rows if row.term in wanted)


def any_of(tx: Tx, blocks: list[int], terms: Iterable[str]) -> dict[int, int]:
    """By block, the union of many terms. Short lists are decoded together, which is quicker."""
    found: dict[int, int] = defaultdict(int)
    lists: dict[int, bytearray] = defaultdict(bytearray)
    for block, _, bits in _rows_of(tx, blocks, terms):
        if len(bits) == _BYTES:
            found[block] |= _decode(bits)
        else:
            lists[block] += bits
    for block, places in lists.items():
        bitmap = bytearray(_BYTES)
        for (place,) in struct.iter_unpack(">H", places):
            bitmap[place >> 3] |= 1 << (place & 7)
        found[block] |= int.from_bytes(bitmap, "little")
    return found


def next_batch(tx: Tx, last: int, most: int) -> Batch | None:
    """Slow. What to write for the next messages, up to the id `last`."""
    after = indexed_until(tx)
    if not (rows := between(tx, after, last, most)):
        return None
    firsts = firsts_of(tx, rows)
    work = work_terms(tx, {request for request, _ in firsts})
    blocks: dict[int, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for row in filter(lambda each: each.request, rows):
        first = firsts[row.request, row.room]
        block, place = divmod(first.id, BLOCK)
        labels = *labels_of(row), *work[row.request], *_days_between(first.at, row.at)
        bits, bit = blocks[block], 1 << place
        for term in (*strict_terms_of(searchable(row)), *labels):
            bits[term] |= bit
    changes = [part for block, bits in blocks.items() for part in _in_parts(block, bits)]
    return Batch(after, rows[-1].id, changes)


def _in_parts(block: int, bits: dict[str, int], clear: bool = False) -> Iterator[Change]:
    ordered = iter(sorted(bits.items(), key=lambda each: (each[0] == ANY, each[0])))
    while part := dict(islice(ordered, _ROWS_AT_ONCE)):
        yield Change(block, part, clear)


def apply(tx: Tx, change: Change) -> None:
    """Doing it twice, or on two nodes, does no harm."""
    tx.lock(_STATE.scope)
    block, stored = change.block, bitmaps(tx, [change.block], change.bits)[change.block]
    merged = {
        term: stored.get(term, 0) & ~bits if change.clear else stored.get(term, 0) | bits
        for term, bits in change.bits.items()
    }
    kept = ({"block": block, "term": t, "bits": _encode(b)} for t, b in merged.items() if b)
    tx.run_many(_PUT, kept)
    tx.run_many(_DROP, ({"block": block, "term": t} for t in stored if not merged[t]))


def finish(tx: Tx, batch: Batch) -> None:
    tx.lock(_STATE.scope)
    if indexed_until(tx) == batch.after:  # or another node, or a restore, came first
        _STATE.put(tx, "last", batch.last)


def fill(tx: Tx, last: int) -> None:
    """Index all up to that message in one transaction, which is for when no gateway runs."""
    while batch := next_batch(tx, last, BLOCK):
        for change in batch.changes:
            apply(tx, change)
        finish(tx, batch)


def forget(tx: Tx, message: int, said: str) -> None:
    """Take out the words that only a recalled message gave to its exchange."""
    for first, rows in exchanges(tx, [message]).items():
        own = strict_terms_of(said).keys() - strict_terms_of("\n".join(map(searchable, rows)))
        block, place = divmod(first, BLOCK)
        apply(tx, Change(block, dict.fromkeys(own, 1 << place), clear=True))


def of_deleted(tx: Tx, block: int) -> list[Change]:
    """Slow. What takes the block's deleted exchanges out."""
    start = block * BLOCK
    gone = bitmaps(tx, [block], [ANY])[block].get(ANY, 0)
    kept = tx.all(_IDS, after=start - 1, last=start + BLOCK - 1) if gone else []
    gone &= ~sum(1 << row.id - start for row in kept)
    rows = tx.all(_OF_BLOCK, block=block) if gone else []
    return [*_in_parts(block, {t: gone for t, bits in rows if _decode(bits) & gone}, clear=True)]
