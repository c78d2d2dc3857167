"""What passes from one attempt at a task to the next: what was asked, and what was done."""

from collections.abc import Iterator
from typing import Any

from orchestration.crew import Crew
from store import journal, tasks
from store.journal_entries import ResponseEntry, ResultEntry, StartedEntry, of_type
from store.sql import Tx
from store.tasks import Task

EARLIER_ATTEMPTS = "earlier_attempts"  # in a task's data: the ids of the tasks that it retries

_MOST_TOLD = 100
_ATTEMPT_STATE = (
    *("failures", "tried", "afresh", "told_up_to", "outage", "parked"),
    *("joined", "joined_to", "probes", "probed_at", "billed_failures", "held_until", "retried_as"),
)
_HEADING = (
    "\n\n[This was begun before, and these calls were made already. "
    "Do not repeat one that changes something without checking first.]"
)


def data_for_retry(task: Task) -> dict[str, Any]:
    asked = {key: value for key, value in task.data.items() if key not in _ATTEMPT_STATE}
    return asked | {EARLIER_ATTEMPTS: [*task.data.get(EARLIER_ATTEMPTS, ()), task.id]}


def work_so_far(tx: Tx, crew: Crew, task: Task) -> str:
    """For a retry or a stand-in: the calls, but not results, which it may not be allowed to read."""
    earlier = [tasks.get(tx, each) for each in task.data.get(EARLIER_ATTEMPTS, ())]
    attempts = filter(None, [*earlier, task if "tried" in task.data else None])
    lines = [line for each in attempts for line in _calls(tx, crew, each)]
    return "\n".join([_HEADING, *lines[-_MOST_TOLD:]]) if lines else ""


def _calls(tx: Tx, crew: Crew, task: Task) -> Iterator[str]:
    entries = journal.of_task(tx, task.id)
    statuses = {(e.turn, e.call): "cut_off" for e in of_type(StartedEntry, entries)}
    statuses |= {(e.turn, e.call): e.status for e in of_type(ResultEntry, entries)}
    for entry in of_type(ResponseEntry, entries):
        for call in entry.tool_calls():
            if status := statuses.get((entry.turn, call.key)):
                how = "cut off; it may have taken effect" if status == "cut_off" else status
                yield f"- {call.name} {_short(call.arguments)}: {how}"
    for child in tasks.children(tx, task):
        if child.kind == tasks.TURN and child.turn:
            how = "done" if child.state == "done" else "cut off; part of it may have been done"
            yield f"- asked {crew.config.label_of(child.agent)} ({_short(child.input)}): {how}"


def _short(value: object) -> str:
    return " ".join(str(value).split())[:200]
