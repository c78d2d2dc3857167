"""A request as people read it: its summary, and its tree of tasks with every model and tool call."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from crewgate.errors import NotFoundError
from store import history, receipts, tasks, transcript
from store.calls import CallRow
from store.journal_entries import ResponseEntry, ResultEntry
from store.sql import Tx

State = Literal["working", "waiting", "done", "failed", "stopped"]


class Shape(BaseModel):
    model_config = ConfigDict(from_attributes=True, defer_build=True)


class Usage(Shape):
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = Field(None, description="In the team's currency; null with no price.")


class Summary(Usage):
    id: str
    state: State
    room: str
    sender: str
    text: str = Field(description="The start of what was asked.")
    agents: list[str]
    at: float
    seconds: float


class Decision(Shape):
    """What the gateway did with one message that reached it."""

    id: int
    at: float
    account: str
    room: str
    sender: str
    request: str | None
    agents: list[str] = Field(description="Empty if it woke nobody.")
    tier: str
    why: str
    text: str = Field("", description="Its start. A stranger's words are not kept.")


class TracedModelCall(Usage):
    id: int
    agent: str
    model: str
    purpose: str
    cached_tokens: int
    open: bool = Field(description="In flight or cut off: `cost` is an estimate.")
    error: str | None
    at: float
    seconds: float


class TracedToolCall(Shape):
    name: str
    arguments: str
    result: str | None = Field(description="Null while it runs or waits, or if it was cut off.")
    failed: bool = Field(default=False, exclude=True)  # for the exported spans
    at: float
    seconds: float | None


class Step(Usage):
    """One task."""

    id: int
    parent: int | None
    depth: int
    kind: str
    sender: str = Field(description="A person's name, an agent's id, or the kind of its parent.")
    agent: str
    state: str
    waits_for: str | None
    input: str
    result: str | None
    error: str | None = Field(description="Why its last attempt failed.")
    attempts: int
    created_at: float
    started_at: float | None
    ended_at: float | None
    calls: list[TracedModelCall]
    tools: list[TracedToolCall]


class Trace(Summary):
    currency: str
    decisions: list[Decision]
    undelivered: list[str] = Field(description="For each post that is stuck, the reason.")
    tasks: list[Step] = Field(description="Each task is followed by those below it.")


def state_of(tree: Sequence[history.TaskOutline]) -> State:
    if any(task.state in tasks.ACTIVE for task in tree):
        return "working"
    states = {task.state for task in tree if task.parent is None}
    worst: tuple[State, ...] = ("waiting", "failed", "stopped")
    return next((state for state in worst if state in states), "done")


def state_in(tx: Tx, tree: Sequence[history.TaskOutline]) -> State:
    """Like `state_of`, but a message that joined another's turn stands as that turn does."""
    state = state_of(tree)
    for row in tree if state == "waiting" else ():
        task = tasks.get(tx, row.id) if row.parent is None else None
        if task and task.waits_for in ("joined", "next step"):
            work = tasks.get(tx, task.attempt.joined_to or task.attempt.held_for or task.id) or task
            return state_of(history.outline(tx, work.request))
    return state


def summary(tx: Tx, request: str) -> Summary:
    if tree := history.outline(tx, request):
        opening = history.opening(tx, tree[0].id)
        room, began = tree[0].room, tree[0].created_at
        ended = max(task.ended_at or tx.now for task in tree)
    elif messages := transcript.of_request(tx, request):  # a command, or it woke nobody
        opening = history.excerpt(tx, messages[0].id)
        room, began, ended = messages[0].room, messages[0].at, messages[0].at
    elif copies := history.event_receipts(tx, request):
        opening = history.Excerpt("", "")
        room, began, ended = copies[0].room, copies[0].at, copies[0].at
    else:
        raise NotFoundError(f"There is no request `{request}`.")
    return Summary(
        id=request,
        state=state_in(tx, tree),
        room=room,
        sender=opening.name,
        text=opening.text,
        agents=list(dict.fromkeys(task.agent for task in tree if task.agent)),
        at=began,
        seconds=ended - began,
        **history.usage(tx, request)._asdict(),
    )


def decision(receipt: receipts.Receipt, said: history.Excerpt | None = None) -> Decision:
    shown = {"sender": said.name or receipt.sender, "text": said.text} if said else {}
    return Decision.model_validate(receipt._asdict() | shown)


def trace(tx: Tx, request: str, currency: str) -> Trace:
    head = summary(tx, request)
    copies = history.event_receipts(tx, request) + [
        copy
        for message in transcript.of_request(tx, request)
        if message.role not in ("agent", "notice")
        for copy in receipts.of_message(tx, message.id)
    ]
    return Trace(
        **dict(head),
        currency=currency,
        decisions=list(map(decision, copies)),
        undelivered=history.why_unsent(tx, request),
        tasks=steps(tx, request),
    )


def steps(tx: Tx, request: str) -> list[Step]:
    children: dict[int | None, list[history.TaskDetail]] = defaultdict(list)
    for row in history.tasks_of(tx, request):
        children[row.parent].append(row)
    calls: dict[int, list[TracedModelCall]] = defaultdict(list)
    for call in history.calls_of(tx, request):
        calls[call.task].append(TracedModelCall.model_validate(call_fields(call)))

    found = []
    stack = [(row, 0, _asker(row)) for row in reversed(children[None])]
    while stack:
        row, depth, sender = stack.pop()
        own = calls[row.id]
        costs = [call.cost for call in own if call.cost is not None]
        fields = row._asdict() | {
            "depth": depth,
            "sender": sender,
            "calls": own,
            "tools": _tool_calls(tx, row.id) if own else [],
            "input_tokens": sum(call.input_tokens for call in own),
            "output_tokens": sum(call.output_tokens for call in own),
            "cost": sum(costs) if costs else None,
        }
        found.append(Step.model_validate(fields))
        stack += [(child, depth + 1, row.agent or row.kind) for child in reversed(children[row.id])]
    return found


def call_fields(row: CallRow) -> dict[str, Any]:
    return {**row._asdict(), "open": row.fence is not None}


def _asker(root: history.TaskDetail) -> str:
    return root.origin.sender.name if root.origin.sender else ""


def _tool_calls(tx: Tx, task: int) -> list[TracedToolCall]:
    """Pairs the calls in the task's journal with their results."""
    calls: dict[tuple[int, str], TracedToolCall] = {}
    for entry, at in history.responses_and_results(tx, task):
        if isinstance(entry, ResponseEntry):
            for key, _, name, arguments in entry.tool_calls():
                if not isinstance(arguments, str):
                    arguments = json.dumps(arguments, ensure_ascii=False)
                calls[entry.turn, key] = TracedToolCall(
                    name=name, arguments=arguments or "{}", result=None, at=at, seconds=None
                )
        elif isinstance(entry, ResultEntry) and (call := calls.get((entry.turn, entry.call))):
            call.result, call.seconds = entry.text, at - call.at
            call.failed = entry.status == "failed"
    return list(calls.values())
