"""The questions that a chat has been asked since its last message, which its next may answer."""

import json
from collections.abc import Sequence
from itertools import cycle

from sqlalchemy import bindparam, select

from store import kv, tables, transcript
from store.sql import Sql, Tx

_NAME = "awaited answer"
_c = tables.facts.c
_ROOMS = ("a", "b", "c", "d")  # a direct chat has up to four ids
_OF_ROOMS = Sql(
    select(_c.scope, _c.value).where(_c.scope.in_([*map(bindparam, _ROOMS)]), _c.name == _NAME)
)


def take(tx: Tx, *rooms: str) -> list[int]:
    """Of one room, by each of its ids. One statement, since every direct message asks."""
    taken = []
    for found, stored in tx.all(_OF_ROOMS, **dict(zip(_ROOMS, cycle(rooms)))):
        kv.drop(tx, found, _NAME)
        conversation, *numbers = json.loads(stored)
        if conversation == transcript.conversation(tx, found):  # or there has been a /new
            taken += numbers
    return taken


def add(tx: Tx, room: str, question: int) -> None:
    _put(tx, room, [*take(tx, room), question])


def drop(tx: Tx, room: str, question: int) -> None:
    _put(tx, room, [each for each in take(tx, room) if each != question])


def _put(tx: Tx, room: str, numbers: Sequence[int]) -> None:
    if numbers:
        kv.put(tx, room, _NAME, json.dumps([transcript.conversation(tx, room), *numbers]))
