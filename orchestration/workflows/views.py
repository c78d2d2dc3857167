"""Runs as people and programs see them. A status comes from the tasks, never from a claim."""

from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from crewgate.errors import NotFoundError
from crewgate.phrases import Reason
from orchestration import questions
from orchestration.questions import Question
from orchestration.workflows.outputs import Outputs
from orchestration.workflows.state import Run
from orchestration.workflows.step_views import StepStatus, StepView, StepViewer
from store import tasks
from store.sql import Tx
from store.tasks import Task

RunState = Literal["working", "waiting", "done", "failed", "stopped"]


class Edge(BaseModel):
    source: str
    target: str
    label: str = ""
    loop: bool = False


class RunSummary(BaseModel):
    id: str
    kind: str
    name: str
    title: str
    request: str
    state: RunState
    started_by: str
    done: int
    total: int = Field(description="Once the run is done, without the branches not taken.")
    created_at: float
    updated_at: float


class RunView(RunSummary):
    input: str
    trigger: JsonValue = Field(description="The payload of the event that started it.")
    result: str | None
    steps: list[StepView]
    edges: list[Edge]
    questions: list[Question]


def open_below(tx: Tx, task: Task) -> list[Task]:
    """The task, if it is open, and every open task under it."""
    found = [task] if task.state in tasks.OPEN else []
    for each in found:
        if each.waits_for in ("children", "any child"):
            found += tasks.open_children(tx, each)
    return found


def _is_working(tx: Tx, task: Task | None) -> bool:
    return task is not None and (
        task.state != "waiting" or any(each.state in tasks.ACTIVE for each in open_below(tx, task))
    )


def statuses(tx: Tx, run: Run) -> dict[str, StepStatus]:
    found: dict[str, StepStatus] = {}
    for name in run.graph.steps:
        progress = run.steps[name]
        found[name] = progress.status
        was_passed_by = progress.status == "pending" and run.task.state == "done"
        if progress.status == "in_progress":
            if not any(_is_working(tx, tasks.get(tx, each)) for each in progress.open.values()):
                found[name] = "waiting"
        elif progress.waived:
            found[name] = progress.waived
        elif was_passed_by or (progress.status == "completed" and progress.nothing_to_do):
            found[name] = "skipped"
    return found


def state_of(tx: Tx, task: Task) -> RunState:
    if task.state in tasks.OPEN:
        return "working" if _is_working(tx, task) else "waiting"
    return "done" if task.state == "done" else "failed" if task.state == "failed" else "stopped"


def progress_of(run: Run) -> tuple[int, int]:
    """Steps done, and in all. A run that is done has none left, whatever branches it passed by."""
    steps = (run.steps[name] for name in run.graph.steps)
    done = sum(each.status == "completed" or each.waived == "completed" for each in steps)
    return done, done if run.task.state == "done" else len(run.graph.steps)


def summary(tx: Tx, run: Run) -> RunSummary:
    done, total = progress_of(run)
    return RunSummary(
        id=run.key,
        kind=run.row.kind,
        name=run.name,
        title=run.title,
        request=run.task.request,
        state=state_of(tx, run.task),
        started_by=run.given.started_by,
        done=done,
        total=total,
        created_at=run.row.created_at,
        updated_at=run.row.updated_at,
    )


def view(tx: Tx, run: Run) -> RunView:
    graph, status, outputs = run.graph, statuses(tx, run), Outputs(tx, run)
    steps = [StepViewer(tx, run, outputs, name, status[name]).in_brief() for name in graph.steps]
    edges = [
        Edge(source=source, target=target, label=verdict, loop=(source, verdict) in graph.loops)
        for source, branches in graph.branches.items()
        for verdict, target in branches.items()
        if target in graph.steps
    ]
    edges += [
        Edge(source=source, target=target)
        for source, targets in graph.forward.items()
        for target in sorted(targets - set(graph.branches[source].values()))
    ]
    waiting = [each for each in open_below(tx, run.task) if each.kind == questions.QUESTION]
    return RunView(
        **dict(summary(tx, run)),
        input=run.given.input,
        trigger=run.given.trigger,
        result=run.task.result,
        steps=steps,
        edges=edges,
        questions=list(map(questions.view, waiting)),
    )


def whole_step(tx: Tx, run: Run, name: str, skip: int) -> StepView:
    if name not in run.graph.steps:
        raise NotFoundError(Reason(f"There is no step `{name}`.", f"没有步骤 `{name}`。"))
    return StepViewer(tx, run, Outputs(tx, run), name, statuses(tx, run)[name]).in_full(skip)
