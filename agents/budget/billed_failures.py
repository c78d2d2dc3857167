"""Counts a task's calls that were charged and brought no answer, so that retries run up no bill."""

from dataclasses import replace

from agents.journal import Journal
from agents.models.faults import Fault
from crewgate.phrases import Reason
from store import tasks
from store.sql import Tx
from store.tasks import Task

MAX_TRIES = 3  # in a row, of one model: the call and two retries

_GIVEN_UP = Reason(
    f"{MAX_TRIES} calls in a row broke off and may have been billed",
    f"连续 {MAX_TRIES} 次调用中断，且可能已计费",
)


def barred(task: Task, model: str) -> Fault | None:
    """Why the task may not call this model again, if it may not."""
    return (
        Fault(_GIVEN_UP, "permanent")
        if task.attempt.billed_failures.get(model, 0) >= MAX_TRIES
        else None
    )


def count(journal: Journal, model: str, fault: Fault) -> Fault:
    """The last one allowed is not worth waiting out."""
    counts = journal.task.attempt.billed_failures
    _keep(journal, counts | {model: counts.get(model, 0) + 1})
    if barred(journal.task, model):
        return replace(fault, reason=Reason.join([fault.reason, _GIVEN_UP]), kind="permanent")
    return fault


def forget(journal: Journal, model: str) -> None:
    if (counts := journal.task.attempt.billed_failures).get(model):
        _keep(journal, counts | {model: 0})


def _keep(journal: Journal, counts: dict[str, int]) -> None:
    def save(tx: Tx) -> None:
        task = tasks.held(tx, journal.task)
        task.attempt.billed_failures = counts
        tasks.save(tx, task)

    journal.task.attempt.billed_failures = counts
    journal.later(save)
