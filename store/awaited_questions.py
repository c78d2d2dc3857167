"""The questions that a chat has been asked since its last message, which its next may answer."""

from itertools import cycle

from sqlalchemy import bindparam, select

from store import kv, transcript
from store.sql import Sql, Tx

# By room: the conversation in which they were asked, and the questions.
_AWAITED = kv.Namespace("awaited answer", tuple[str, list[int]])
_c = kv.entries.table.c
_ROOMS = ("a", "b", "c", "d")  # a direct chat has up to four ids
_OF_ROOMS = Sql(
    select(_c.name, _c.value).where(
        _c.scope == _AWAITED.scope, _c.name.in_([*map(bindparam, _ROOMS)])
    )
)


def take(tx: Tx, *rooms: str) -> list[int]:
    """Of one room, by each of its ids. One statement, since every message asks."""
    taken = []
    for found, stored in tx.all(_OF_ROOMS, **dict(zip(_ROOMS, cycle(rooms)))):
        _AWAITED.drop(tx, found)
        conversation, numbers = _AWAITED.parse(stored)
        if conversation == transcript.conversation(tx, found):  # or there has been a /new
            taken += numbers
    return taken


def add(tx: Tx, room: str, question: int) -> None:
    _put(tx, room, list(dict.fromkeys([*take(tx, room), question])))


def drop(tx: Tx, room: str, question: int) -> None:
    _put(tx, room, [each for each in take(tx, room) if each != question])


def _put(tx: Tx, room: str, numbers: list[int]) -> None:
    if numbers:
        _AWAITED.put(tx, room, (transcript.conversation(tx, room), numbers))
