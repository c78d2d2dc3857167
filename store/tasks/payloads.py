"""What a task was asked to do, beyond its `input`. Each kind of task has a payload class.

Read one with `TurnPayload.of(task)`. To change it, `replace(payload, ...).put_in(task)` and save
the task. The classes here are those that `store` and `agents` need; the rest are in
orchestration/payloads.py, or beside the capability whose kind of task it is.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self, cast

from crewgate.message import Address
from store.tasks.encoding import as_fields, from_json
from store.tasks.records import Task


@dataclass(frozen=True)
class Audience:
    """Who is asked a question, and where."""

    approvers: tuple[str, ...] = ()  # none: whoever asked for the work, or an admin
    address: Address | None = None  # none: the task's own chat
    unattended: bool = False


@dataclass(frozen=True, kw_only=True)
class Payload:
    """What a task of any kind may be given."""

    step: str = ""  # the workflow step that it works on
    timeout: float | None = None  # instead of its agent's
    retries: int | None = None  # instead of the team's
    asks: Audience | None = None  # for every question asked below it
    call: str = ""  # its parent's tool call that waits for it
    confirms: bool = False  # it asks whether that call may run
    uncut: bool = False  # that call gets its result whole, however long
    earlier_attempts: tuple[int, ...] = ()  # the tasks that it retries
    background: str = ""  # shown to an agent when a person replies to its post

    @classmethod
    def of(cls, task: Task) -> Self:
        return from_json(cls, task.payload)

    def retries_or(self, default: int) -> int:
        return default if self.retries is None else self.retries

    def encode(self) -> str:
        return json.dumps(as_fields(self, exclude_defaults=True))

    def added_to(self, stored: str) -> str:
        """Other classes' fields are kept: a task that becomes another kind holds both payloads."""
        return json.dumps(json.loads(stored) | as_fields(self))

    def put_in(self, task: Task) -> None:
        task.payload = self.added_to(task.payload)


@dataclass(frozen=True, kw_only=True)
class TurnPayload(Payload):
    speaks: bool = False  # the reply is posted, and its mentions are hand-offs
    joins: bool = False  # a person's next messages may join it
    steers: bool = False  # it may join its agent's work that is under way
    heartbeat: bool = False
    images: tuple[str, ...] = ()
    earlier_parts: tuple[int, ...] = ()  # the messages that its input holds besides the task's own
    schema: Any = None  # the JSON Schema of the reply, instead of its agent's

    @classmethod
    def of(cls, task: Task) -> Self:
        return cast(Self, _from_json_cached(cls, task.payload))


# A turn's payload is read many times, and most turns have the same one.
_from_json_cached: Callable[[type, str], object] = lru_cache(maxsize=64)(from_json)


@dataclass(frozen=True, kw_only=True)
class RunPayload(Payload):
    run: str  # the run's key
