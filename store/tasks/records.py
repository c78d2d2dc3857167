"""A task as Python sees it."""

import secrets
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Literal

from pydantic import TypeAdapter

from crewgate.message import LOCAL, Address, Sender
from store.lanes import CHAT
from store.sql import Row
from store.tasks.attempt import Attempt

Ending = Literal["done", "failed", "stopped"]
Wait = Literal[
    "children", "joined", "next step", "any child", "person", "allowance", "agent", "provider",
    "workflow", "merge", "place", "consent",
]  # fmt: skip

TURN = "turn"  # the kind of task in which an agent answers
ROUTE = "route"  # the kind in which a model chooses that agent
RUN = "run"  # the kind that carries a workflow or a board, with its steps as children
ACTIVE = ("queued", "ready", "running")
OPEN = (*ACTIVE, "waiting")
FOR_PEOPLE = ("person", "consent")  # the waits that a person's answer ends

API = "api"  # the source of the runs that programs start


@dataclass(frozen=True, slots=True)
class Origin:
    """What a task inherits from the request that it serves."""

    address: Address
    scope: str  # whose notes and files it may use
    sender: Sender | None = None
    asked_in: str = ""  # the platform's id of the message that asked
    project: str = ""  # the run or project that its spend is charged to
    chain: tuple[str, ...] = ()  # the agents of its ancestors
    depth: int = 0  # how many delegations lie above it
    admin: bool = False  # whether the sender was one when they asked
    source: str = ""  # who started it; see `source_of`
    guild: str = ""  # this and the next two are the message's, to check access again later
    team: str = ""
    roles: tuple[str, ...] = ()
    stage: str = ""  # within `project`, the part of a step whose clones it uses
    relayed: bool = False  # others' words started it, such as a review, on the sender's account

    def controls(self, work: "Origin") -> bool:
        """Whether its sender may stop or change that work. What has none, the operator set up."""
        if self.admin or self.sender is None or self.address.channel == LOCAL:
            return True
        same_platform = self.address.channel == work.address.channel
        return bool(same_platform and work.sender and work.sender.id in self.sender.ids)


@dataclass(slots=True)
class Task:
    id: int
    kind: str
    agent: str
    room: str
    lane: str
    conversation: str
    request: str
    allowance: str
    parent: int | None
    input: str
    origin: Origin
    payload: str  # what it was asked, as JSON; read it with its kind's `Payload` class
    attempt: Attempt
    message: int | None
    state: str
    waits_for: Wait | None
    result: str | None
    reply: int | None
    turn: int
    mid_turn: int
    fence: int
    attempts: int  # how often `lanes.retry` has put it back
    crashes: int
    created_at: float

    @property
    def history(self) -> str:
        """The key of this agent's journal in this conversation."""
        return f"{self.agent}|{self.conversation}"


_ORIGIN = TypeAdapter(Origin)
parse_origin = _ORIGIN.validate_json
_task_columns = attrgetter(*(field.name for field in fields(Task)))


def from_row(row: Row) -> Task:
    task = Task(*_task_columns(row))
    task.origin, task.attempt = _ORIGIN.validate_json(row.origin), Attempt.decode(row.attempt)
    return task


def origin_text(origin: Origin) -> str:
    return _ORIGIN.dump_json(origin).decode()


def new_id() -> str:
    """An id for a request or an allowance, short enough to type."""
    return secrets.token_hex(6)


def lane_of(agent: str, conversation: str) -> str:
    """`/new` starts the conversation `room#n`, which keeps its place behind the old one."""
    return f"{agent}|{conversation.rsplit('#', 1)[0]}"


def source_of(origin: Origin) -> str:
    """Whose share of the workers a task takes. A person's runs do not hold up their messages."""
    source = origin.source or origin.scope
    return f"runs:{source}" if origin.project and source.startswith(CHAT) else source
