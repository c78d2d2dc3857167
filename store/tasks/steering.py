"""Finds the messages that may join an agent's work, and the work that they may join."""

from sqlalchemy import bindparam, select, union_all

from store.sql import Sql, Tx
from store.tables import tasks
from store.tasks.records import ROUTE, Task, from_row, lane_of

_MAX_QUEUED = 50

_c = tasks.c
_in_lane, _in_room = _c.lane == bindparam("lane"), _c.room == bindparam("room")
_queued = select(
    select(tasks)
    .where(_in_lane, _c.state == "queued")
    .order_by(_c.id)
    .limit(_MAX_QUEUED)
    .subquery()
)
_others = select(tasks).where(
    _in_room,
    _c.state.in_(["ready", "running", "waiting"]),
    _c.agent == bindparam("agent"),
    _c.kind != ROUTE,  # its agent is not chosen yet
)
_AROUND = Sql(union_all(_queued, _others))


def around(tx: Tx, task: Task) -> list[Task]:
    """Its agent's other tasks in its room, and the head of its queue there. Oldest first."""
    lane = lane_of(task.agent, f"{task.room}#")
    rows = tx.all(_AROUND, lane=lane, room=task.room, agent=task.agent)
    return sorted((from_row(row) for row in rows if row.id != task.id), key=lambda each: each.id)
