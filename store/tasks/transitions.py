"""Every way in which a task's state changes."""

from dataclasses import replace
from typing import Any, TypedDict, Unpack

from sqlalchemy import bindparam, exists, func, update

from store import runs
from store.lanes import Lanes
from store.signals import REQUEST_CHANGED, STOP_TASK
from store.sql import Insert, Sql, Tx, bound, upsert
from store.tables import allowances, tasks
from store.tasks.attempt import Attempt
from store.tasks.payloads import Payload, RunPayload
from store.tasks.queries import children, get, leader_of
from store.tasks.records import (
    OPEN,
    ROUTE,
    RUN,
    TURN,
    Ending,
    Origin,
    Task,
    Wait,
    from_row,
    lane_of,
    new_id,
    origin_text,
    source_of,
)

lanes = Lanes(tasks)

_c, _child = tasks.c, tasks.alias("child")
_this = _c.id == bindparam("task")
_NEW = ("kind", "agent", "room", "lane", "conversation", "request", "allowance", "parent", "input")
_STATE = ("state", "waits_for", "due", "created_at")
_INSERT = Insert(tasks, *_NEW, *_STATE, "origin", "payload", "message", "source", "attempt")
_GRANT = upsert(allowances, "id", "turns")
_SAVE = Sql(
    update(tasks)
    .where(_this)
    .values(
        **bound("payload", "attempt", "turn", "mid_turn"),
        started_at=func.coalesce(_c.started_at, bindparam("now")),
    )
)
_REASSIGN = Sql(
    update(tasks)
    .where(_this)
    .values(bound("kind", "agent", "lane", "input", "payload", "attempt"))
    .values(state="queued", mid_turn=0, attempts=0)
)
_WAIT = Sql(update(tasks).where(_this).values(state="waiting", **bound("waits_for")))
_PUT_BACK = Sql(update(tasks).where(_this).values(state="ready", **bound("due", "waits_for")))
_RESUME = Sql(
    update(tasks).where(_this, _c.state == "waiting").values(state="queued", waits_for=None)
)
_MOVE = Sql(update(tasks).where(_this, _c.state == "queued").values(bound("lane")))
_RELEASE_HELD = Sql(
    update(tasks)
    .where(_c.room == bindparam("of_room"), _c.state == "waiting", _c.waits_for == "next step")
    .values(state="queued", waits_for=None)
    .returning(_c.lane)
)
_of_this = _child.c.parent == _c.id
_UNBLOCK = Sql(
    update(tasks)
    .where(
        _this,
        _c.state == "waiting",
        (_c.waits_for == "children") & ~exists().where(_of_this, _child.c.state.in_(OPEN))
        | (_c.waits_for == "any child")
        & exists().where(_of_this, _child.c.state.not_in(OPEN), _child.c.collected == 0),
    )
    .values(state="queued", waits_for=None)
    .returning(_c.lane)
)
_END = Sql(
    update(tasks)
    .where(_this, _c.state.in_(OPEN))
    .values(**bound("state", "result", "reply", "ended_at"), waits_for=None)
    .returning(_c.lane, _c.attempt)  # the caller's copy may date from before the room was locked
)
_STOP_UNSTARTED = Sql(
    update(tasks)
    .where(_c.room == bindparam("of_room"), _c.state.in_(["queued", "waiting"]), _c.turn == 0)
    .where(_c.kind.in_([TURN, ROUTE]), func.coalesce(_c.parent, 0) == 0)  # not by the parent index
    .values(state="stopped", result="stopped", waits_for=None, **bound("ended_at"))
    .returning(_c.request)
)
_COLLECT = Sql(
    update(tasks)
    .where(_c.parent == bindparam("task"), _c.state.not_in(OPEN), _c.collected == 0)
    .values(collected=1)
    .returning(tasks)
)


class NewTask(TypedDict, total=False):
    """What may be said about a task when it is added."""

    kind: str  # default: a turn
    payload: Payload | str  # text is a stored payload that is only passed on
    agent: str
    input: str
    conversation: str  # default: one of its own
    lane: str  # default: this agent in this conversation
    message: int | None
    attempt: Attempt  # default: a clean one
    waits_for: Wait  # given, the task is born waiting


def start(
    tx: Tx,
    origin: Origin,
    *,
    turns: int,
    request: str = "",
    allowance: str = "",
    **new: Unpack[NewTask],
) -> Task:
    """Add a root task. Roots of one request share its allowance."""
    request = request or new_id()
    allowance = allowance or request
    tx.run(_GRANT, id=allowance, turns=turns)
    return _add(tx, origin, origin.address.room, request, allowance, None, new)


def spawn(
    tx: Tx,
    parent: Task,
    *,
    origin: Origin | None = None,
    turns: int | None = None,
    **new: Unpack[NewTask],
) -> Task:
    """Add a child. It draws on its parent's allowance unless given `turns` of its own."""
    origin = origin or parent.origin
    if parent.kind == TURN:
        origin = replace(origin, chain=(*origin.chain, parent.agent))
    allowance = parent.allowance
    if turns is not None:
        tx.run(_GRANT, id=(allowance := new_id()), turns=turns)
    return _add(tx, origin, parent.room, parent.request, allowance, parent.id, new)


def _add(
    tx: Tx,
    origin: Origin,
    room: str,
    request: str,
    allowance: str,
    parent: int | None,
    new: NewTask,
) -> Task:
    tx.lock(room)
    agent, conversation = new.get("agent", ""), new.get("conversation") or f"task:{new_id()}"
    payload, attempt = new.get("payload", "{}"), new.get("attempt") or Attempt()
    waits_for = new.get("waits_for")
    values: dict[str, Any] = {
        "kind": new.get("kind", TURN),
        "agent": agent,
        "room": room,
        "lane": new.get("lane") or lane_of(agent, conversation),
        "conversation": conversation,
        "request": request,
        "allowance": allowance,
        "parent": parent,
        "input": new.get("input", ""),
        "payload": payload if isinstance(payload, str) else payload.encode(),
        "message": new.get("message"),
        "state": "waiting" if waits_for else "queued",
        "waits_for": waits_for,
        "created_at": tx.now,
    }
    stored = {"origin": origin_text(origin), "attempt": attempt.encode()}
    task_id = lanes.add(tx, _INSERT, {"source": source_of(origin), **values, **stored})
    tx.signal(REQUEST_CHANGED, request)
    values |= dict.fromkeys(("turn", "mid_turn", "fence", "attempts", "crashes"), 0)
    return Task(task_id, origin=origin, attempt=attempt, result=None, reply=None, **values)


def claim(tx: Tx, task: int, room: str, owner: str) -> Task | None:
    row = lanes.claim(tx, task, room, owner)
    return from_row(row) if row else None


def held(tx: Tx, claimed: Task) -> Task:
    """Hold the claim, and return a copy to change: the transition may be run again."""
    lanes.hold(tx, claimed)
    return get(tx, claimed.id) or claimed


def save(tx: Tx, task: Task) -> None:
    """Store the task's payload, its attempt and its place in its turns."""
    stored = {"payload": task.payload, "attempt": task.attempt.encode()}
    tx.run(_SAVE, task=task.id, turn=task.turn, mid_turn=task.mid_turn, now=tx.now, **stored)
    tx.signal(REQUEST_CHANGED, task.request)


def reassign(tx: Tx, task: Task, agent: str, kind: str = TURN, lane: str = "") -> None:
    """Queue the task, as it is now, for another agent or as another kind."""
    lane = lane or lane_of(agent, task.conversation)
    stored = {"input": task.input, "payload": task.payload, "attempt": task.attempt.encode()}
    tx.run(_REASSIGN, task=task.id, kind=kind, agent=agent, lane=lane, **stored)
    lanes.advance(tx, lane)
    lanes.advance(tx, task.lane)
    tx.signal(REQUEST_CHANGED, task.request)


def run_beside_lane(tx: Tx, task: Task) -> None:
    """Let a queued task run now. `reassign` puts it back in its place."""
    if tx.run(_MOVE, task=task.id, lane=(lane := f"{task.lane}|{task.id}")):
        lanes.advance(tx, lane)


def wait(tx: Tx, task: Task, on: Wait) -> None:
    """Give up the worker and the lane until `on` has happened."""
    tx.run(_WAIT, task=task.id, waits_for=on)
    _unblock(tx, task.id)
    lanes.advance(tx, task.lane)
    tx.signal(REQUEST_CHANGED, task.request)


def put_back(tx: Tx, task: Task, seconds: float, waits_for: Wait | None) -> None:
    """Give up the worker but keep the lane. Unlike a retry, it counts as no attempt."""
    lanes.hold(tx, task)
    tx.run(_PUT_BACK, task=task.id, due=tx.steady + seconds, waits_for=waits_for)
    tx.signal(lanes.topic)
    tx.signal(REQUEST_CHANGED, task.request)


def resume(tx: Tx, task: Task) -> None:
    tx.lock(task.room)
    if tx.run(_RESUME, task=task.id):
        lanes.advance(tx, task.lane)
        tx.signal(REQUEST_CHANGED, task.request)


def end(tx: Tx, task: Task, state: Ending, result: str, reply: int | None = None) -> bool:
    """End an open task and wake its parent. The first ending wins; a later one returns False."""
    tx.lock(task.room)
    row = tx.first(_END, task=task.id, state=state, result=result, reply=reply, ended_at=tx.now)
    if row is None:
        return False
    for each in Attempt.decode(row.attempt).joined:
        if joined := get(tx, each):
            end(tx, joined, state, result, reply)
    if task.parent is not None:
        _unblock(tx, task.parent)
        # Each message that was held for a next step looks again for work to join.
        for lane in {each.lane for each in tx.all(_RELEASE_HELD, of_room=task.room)}:
            lanes.advance(tx, lane)
    lanes.advance(tx, row.lane)
    tx.signal(REQUEST_CHANGED, task.request)
    return True


def stop(tx: Tx, task: Task) -> None:
    """End the task and everything below it. Their workers are told, and can commit no more."""
    task = leader_of(tx, task)  # a joined message is in the model's hands with the others
    if end(tx, task, "stopped", "stopped"):
        tx.signal(STOP_TASK, task.id)
        if task.kind == RUN:
            runs.mark_stale(tx, RunPayload.of(task).run)
        for child in children(tx, task):
            stop(tx, child)


def stop_unstarted(tx: Tx, room: str) -> int:
    """End the room's backlog of requests in one statement. They have no worker and no child."""
    tx.lock(room)
    rows = tx.all(_STOP_UNSTARTED, of_room=room, ended_at=tx.now)
    for row in rows:
        tx.signal(REQUEST_CHANGED, row.request)
    return len(rows)


def collect(tx: Tx, task: Task) -> list[Task]:
    """The children that have ended since the last call, oldest first."""
    return sorted(map(from_row, tx.all(_COLLECT, task=task.id)), key=lambda child: child.id)


def _unblock(tx: Tx, task: int) -> None:
    if lane := tx.value(_UNBLOCK, task=task):
        lanes.advance(tx, lane)
