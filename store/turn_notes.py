"""Notes from the gateway to a turn that is under way, such as a change of its stage's task."""

from store import kv, tasks
from store.sql import Tx
from store.tasks import Task

_NOTES = kv.Namespace("turn notes", list[str], expires=True)  # by task


def add(tx: Tx, task: Task, text: str) -> bool:
    """The agent reads `text` at its next step. It wakes no task. False if the task has ended."""
    tx.lock(task.room)
    current = tasks.get(tx, task.id)
    if current is None or current.state not in tasks.OPEN:
        return False
    _NOTES.put(tx, task.id, [*waiting(tx, task), text])
    return True


def waiting(tx: Tx, task: Task) -> list[str]:
    return _NOTES.get(tx, task.id) or []


def take(tx: Tx, task: Task) -> list[str]:
    if notes := waiting(tx, task):
        _NOTES.drop(tx, task.id)
    return notes
