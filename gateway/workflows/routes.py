"""Workflows, their runs, and project boards."""

import asyncio
import json
import time
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, JsonValue

from crewgate.errors import ForbiddenError, InputError, NotFoundError
from crewgate.json_reader import read_json
from crewgate.phrases import Reason
from gateway.core.principals import OPERATOR, Principal
from gateway.web.api import Before, Body, Limit, Page
from gateway.web.dependencies import (
    ADMINS_ONLY,
    Attend,
    TheAdmin,
    TheAttend,
    TheChanges,
    TheMember,
    TheStore,
    TheTeam,
)
from gateway.web.idempotency import Once
from gateway.web.members import require_control, withheld
from gateway.workflows.status_files import file_faults
from orchestration.crew import Crew
from orchestration.cron import next_tick
from orchestration.workflows import boards, engine, triggers, views
from orchestration.workflows.definition import Workflow
from orchestration.workflows.library import read_library
from orchestration.workflows.references import MAX_ITEMS, paths_in
from orchestration.workflows.state import Cause, Run, RunInput
from orchestration.workflows.step_views import StepView
from orchestration.workflows.views import RunSummary, RunView
from store import runs
from store.engine import Store
from store.signals import REQUEST_CHANGED
from store.sql import Tx

router = APIRouter(prefix="/api/v1", tags=["workflows"])

_BETWEEN_LOOKS = 0.05  # so that following a quick run does not slow it

Skip = Annotated[int, Query(ge=0, le=MAX_ITEMS)]


class WorkflowInfo(BaseModel):
    name: str
    title: str
    description: str = ""
    trigger: str = ""
    steps: int = 0
    next_run: float | None = None
    takes_payload: bool = Field(default=False, description="Whether a run has use for a `trigger`.")
    error: str | None = Field(default=None, description="The fault for which it is out, if any.")


class FileFault(BaseModel):
    project: str
    error: str


class Start(Body):
    input: str = Field("", max_length=1_000_000)
    trigger: JsonValue = Field(None, description="Stands in for a webhook's payload.")
    trigger_json: str = Field("", max_length=1_000_000, description="Or that payload as JSON text.")

    def payload(self) -> JsonValue:
        if not self.trigger_json.strip():
            return self.trigger
        if self.trigger is not None:
            raise InputError(
                Reason(
                    "Give `trigger` or `trigger_json`, not both.",
                    "`trigger` 和 `trigger_json` 只能给一个。",
                )
            )
        try:
            parsed: JsonValue = read_json(self.trigger_json)
            json.dumps(parsed, allow_nan=False)  # Python reads NaN, which JSON cannot hold
        except ValueError as error:
            raise InputError(
                Reason(
                    f"`trigger_json` is not valid JSON: {error}",
                    f"`trigger_json` 不是有效的 JSON：“{error}”",
                )
            ) from None
        return parsed


class Retry(Body):
    step: str | None = Field(None, description="Default: whatever failed or is paused.")
    reason: str = Field("", description="Why. The agents that work again are told.")


@router.get("/workflows")
async def definitions(who: TheAdmin, team: TheTeam) -> list[WorkflowInfo]:
    """The workflows, with those that a fault in their file has put out."""
    crew, now = team.crew, time.time()
    found = crew.part(read_library)
    out = [WorkflowInfo(name=name, title=name, error=why) for name, why in found.faults.items()]
    sound = [
        WorkflowInfo(
            name=name,
            title=graph.workflow.name or name,
            description=graph.workflow.description,
            trigger=triggers.describe(trigger := graph.workflow.trigger),
            steps=len(graph.steps),
            takes_payload=_takes_payload(graph.workflow),
            next_run=next_tick(trigger.cron, crew.config.timezone, now) if trigger.cron else None,
        )
        for name, graph in found.graphs.items()
    ]
    return [*sound, *out]


@router.post("/workflows/{name}/runs")
async def start(
    name: str,
    who: TheAdmin,
    store: TheStore,
    team: TheTeam,
    attend: TheAttend,
    once: Once,
    body: Start | None = None,
) -> RunView:
    """Starts a run, and answers at once. Follow it with `GET /runs/{key}?wait=`."""
    body = body or Start()
    given = RunInput(body.input, body.payload(), started_by="operator")
    key = await once.run(lambda tx: triggers.start_workflow(tx, team.crew, name, given).key)
    return await _carry_on(who, store, attend, key)


@router.get("/runs")
async def list_runs(
    who: TheMember,
    store: TheStore,
    workflow: str | None = None,
    before: Before = 0,
    limit: Limit = 50,
) -> Page[RunSummary]:
    """The runs of all workflows, or of one."""
    return await store.read(_page, who, runs.WORKFLOW, workflow, before, limit)


@router.get("/runs/{key}")
async def show_run(
    key: str,
    who: TheMember,
    store: TheStore,
    changes: TheChanges,
    wait: Annotated[float, Query(ge=0, le=60)] = 0,
    since: float | None = None,
) -> RunView:
    """Waits up to `wait` seconds while the run works and its `updated_at` is still `since`.

    Without `since` it waits until the run ends or needs a person.
    """
    found = await store.read(summary, who, key)
    with changes.watch(REQUEST_CHANGED, found.request) as changed, suppress(TimeoutError):
        async with asyncio.timeout(wait):
            while not changes.closing:
                changed.clear()
                found = await store.read(summary, who, key)
                if found.state != "working" or since not in (None, found.updated_at):
                    break
                await changed.wait()
                await asyncio.sleep(_BETWEEN_LOOKS)
    return await store.read(_view, who, key)


@router.get("/runs/{key}/steps/{step}")
async def show_step(
    key: str, step: str, who: TheAdmin, store: TheStore, skip: Skip = 0
) -> StepView:
    """One step with each of its `parts` in full, 50 at a time."""
    return await store.read(lambda tx: views.whole_step(tx, _seen(tx, who, key), step, skip))


@router.post("/runs/{key}/cancel")
async def cancel(key: str, who: TheMember, store: TheStore, team: TheTeam, once: Once) -> RunView:
    """Stops a run or a project. One that has ended gives 409."""
    await once.run(lambda tx: engine.cancel(tx, _controlled(tx, team.crew, who, key)))
    return await store.read(_view, who, key)


@router.post("/runs/{key}/retry")
async def retry(
    key: str,
    who: TheMember,
    store: TheStore,
    team: TheTeam,
    attend: TheAttend,
    once: Once,
    body: Retry | None = None,
) -> RunView:
    """Goes on with what failed, was stopped or is paused, or does one step again."""
    crew, body = team.crew, body or Retry()
    cause = Cause("" if who.id == OPERATOR.id else who.name, body.reason)
    if body.step and not who.admin:  # as `/workflow retry` takes none
        raise ForbiddenError(ADMINS_ONLY)
    await once.run(
        lambda tx: engine.retry(tx, crew, _controlled(tx, crew, who, key), body.step, cause).key
    )
    return await _carry_on(who, store, attend, key)


@router.get("/projects")
async def list_projects(
    who: TheMember, store: TheStore, before: Before = 0, limit: Limit = 50
) -> Page[RunSummary]:
    """The project boards, each with its progress."""
    return await store.read(_page, who, runs.PROJECT, None, before, limit)


@router.get("/project-faults")
async def project_faults(who: TheAdmin, store: TheStore, team: TheTeam) -> list[FileFault]:
    """Each STATUS.yaml that is not taken up, and why."""
    found = await store.read(file_faults, team.crew.folder)
    return [FileFault(project=name, error=error) for name, error in found.items()]


@router.get("/projects/{name}")
async def show_project(name: str, who: TheMember, store: TheStore) -> RunView:
    """A board, by its name. Its stages are the steps of a run."""

    def read(tx: Tx) -> RunView:
        if not runs.is_seen(tx, runs.newest(tx, runs.PROJECT, name), who.sees):
            raise NotFoundError(Reason(f"There is no project `{name}`.", f"没有项目 `{name}`。"))
        return _view(tx, who, boards.key_of(tx, name))

    return await store.read(read)


def attend_run(attend: Attend, run: Run) -> None:
    """Without a server, a command carries on this run and no other."""
    attend(run.task.room, request=run.task.request, sending=True)


def _takes_payload(workflow: Workflow) -> bool:
    templates = [each for step in workflow.steps for _, each in step.templates()]
    is_used = any(path[0] == "trigger" for path in paths_in(templates))
    return is_used or bool(workflow.trigger.webhook)


async def _carry_on(who: Principal, store: Store, attend: Attend, key: str) -> RunView:
    attend_run(attend, run := await store.read(Run.read, key))
    return await store.read(_view, who, run.key)


def _seen(tx: Tx, who: Principal, key: str) -> Run:
    if not runs.is_seen(tx, key, who.sees):
        raise NotFoundError(Reason(f"There is no run `{key}`.", f"没有运行记录 `{key}`。"))
    return Run.read(tx, key)


def _controlled(tx: Tx, crew: Crew, who: Principal, key: str) -> str:
    require_control(crew, who, _seen(tx, who, key).task.origin)
    return key


def _view(tx: Tx, who: Principal, key: str) -> RunView:
    """A member gets its shape and progress. What was posted is in their chat."""
    whole = views.view(tx, _seen(tx, who, key))
    if who.admin:
        return whole
    shape = ("id", "kind", "agents", "status", "ending", "blocked_by", "verdict", "tasks")
    return withheld(
        whole,
        *("id", "kind", "name", "title", "request", "state", "started_by", "edges"),
        trigger=None,
        steps=[
            withheld(step, *shape, sent_back=step.sent_back and replace(step.sent_back, reasons=""))
            for step in whole.steps
        ],
        questions=[q for q in whole.questions if who.sees.shows(q.room, None, q.created_at)],
    )


def summary(tx: Tx, who: Principal, key: str) -> RunSummary:
    return views.summary(tx, _seen(tx, who, key))


def _page(
    tx: Tx, who: Principal, kind: str, name: str | None, before: int, limit: int
) -> Page[RunSummary]:
    rows = runs.page(tx, kind, name, before, limit + 1, who.sees)
    return Page[RunSummary].of(rows, limit, lambda row: views.summary(tx, Run(tx, row)))
