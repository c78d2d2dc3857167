"""What people told a project's owners at work, for its history and for whoever works on it later."""

from agents.models.messages import clipped
from agents.models.omissions import remaining_parts
from orchestration.workflows.definition import Step
from orchestration.workflows.state import Run
from store import journal, runs, tasks
from store.journal_entries import SteeringEntry, TrialEntry
from store.sql import Tx
from store.tasks import Payload, Task

_LONGEST_TOLD = 1000
_MAX_TOLD = 20
_HEADING = (
    "[Said to the project's owners while they worked. Where the request differs, this counts]"
)


def board_of(tx: Tx, work: Task) -> Run | None:
    key = runs.key_of(tx, work.origin.project) if work.origin.project else None
    return run if key and (run := Run.held(tx, key)).is_board else None


def record(tx: Tx, work: Task) -> None:
    """A message has joined this task."""
    if (run := board_of(tx, work)) and work.id not in run.given.corrected:
        run.given.corrected.append(work.id)
        run.save_definition(tx)


def said_to(tx: Tx, work: Task) -> list[str]:
    """From the journal, since retention deletes the messages. What a provider refused stays out."""
    entries = journal.of_task(tx, work.id) if work.attempt.joined else []
    parts = remaining_parts([each for each in entries if not isinstance(each, TrialEntry)])
    return [
        part.entry.text[part.span.start : part.span.end]
        for part in parts
        if isinstance(part.entry, SteeringEntry) and part.entry.joined
    ]


def for_prompt(tx: Tx, run: Run, step: Step, reader: str) -> str:
    def is_in_its_history(work: Task) -> bool:
        return (work.agent, Payload.of(work).step, step.for_each) == (reader, step.id, None)

    works = filter(None, (tasks.get(tx, each) for each in run.given.corrected[-_MAX_TOLD:]))
    said = [text for work in works if not is_in_its_history(work) for text in said_to(tx, work)]
    lines = [clipped(text, _LONGEST_TOLD) for text in said[-_MAX_TOLD:]]
    return "\n- ".join([_HEADING, *lines]) if lines else ""
