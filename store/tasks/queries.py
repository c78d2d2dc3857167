"""Finds tasks, and changes none."""

from collections import Counter

from sqlalchemy import bindparam, func, select

from store.sql import Row, Sql, Tx
from store.tables import tasks
from store.tasks.records import OPEN, Task, Wait, from_row

_c = tasks.c
_in_room = _c.room == bindparam("of_room")
_GET = Sql(select(tasks).where(_c.id == bindparam("task")))
_OF_REQUEST = Sql(select(tasks).where(_c.request == bindparam("request")).order_by(_c.id))
_OPEN_IN = Sql(
    select(tasks).where(_c.room == bindparam("room"), _c.state.in_(OPEN)).order_by(_c.id)
)
_IN_STATE = Sql(
    select(tasks)
    .where(_in_room, _c.state == bindparam("state"))
    .order_by(_c.id)
    .limit(bindparam("most"))
)
_COUNT_OPEN = Sql(select(func.count()).where(_in_room, _c.state.in_(OPEN)))
_PAUSED = Sql(
    select(tasks)
    .where(_in_room, _c.state == "waiting", _c.waits_for == "allowance")
    .order_by(_c.id)
)
_WAITING = Sql(
    select(tasks).where(_c.state == "waiting", _c.waits_for == bindparam("on")).order_by(_c.id)
)
_LOAD = Sql(
    select(_c.agent, _c.state, func.count()).where(_c.state.in_(OPEN)).group_by(_c.agent, _c.state)
)
_CHILDREN = Sql(select(tasks).where(_c.parent == bindparam("task")).order_by(_c.id))
_OPEN_CHILDREN = Sql(
    select(tasks).where(_c.parent == bindparam("task"), _c.ended_at.is_(None)).order_by(_c.id)
)
_ASKED = Sql(
    select(tasks)
    .where(_c.state == "waiting", _c.waits_for == "person", _c.id + 0 > bindparam("after"))
    .order_by(_c.id + 0)  # "+ 0" keeps the planner off the primary key, which spans all history
    .limit(bindparam("most"))
)


def get(tx: Tx, task: int) -> Task | None:
    row = tx.first(_GET, task=task)
    return from_row(row) if row else None


def of_request(tx: Tx, request: str) -> list[Task]:
    return list(map(from_row, tx.all(_OF_REQUEST, request=request)))


def open_in(tx: Tx, room: str) -> list[Task]:
    return list(map(from_row, tx.all(_OPEN_IN, room=room)))


def some_open_in(tx: Tx, room: str, most: int) -> tuple[list[Task], int]:
    """The first few, those under way before those queued, and how many there are in all."""
    rows: list[Row] = []
    for state in ("running", "ready", "waiting", "queued"):
        rows += tx.all(_IN_STATE, of_room=room, state=state, most=most - len(rows))
    return list(map(from_row, rows)), tx.value(_COUNT_OPEN, of_room=room)


def paused_in(tx: Tx, room: str) -> list[Task]:
    return list(map(from_row, tx.all(_PAUSED, of_room=room)))


def waiting_for(tx: Tx, on: Wait) -> list[Task]:
    return list(map(from_row, tx.all(_WAITING, on=on)))


def load_by_agent(tx: Tx) -> Counter[tuple[str, str]]:
    """How many open tasks there are, by agent and state."""
    return Counter({(agent, state): count for agent, state, count in tx.all(_LOAD)})


def joined_to(tx: Tx, leader: Task) -> list[Task]:
    """The tasks whose messages joined this one's turn."""
    return [task for each in leader.attempt.joined if (task := get(tx, each))]


def leader_of(tx: Tx, task: Task) -> Task:
    """The task whose turn this one's message joined, or else itself."""
    leader = task.attempt.joined_to
    return (leader and get(tx, leader)) or task


def children(tx: Tx, task: Task) -> list[Task]:
    return list(map(from_row, tx.all(_CHILDREN, task=task.id)))


def open_children(tx: Tx, task: Task) -> list[Task]:
    return list(map(from_row, tx.all(_OPEN_CHILDREN, task=task.id)))


def waiting_for_people(tx: Tx, after: int, most: int) -> list[Task]:
    return list(map(from_row, tx.all(_ASKED, after=after, most=most)))
