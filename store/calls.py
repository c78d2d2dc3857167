"""A row for every model call. It refers to the prompt's parts instead of copying them."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    Table,
    Text,
    bindparam,
    select,
    update,
)

from store.sql import Insert, Sql, Tx, bound, upsert
from store.tables import count, metadata, moment, partial_index, serial, text
from store.tasks import Task

SLOT_SECONDS = 900  # every time zone's day starts on a quarter of an hour


def _label(name: str) -> Column[str]:
    return Column(name, Text, nullable=False, server_default="")


prompt_parts = Table("prompt_parts", metadata, text("digest", key=True), text("body"))

calls = Table(
    "calls",
    metadata,
    serial(),
    Column("task", BigInteger, nullable=False),
    text("request"),
    text("agent"),
    text("history"),
    text("purpose"),
    text("model"),
    text("prefix"),  # the digest of the instructions and tools
    Column("last_entry", BigInteger, nullable=False),  # the journal up to here was its messages
    count("input_tokens"),
    count("output_tokens"),
    count("cached_tokens"),
    Column("cost", Double),  # in the team's currency; NULL when the price is unknown
    Column("error", Text),
    moment("at"),
    Column("seconds", Double, nullable=False),
    _label("room"),
    _label("allowance"),
    _label("project"),
    count("slot"),
    Column("fence", Integer),  # the claim that reserved `cost`; NULL once it is settled
    Index("calls_by_request", "request"),
    Index("calls_by_time", "at"),
    Index("calls_by_room", "room", "at"),
)

PAID = calls.c.cost > 0
UNSETTLED = calls.c.fence.is_not(None)
partial_index("calls_of_allowance", calls.c.allowance, where=PAID)
partial_index("calls_of_project", calls.c.project, where=PAID)
partial_index("calls_unsettled", calls.c.fence, where=UNSETTLED)

# The sum of the settled calls, so that a day's total does not take longer as the day goes on.
spend_slots = Table(
    "spend_slots",
    metadata,
    Column("slot", Integer, primary_key=True, autoincrement=False),
    text("agent", key=True),
    Column("cost", Double, nullable=False),
    Column("tokens", BigInteger, nullable=False, server_default="0"),
)


@dataclass(frozen=True)
class Prefix:
    """A call's instructions and tools, as JSON."""

    body: str

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.body.encode(errors="replace")).hexdigest()[:32]


@dataclass(slots=True)
class Call:
    purpose: str
    model: str
    history: str = ""
    last_entry: int = 0
    prefix: Prefix = Prefix("{}")
    at: float = 0.0
    seconds: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost: float | None = None
    error: str | None = None
    id: int = 0  # of its row, if that was written before the call began
    reserved: bool = False  # its cost and tokens are a worst case, held against the caps


class CallRow(NamedTuple):
    id: int
    task: int
    request: str
    agent: str
    purpose: str
    model: str
    history: str
    last_entry: int
    prefix: str
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None
    error: str | None
    at: float
    seconds: float
    fence: int | None


_OUTCOME = ("seconds", "input_tokens", "output_tokens", "cached_tokens", "cost", "error")
_OF_CALL = ("purpose", "model", "history", "last_entry", "at")
_OF_TASK = ("request", "agent", "room", "allowance")
_ADD = Insert(calls, "task", "project", "prefix", "slot", "fence", *_OF_TASK, *_OF_CALL, *_OUTCOME)
_SETTLE = Sql(
    update(calls)
    .where(calls.c.id == bindparam("call"), UNSETTLED)  # or it was written off just now
    .values(**bound(*_OUTCOME), fence=None)
)
_KEEP = upsert(prompt_parts, "digest", "body")
_PREFIX = Sql(select(prompt_parts.c.body).where(prompt_parts.c.digest == bindparam("digest")))
_CHARGE = upsert(spend_slots, "slot", "agent", "cost", "tokens", add=("cost", "tokens"))


def slot_of(at: float) -> int:
    return int(at // SLOT_SECONDS)


def record(tx: Tx, task: Task, call: Call) -> None:
    """Write how a call ended, in place of its reservation if it had one."""
    if not call.id:
        _add(tx, task, call, None)
    elif not tx.run(_SETTLE, call=call.id, **{name: getattr(call, name) for name in _OUTCOME}):
        return
    charge(tx, slot_of(call.at), task.agent, call.cost, call.input_tokens + call.output_tokens)


def charge(tx: Tx, slot: int, agent: str, cost: float | None, tokens: int) -> None:
    if cost or tokens:
        tx.run(_CHARGE, slot=slot, agent=agent, cost=cost or 0.0, tokens=tokens)


def reserve(tx: Tx, task: Task, call: Call) -> int:
    """Write a call that is about to begin. Its cost and tokens stand until `record`."""
    return _add(tx, task, call, task.fence)


def prefix_of(tx: Tx, digest: str) -> str | None:
    body: str | None = tx.value(_PREFIX, digest=digest)
    return body


def _add(tx: Tx, task: Task, call: Call, fence: int | None) -> int:
    tx.run(_KEEP, digest=call.prefix.digest, body=call.prefix.body)
    row: int = tx.insert(
        _ADD,
        task=task.id,
        project=task.origin.project,
        prefix=call.prefix.digest,
        slot=slot_of(call.at),
        fence=fence,
        **{name: getattr(task, name) for name in _OF_TASK},
        **{name: getattr(call, name) for name in (*_OF_CALL, *_OUTCOME)},
    )
    return row
