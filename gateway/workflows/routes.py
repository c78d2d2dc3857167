"""Workflows, their runs, and project boards."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, JsonValue

from gateway.web.api import Before, Body, Limit, Page
from gateway.web.dependencies import Attend, TheAttend, TheChanges, TheStore, TheTeam
from gateway.web.idempotency import Once
from orchestration.cron import next_tick
from orchestration.workflows import boards, engine, triggers, views
from orchestration.workflows.library import read_library
from orchestration.workflows.state import Cause, Run, RunInput
from orchestration.workflows.views import RunSummary, RunView
from store import runs
from store.engine import Store
from store.signals import REQUEST_CHANGED
from store.sql import Tx

router = APIRouter(prefix="/api/v1", tags=["workflows"])

_BETWEEN_LOOKS = 0.05  # so that following a quick run does not slow it


class WorkflowInfo(BaseModel):
    name: str
    title: str
    description: str = ""
    trigger: str = ""
    steps: int = 0
    next_run: float | None = None
    error: str | None = Field(default=None, description="The fault for which it is out, if any.")


class Start(Body):
    input: str = Field("", max_length=1_000_000)
    trigger: JsonValue = Field(None, description="Stands in for a webhook's payload.")


class Retry(Body):
    step: str | None = Field(None, description="Default: whatever failed or is paused.")
    reason: str = Field("", description="Why. The agents that work again are told.")


@router.get("/workflows")
async def definitions(team: TheTeam) -> list[WorkflowInfo]:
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
            next_run=next_tick(trigger.cron, crew.config.timezone, now) if trigger.cron else None,
        )
        for name, graph in found.graphs.items()
    ]
    return [*sound, *out]


@router.post("/workflows/{name}/runs")
async def start(
    name: str,
    store: TheStore,
    team: TheTeam,
    attend: TheAttend,
    once: Once,
    body: Start | None = None,
) -> RunView:
    body = body or Start()
    given = RunInput(body.input, body.trigger, started_by="operator")
    key = await once.run(lambda tx: triggers.start_workflow(tx, team.crew, name, given).key)
    return await _carry_on(store, attend, key)


@router.get("/runs")
async def list_runs(
    store: TheStore, workflow: str | None = None, before: Before = 0, limit: Limit = 50
) -> Page[RunSummary]:
    return await store.read(_page, runs.WORKFLOW, workflow, before, limit)


@router.get("/runs/{key}")
async def show_run(
    key: str,
    store: TheStore,
    changes: TheChanges,
    wait: Annotated[float, Query(ge=0, le=60)] = 0,
    since: float | None = None,
) -> RunView:
    """Waits up to `wait` seconds while the run works and its `updated_at` is still `since`.

    Without `since` it waits until the run ends or needs a person.
    """
    found = await store.read(_summary, key)
    with changes.watch(REQUEST_CHANGED, found.request) as changed, suppress(TimeoutError):
        async with asyncio.timeout(wait):
            while not changes.closing:
                changed.clear()
                found = await store.read(_summary, key)
                if found.state != "working" or since not in (None, found.updated_at):
                    break
                await changed.wait()
                await asyncio.sleep(_BETWEEN_LOOKS)
    return await store.read(_view, key)


@router.post("/runs/{key}/cancel")
async def cancel(key: str, store: TheStore, once: Once) -> RunView:
    await once.run(engine.cancel, key)
    return await store.read(_view, key)


@router.post("/runs/{key}/retry")
async def retry(
    key: str,
    store: TheStore,
    team: TheTeam,
    attend: TheAttend,
    once: Once,
    body: Retry | None = None,
) -> RunView:
    step, cause = (body.step, Cause(reason=body.reason)) if body else (None, None)
    await once.run(lambda tx: engine.retry(tx, team.crew, key, step, cause).key)
    return await _carry_on(store, attend, key)


@router.get("/projects")
async def list_projects(store: TheStore, before: Before = 0, limit: Limit = 50) -> Page[RunSummary]:
    return await store.read(_page, runs.PROJECT, None, before, limit)


@router.get("/projects/{name}")
async def show_project(name: str, store: TheStore) -> RunView:
    return await store.read(lambda tx: _view(tx, boards.key_of(tx, name)))


def attend_run(attend: Attend, run: Run) -> None:
    """Without a server, a command carries on this run and no other."""
    attend(run.task.room, request=run.task.request, sending=True)


async def _carry_on(store: Store, attend: Attend, key: str) -> RunView:
    attend_run(attend, run := await store.read(Run.read, key))
    return await store.read(_view, run.key)


def _view(tx: Tx, key: str) -> RunView:
    return views.view(tx, Run.read(tx, key))


def _summary(tx: Tx, key: str) -> RunSummary:
    return views.summary(tx, Run.read(tx, key))


def _page(tx: Tx, kind: str, name: str | None, before: int, limit: int) -> Page[RunSummary]:
    rows = runs.page(tx, kind, name, before, limit + 1)
    return Page[RunSummary].of(rows, limit, lambda row: views.summary(tx, Run(tx, row)))
