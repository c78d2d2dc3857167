"""Whose work is open in a room, and what has been stopped there."""

from typing import Any

from sqlalchemy import Dialect, bindparam, exists, func, select

from store import tables
from store.history import TaskOutline, task_outlines
from store.signals import STOP_REQUEST, STOP_ROOM, STOP_SENDER, STOP_TASK, SenderInRoom, Signal
from store.sql import Query, Sql, Tx, json_text
from store.tasks import OPEN, Task
from store.tasks.records import from_row

STOPS = STOP_TASK, STOP_REQUEST, STOP_SENDER, STOP_ROOM

_c, _other = tables.tasks.c, tables.tasks.alias("other").c
_in_room = _c.room == bindparam("room")
_open = _in_room, _c.state.in_(OPEN)


def _sender(dialect: Dialect) -> Any:
    return func.coalesce(json_text(dialect, _c.origin, "sender", "id"), "")


def _first_of_each_sender(dialect: Dialect) -> Any:
    return select(func.min(_c.id)).where(*_open).group_by(_sender(dialect)).correlate(None)


_tasks = select(tables.tasks).order_by(_c.id)
_ONE_PER_SENDER = Sql(lambda dialect: _tasks.where(_c.id.in_(_first_of_each_sender(dialect))))
_OF_SENDER = Sql(lambda dialect: _tasks.where(*_open, _sender(dialect) == bindparam("sender")))
_STOPPED = Query(
    TaskOutline,
    task_outlines.where(_in_room, _c.state == "stopped")
    # A run that has been taken up again has a later root in the same request.
    .where(
        ~exists().where(
            _other.request == _c.request,
            _other.id > _c.id,
            _other.kind == "run",
            _other.state != "stopped",
            _c.kind == "run",
        )
    )
    .order_by(_c.ended_at.desc(), _c.id)
    .limit(bindparam("most")),
)


def one_open_per_sender(tx: Tx, room: str) -> list[Task]:
    """The oldest open task of each person, and of work that no person asked for."""
    return list(map(from_row, tx.all(_ONE_PER_SENDER, room=room)))


def open_of_same_sender(tx: Tx, task: Task) -> list[Task]:
    sender = task.origin.sender.id if task.origin.sender else ""
    return list(map(from_row, tx.all(_OF_SENDER, room=task.room, sender=sender)))


def latest_stopped(tx: Tx, room: str, most: int) -> list[TaskOutline]:
    return tx.all(_STOPPED, room=room, most=most)


def is_stopped_by(signal: Signal, task: Task) -> bool:
    """Whether the signal stops the task, its request, its sender or its room."""
    sender = task.origin.sender
    return signal in (
        (STOP_TASK, task.id),
        (STOP_REQUEST, task.request),
        (STOP_SENDER, sender and SenderInRoom(task.room, sender.id)),
        (STOP_ROOM, task.room),
    )
