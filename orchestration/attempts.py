"""Tells a retry or a stand-in which calls the earlier attempts made."""

from collections.abc import Iterator

from orchestration.crew import Crew
from store import journal, tasks
from store.journal_entries import ResponseEntry, ResultEntry, StartedEntry, SteeringEntry, of_type
from store.sql import Tx
from store.tasks import Task, TurnPayload

_MAX_TOLD = 100
_HEADING = (
    "\n\n[This was begun before, and these calls were made already. "
    "Do not repeat one that changes something without checking first.]"
)


def work_so_far(tx: Tx, crew: Crew, task: Task) -> str:
    """List the calls of earlier attempts, without results: a stand-in may not be allowed them."""
    earlier = [tasks.get(tx, each) for each in TurnPayload.of(task).earlier_attempts]
    attempts = filter(None, [*earlier, task if task.attempt.tried else None])
    lines = [line for each in attempts for line in _calls(tx, crew, each)]
    calls = "\n".join([_HEADING, *lines[-_MAX_TOLD:]]) if lines else ""
    return "\n\n".join([calls, *_notes(tx, task)])


def _notes(tx: Tx, task: Task) -> list[str]:
    """What the agents that it stands in for were told midway. People's messages come by themselves."""
    entries = journal.of_task(tx, task.id) if task.attempt.tried else []
    return [entry.text for entry in of_type(SteeringEntry, entries) if not entry.joined]


def _calls(tx: Tx, crew: Crew, task: Task) -> Iterator[str]:
    entries = journal.of_task(tx, task.id)
    statuses = {(e.turn, e.call): "cut_off" for e in of_type(StartedEntry, entries)}
    statuses |= {(e.turn, e.call): e.status for e in of_type(ResultEntry, entries)}
    for entry in of_type(ResponseEntry, entries):
        for call in entry.tool_calls():
            if (status := statuses.get((entry.turn, call.key))) and status != "skipped":
                how = "cut off; it may have taken effect" if status == "cut_off" else status
                yield f"- {call.name} {_excerpt(call.arguments)}: {how}"
    for child in tasks.children(tx, task):
        if child.kind == tasks.TURN and child.turn:
            how = "done" if child.state == "done" else "cut off; part of it may have been done"
            yield f"- asked {crew.config.label_of(child.agent)} ({_excerpt(child.input)}): {how}"


def _excerpt(value: object) -> str:
    return " ".join(str(value).split())[:200]
