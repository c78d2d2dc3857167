"""What happened in a project: its stages' answers and verdicts, people's decisions, and changes.

It is read from the project's tasks, which retention keeps for as long as the board.
"""

from collections.abc import Iterator
from typing import NamedTuple

from orchestration import questions
from orchestration.crew import Crew
from orchestration.workflows import changes, corrections
from orchestration.workflows.jobs import CHECK, COMMAND
from orchestration.workflows.state import Run
from store import runs, tasks
from store.sql import Tx
from store.tasks import RUN, TURN, Payload, RunPayload, Task

_LONGEST_QUESTION = 200


class Event(NamedTuple):
    at: float
    stage: str  # none: the whole project
    heading: str
    text: str = ""


def events(tx: Tx, crew: Crew, run: Run) -> list[Event]:
    """Oldest first."""
    return sorted([*_changes(run), *_results(tx, crew, run)], key=lambda event: event.at)


def _changes(run: Run) -> Iterator[Event]:
    for each in run.given.changes:
        sides = () if each.key == "status" else (("Now", each.now), ("Before", each.was))
        text = "\n".join(f"{label}: {text}" for label, text in sides if text)
        yield Event(each.at, each.stage, changes.headline(each), text)


def _results(tx: Tx, crew: Crew, run: Run) -> Iterator[Event]:
    roots: set[int | None] = set()  # a request may have other work, and other projects
    stage_of: dict[int | None, str] = {}
    ended = runs.end_times(tx, run.task.request)
    for task in tasks.of_request(tx, run.task.request):
        if task.kind == RUN and RunPayload.of(task).run == run.key:
            roots.add(task.id)
        elif task.parent in roots or task.parent in stage_of:
            stage = stage_of[task.id] = stage_of.get(task.parent, Payload.of(task).step)
            at, where = ended.get(task.id, tx.now), f"`{stage}`: " if stage else ""
            if said := "\n".join(text for _, text in corrections.said_to(tx, task)):
                who = crew.config.label_of(task.agent)
                yield Event(at, stage, f"{where}during its work, {who} was told", said)
            if task.id in ended and (heading := _heading(crew, task, task.parent in roots)):
                yield Event(at, stage, where + heading, task.result or "")


def _heading(crew: Crew, task: Task, is_the_stages_own: bool) -> str:
    if task.state == "stopped":
        return ""
    if task.kind == questions.QUESTION:
        asked = task.input if not is_the_stages_own else task.input.partition("\n")[0]
        return f"a person was asked “{' '.join(asked.split())[:_LONGEST_QUESTION]}”"
    if task.kind in (CHECK, COMMAND):
        return f"its {task.kind} {'passed' if task.state == 'done' else 'failed'}"
    if task.kind == TURN and is_the_stages_own:
        verb = "answered" if task.state == "done" else "failed"
        return f"{crew.config.label_of(task.agent)} {verb}"
    return ""
