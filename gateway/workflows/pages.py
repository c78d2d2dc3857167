"""Projects as boards, and workflow runs as graphs."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from crewgate.errors import NotFoundError
from gateway.core.principals import Admin
from gateway.web.api import Before
from gateway.web.dependencies import TheChanges, TheMember, TheStore, TheTeam
from gateway.web.rendering import page
from gateway.workflows import routes as workflows
from gateway.workflows.diagram import workflow_diagram
from store import history, runs

router = APIRouter()

_MAX_PICTURED = 80  # steps; a larger run is only listed
_ON_A_PAGE = 24


@router.get("/projects")
async def projects_page(
    request: Request, who: TheMember, store: TheStore, before: Before = 0
) -> Response:
    found = await workflows.list_projects(who, store, before, _ON_A_PAGE)
    return await page(request, "workflows/projects", found=found)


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
    key: str, request: Request, who: TheMember, store: TheStore, changes: TheChanges
) -> Response:
    run = await workflows.show_run(key, who, store, changes)
    edges = [(edge.source, edge.target, edge.label, edge.loop) for edge in run.edges]
    pictured = run.kind == runs.WORKFLOW and len(run.steps) <= _MAX_PICTURED
    picture = workflow_diagram([step.id for step in run.steps], edges) if pictured else None
    return await page(request, "workflows/run", run=run, picture=picture)


@router.get("/projects/{name}")
async def project_page(name: str, request: Request, who: TheMember, store: TheStore) -> Response:
    return await page(
        request, "workflows/run", run=await workflows.show_project(name, who, store), picture=None
    )


@router.get("/run-of")
async def run_of_task(task: Before, who: TheMember, store: TheStore) -> Response:
    key = await store.read(history.run_of, task)
    is_seen = await store.read(runs.is_seen, key, who.sees)
    if not (key and is_seen):
        raise NotFoundError("That run has been retried since; find it under Runs or Projects.")
    return RedirectResponse(f"/runs/{key}", 303)
