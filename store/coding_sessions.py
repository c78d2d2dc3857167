"""Coding agents' sessions, and the turns that wait for a place to run one."""

from dataclasses import dataclass
from typing import Final

from sqlalchemy import bindparam, exists, select, update

from store import kv, leases, tasks
from store.signals import REQUEST_CHANGED
from store.sql import Sql, Tx, bound
from store.tables import tasks as table
from store.tasks import Task


@dataclass(slots=True)
class CodingSession:
    runtime: str = ""
    id: str = ""  # the program's own name for it
    node: str = ""  # where it last ran
    told: int = 0  # the last journal entry that the program knows
    instructions: str = ""  # a digest of those that it has
    is_cut_off: bool = False  # its last prompt has not ended in order
    refusals: int = 0  # turns in a row whose request the provider refused


SESSIONS = kv.Namespace("coding sessions", CodingSession, expires=True)  # by history
PLACE: Final = "place"

_c, _lease = table.c, leases.leases.c
_this = _c.id == bindparam("task")
_STOP_WAITING = Sql(update(table).where(_this).values(waits_for=None))
_WAKE = Sql(update(table).where(_this, _c.state == "ready").values(bound("due")))
_IS_ALIVE = Sql(
    select(exists().where(_lease.name == bindparam("name"), ~leases.has_run_out(_lease.until)))
)


def lease_of(node: str) -> str:
    return f"coding agents:{node}"


def is_on_another_node(tx: Tx, task: Task, node: str) -> bool:
    """Whether the task's session belongs to another node that is still alive."""
    session = SESSIONS.get(tx, task.history)
    if not session or session.node == node:
        return False
    return bool(tx.value(_IS_ALIVE, name=lease_of(session.node)))


def stop_waiting(tx: Tx, task: Task) -> None:
    tasks.lanes.hold(tx, task)
    tx.run(_STOP_WAITING, task=task.id)
    tx.signal(REQUEST_CHANGED, task.request)


def wake(tx: Tx, task: int, room: str) -> None:
    tx.lock(room)
    if tx.run(_WAKE, task=task, due=tx.steady):
        tx.signal(tasks.lanes.topic)
