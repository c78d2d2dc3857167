"""What people told a project's owners at work, for its history and for whoever works on it later."""

from collections.abc import Iterator

from agents.models.messages import clipped
from agents.models.omissions import remaining_parts
from orchestration.workflows.definition import Step
from orchestration.workflows.state import Correction, Run
from store import journal, runs, tasks
from store.journal_entries import SteeringEntry, TrialEntry
from store.sql import Tx
from store.tasks import Payload, Task

_LONGEST_TOLD = 1000
_MAX_TOLD = 20
_HEADING = (
    "[Said to the project's owners while they worked. Where the request differs, this counts]"
)
_EARLIER = "(before the last change of goal or task, which wins) "


def board_of(tx: Tx, work: Task) -> Run | None:
    key = runs.key_of(tx, work.origin.project) if work.origin.project else None
    return run if key and (run := Run.held(tx, key)).is_board else None


def record(tx: Tx, work: Task, message: int) -> None:
    if run := board_of(tx, work):
        run.given.corrections.append(Correction(tx.now, work.id, message))
        run.save_definition(tx)


def said_to(tx: Tx, work: Task) -> Iterator[tuple[int, str]]:
    """Each text, after its `Correction.message`. What a provider refused stays out."""
    entries = journal.of_task(tx, work.id) if work.attempt.joined else []
    for part in remaining_parts([each for each in entries if not isinstance(each, TrialEntry)]):
        if isinstance(part.entry, SteeringEntry) and part.entry.joined:
            yield part.entry.joined[0], part.entry.text[part.span.start : part.span.end]


def for_prompt(tx: Tx, run: Run, step: Step, reader: str) -> str:
    def is_in_its_history(work: Task) -> bool:
        return (work.agent, Payload.of(work).step, step.for_each) == (reader, step.id, None)

    latest = run.given.corrections[-_MAX_TOLD:]
    changed_at = max((c.at for c in run.given.changes if c.key in ("goal", "task")), default=0)
    marks = {each.message: _EARLIER * (each.at < changed_at) for each in latest}
    works = (tasks.get(tx, each) for each in dict.fromkeys(each.work for each in latest))
    lines = [
        marks[message] + clipped(text, _LONGEST_TOLD)
        for work in works
        if work and not is_in_its_history(work)
        for message, text in said_to(tx, work)
        if message in marks
    ]
    return "\n- ".join([_HEADING, *lines[-_MAX_TOLD:]]) if lines else ""
