"""Projects as boards, and workflow runs as graphs."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from crewgate.errors import NotFoundError
from crewgate.phrases import Reason
from gateway.core.principals import Admin, Principal
from gateway.team.loading import Team
from gateway.web.api import Before
from gateway.web.dependencies import TheAdmin, TheChanges, TheMember, TheStore, TheTeam
from gateway.web.holds import holds
from gateway.web.rendering import page
from gateway.workflows import routes as workflows
from orchestration.workflows.views import RunView
from store import history, runs
from store.engine import Store

router = APIRouter()

_ON_A_PAGE = 24


@router.get("/projects")
async def projects_page(
    request: Request, who: TheMember, store: TheStore, team: TheTeam, before: Before = 0
) -> Response:
    found = await workflows.list_projects(who, store, before, _ON_A_PAGE)
    faults = await _file_faults(who, store, team)
    return await page(request, "workflows/projects", found=found, file_faults=faults)


@router.get("/runs")
async def runs_page(
    request: Request,
    who: TheMember,
    store: TheStore,
    team: TheTeam,
    workflow: str = "",
    before: Before = 0,
) -> Response:
    return await page(
        request,
        "workflows/runs",
        workflows=await workflows.definitions(who, team) if isinstance(who, Admin) else [],
        workflow=workflow,
        found=await workflows.list_runs(who, store, workflow or None, before, _ON_A_PAGE),
    )


@router.get("/runs/{key}")
async def run_page(
    key: str, request: Request, who: TheMember, store: TheStore, team: TheTeam, changes: TheChanges
) -> Response:
    run = await workflows.show_run(key, who, store, changes)
    return await _run_page(request, who, store, team, run)


@router.get("/projects/{name}")
async def project_page(
    name: str, request: Request, who: TheMember, store: TheStore, team: TheTeam
) -> Response:
    return await _run_page(
        request, who, store, team, await workflows.show_project(name, who, store)
    )


@router.get("/runs/{key}/steps/{step}")
async def step_page(
    key: str,
    step: str,
    request: Request,
    who: TheAdmin,
    store: TheStore,
    skip: workflows.Skip = 0,
) -> Response:
    whole = await workflows.show_step(key, step, who, store, skip)
    run = await store.read(workflows.summary, who, key)
    return await page(request, "workflows/step", run=run, step=whole, skip=skip)


async def _run_page(
    request: Request, who: Principal, store: Store, team: Team, run: RunView
) -> Response:
    faults = await _file_faults(who, store, team) if run.kind == runs.PROJECT else []
    own = [each for each in faults if each.project == run.name]
    held, _ = await store.read(lambda tx: holds(tx, history.outline(tx, run.request), who.sees))
    return await page(request, "workflows/run", run=run, file_faults=own, holds=held)


async def _file_faults(who: Principal, store: Store, team: Team) -> list[workflows.FileFault]:
    return await workflows.project_faults(who, store, team) if isinstance(who, Admin) else []


@router.get("/run-of")
async def run_of_task(task: Before, who: TheMember, store: TheStore) -> Response:
    key = await store.read(history.run_of, task)
    is_seen = await store.read(runs.is_seen, key, who.sees)
    if not (key and is_seen):
        raise NotFoundError(
            Reason(
                "That run has been retried since; find it under Runs or Projects.",
                "这次运行后来已重试，请在“工作流”或“项目”中查找。",
            )
        )
    return RedirectResponse(f"/runs/{key}", 303)
