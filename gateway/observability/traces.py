"""A request as people read it: its summary, and its tree of tasks with every model and tool call."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from crewgate.errors import NotFoundError
from crewgate.phrases import Reason
from gateway.web.holds import Hold, HoldKind, holds, retried_as, retry_of
from gateway.web.members import withheld
from store import history, receipts, tasks, transcript, unsent
from store.calls import CallRow
from store.journal_entries import ResponseEntry, ResultEntry
from store.sql import Tx
from store.visibility import Visible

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
    waits_for: HoldKind | None = Field(description="Set while none of its tasks can move.")
    holds: list[Hold] = Field(description="What each of its held tasks waits for.")
    unsent: Literal["trying", "given_up"] | None = Field(
        description="Set if one of its posts is not getting through to its platform."
    )
    retried_as: str | None = Field(description="The request that asked it again.")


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
    withheld: bool = Field(
        default=False, description="For a member: texts that their chats do not show are left out."
    )
    retry_of: str | None = Field(description="The request that it asks again.")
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
    """Like `state_of`, but a message that joined another's turn stands as that turn does.

    A run stands as its latest attempt does.
    """
    state = state_of(tree)
    runs = [row for row in tree if row.parent is None and row.kind == tasks.RUN]
    if state in ("failed", "stopped") and len(runs) > 1:  # a retried run goes on under a new task
        replaced = {row.id for row in runs if not history.run_of(tx, row.id)}
        return state_of([row for row in tree if row.id not in replaced])
    for row in tree if state == "waiting" else ():
        task = tasks.get(tx, row.id) if row.parent is None else None
        if task and task.waits_for in ("joined", "next step"):
            work = tasks.get(tx, task.attempt.joined_to or task.attempt.held_for or task.id) or task
            return state_of(history.outline(tx, work.request))
    return state


def outline(tx: Tx, request: str, sees: Visible) -> list[history.TaskOutline]:
    """Of work asked for in another chat or before they came, a member sees only its posts."""
    tree = history.outline(tx, request)
    return [task for task in tree if task.room in sees] if history.shows_work(sees, tree) else []


def posts(tx: Tx, request: str, sees: Visible, after: int = 0) -> list[transcript.Message]:
    rows = transcript.of_request(tx, request, after)
    return [row for row in rows if sees.shows(row.room, row.id)]


def summaries(tx: Tx, requests: Sequence[str], sees: Visible) -> dict[str, Summary]:
    stuck = unsent.of_requests(tx, requests)
    return {request: _summary(tx, request, sees, stuck) for request in requests}


def summaries_of_those_left(tx: Tx, requests: Sequence[str], sees: Visible) -> list[Summary]:
    """Retention may have removed some."""
    stuck, found = unsent.of_requests(tx, requests), []
    for request in requests:
        with suppress(NotFoundError):
            found.append(_summary(tx, request, sees, stuck))
    return found


def summary(tx: Tx, request: str, sees: Visible) -> Summary:
    """A request that may not be seen gets the same answer as one that does not exist."""
    return summaries(tx, [request], sees)[request]


def _summary(tx: Tx, request: str, sees: Visible, stuck: list[unsent.UnsentPost]) -> Summary:
    if tree := outline(tx, request, sees):
        if sees.everything or tree[0].message:
            opening = history.opening(tx, tree[0].id)
        else:  # its input is a prompt or an event's payload
            opening = history.excerpt(tx, next((m.id for m in posts(tx, request, sees)), None))
        room, began = tree[0].room, tree[0].created_at
        ended = max(task.ended_at or tx.now for task in tree)
    elif messages := posts(tx, request, sees):  # a command, or it woke nobody
        opening = history.excerpt(tx, messages[0].id)
        room, began, ended = messages[0].room, messages[0].at, messages[0].at
    elif copies := sees.everything and history.event_receipts(tx, request):
        opening = history.Excerpt("", "")
        room, began, ended = copies[0].room, copies[0].at, copies[0].at
    else:
        raise NotFoundError(Reason(f"There is no request `{request}`.", f"没有请求 `{request}`。"))
    held, stalled = holds(tx, tree, sees)
    given_up = [post.given_up for post in stuck if post.request == request and post.room in sees]
    return Summary(
        id=request,
        state=state_in(tx, tree),
        room=room,
        sender=opening.name,
        text=opening.text,
        agents=list(dict.fromkeys(task.agent for task in tree if task.agent)),
        at=began,
        seconds=ended - began,
        waits_for=held[0].waits_for if held and stalled else None,
        holds=held,
        unsent="given_up" if any(given_up) else "trying" if given_up else None,
        retried_as=retried_as(tx, tree),
        **(history.usage(tx, request)._asdict() if tree or sees.everything else {}),
    )


def decision(receipt: receipts.Receipt, said: history.Excerpt | None = None) -> Decision:
    shown = {"sender": said.name or receipt.sender, "text": said.text} if said else {}
    return Decision.model_validate(receipt._asdict() | shown)


def trace(tx: Tx, request: str, currency: str, sees: Visible) -> Trace:
    head = summary(tx, request, sees)
    copies = history.event_receipts(tx, request) + [
        copy
        for message in posts(tx, request, sees)
        if message.role not in ("agent", "notice")
        for copy in receipts.of_message(tx, message.id)
    ]
    whole = Trace(
        **dict(head),
        currency=currency,
        decisions=list(map(decision, copies)),
        retry_of=retry_of(tx, outline(tx, request, sees)),
        undelivered=[post.error for post in unsent.of_requests(tx, [request])],
        tasks=steps(tx, request),
    )
    return whole if sees.everything else _for_member(tx, whole, sees)


def _for_member(tx: Tx, whole: Trace, sees: Visible) -> Trace:
    """Who worked, for how long and at what cost. Its only texts are those of their chats."""
    seen = {task.id: task for task in outline(tx, whole.id, sees)}
    said = posts(tx, whole.id, sees)

    def step(task: Step) -> Step:
        asked = (row.text for row in said if row.id == seen[task.id].message)
        posted = "\n\n".join(row.text for row in said if row.task == task.id)
        return withheld(
            task,
            *("kind", "sender", "agent", "state", "waits_for"),
            input=next(asked, "") if task.parent is None else "",
            result=posted or None,
            calls=[withheld(call, "agent", "model", "purpose") for call in task.calls],
            tools=[withheld(tool, "name", result=None) for tool in task.tools],
        )

    return withheld(
        whole,
        *("id", "state", "room", "sender", "text", "agents", "currency"),
        *("waits_for", "holds", "unsent", "retried_as", "retry_of"),
        withheld=True,
        decisions=[each for each in whole.decisions if each.room in sees],
        tasks=[step(task) for task in whole.tasks if task.id in seen],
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
