"""Counts a task's calls that were charged and brought no answer, so that retries run up no bill."""

from dataclasses import replace

from agents.journal import Journal
from agents.models.faults import Fault
from store import tasks
from store.sql import Tx
from store.tasks import Task

MOST_TRIES = 3  # in a row, of one model: the call and two retries

_KEY = "billed_failures"  # in a task's data, by model
_GIVEN_UP = f"{MOST_TRIES} calls in a row broke off and may have been billed"


def barred(task: Task, model: str) -> Fault | None:
    """Why the task may not call this model again, if it may not."""
    return Fault(_GIVEN_UP, "permanent") if _counts(task).get(model, 0) >= MOST_TRIES else None


def count(journal: Journal, model: str, fault: Fault) -> Fault:
    """The last one allowed is not worth waiting out."""
    counts = _counts(journal.task)
    _keep(journal, counts | {model: counts.get(model, 0) + 1})
    if barred(journal.task, model):
        return replace(fault, reason=f"{fault.reason}; {_GIVEN_UP}", kind="permanent")
    return fault


def forget(journal: Journal, model: str) -> None:
    if (counts := _counts(journal.task)).get(model):
        _keep(journal, counts | {model: 0})


def _counts(task: Task) -> dict[str, int]:
    counts: dict[str, int] = task.data.get(_KEY, {})
    return counts


def _keep(journal: Journal, counts: dict[str, int]) -> None:
    def save(tx: Tx) -> None:
        task = tasks.held(tx, journal.task)
        task.data[_KEY] = counts
        tasks.save(tx, task)

    journal.task.data[_KEY] = counts
    journal.later(save)
