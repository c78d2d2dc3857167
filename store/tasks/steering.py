"""Finds the messages that may join an agent's work, and the work that they may join."""

from sqlalchemy import ColumnElement, Select, bindparam, select, union_all

from store.sql import Sql, Tx
from store.tables import tasks
from store.tasks.payloads import TurnPayload
from store.tasks.records import TURN, Task, from_row, lane_of

_MOST = 50  # of each sort, so that a backlog costs little

_c = tasks.c
_in_lane, _in_room = _c.lane == bindparam("lane"), _c.room == bindparam("room")


def _first(*conditions: ColumnElement[bool]) -> Select[tuple[object]]:
    return select(select(tasks).where(*conditions).order_by(_c.id).limit(_MOST).subquery())


def _turns(state: str) -> Select[tuple[object]]:
    is_under_way = (_c.mid_turn == 1) | (_c.parent + 0).is_not(None)  # not by the parent index
    own = _c.agent == bindparam("agent"), _c.kind == TURN
    return _first(_in_room, _c.state == state, *own, is_under_way)


_queued = _first(_in_lane, _c.state == "queued")
_head = select(tasks).where(_in_lane, _c.state.in_(["ready", "running"]))
_held = _first(_in_room, _c.state == "waiting", _c.waits_for == "next step")
_QUEUED = Sql(_queued)
_AROUND = Sql(union_all(_queued, *map(_turns, ("ready", "running", "waiting"))))
_UNANSWERED = Sql(union_all(_queued, _head, _held))


def around(tx: Tx, task: Task) -> list[Task]:
    """Those queued behind it and, if it may steer, its agent's other turns in its room."""
    return _others(tx, _AROUND if TurnPayload.of(task).steers else _QUEUED, task, task.lane)


def unanswered(tx: Tx, work: Task) -> list[Task]:
    """What waits for its agent in its room's chat, and what is held there for a next step."""
    found = _others(tx, _UNANSWERED, work, lane := lane_of(work.agent, f"{work.room}#"))
    if work.lane != lane and TurnPayload.of(work).speaks:  # a hand-off in another's direct chat
        found += _others(tx, _QUEUED, work, work.lane)
    return sorted(found, key=lambda each: each.id)


def _others(tx: Tx, query: Sql, task: Task, lane: str) -> list[Task]:
    rows = tx.all(query, lane=lane, room=task.room, agent=task.agent)
    return sorted((from_row(row) for row in rows if row.id != task.id), key=lambda each: each.id)
