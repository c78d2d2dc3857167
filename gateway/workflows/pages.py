"""What waits for a person, projects as boards, and workflow runs as graphs."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from crewgate.errors import NotFoundError
from gateway.access import routes as pairing
from gateway.approvals import routes as questions
from gateway.requests import routes as requests
from gateway.web.api import Before, TheGateway
from gateway.web.diagrams import workflow_diagram
from gateway.web.rendering import page
from gateway.workflows import routes as workflows
from store import history, runs

router = APIRouter()

_MOST_PICTURED = 80  # steps; a larger run is only listed
_ON_A_PAGE = 24


@router.get("/waiting")
async def waiting_page(request: Request, gateway: TheGateway, after: Before = 0) -> Response:
    return await page(
        request,
        "waiting",
        questions=await questions.waiting(gateway, after, _ON_A_PAGE),
        paused=await requests.list_paused(gateway),
        admissions=await pairing.admissions(gateway),
    )


@router.get("/projects")
async def projects_page(request: Request, gateway: TheGateway, before: Before = 0) -> Response:
    found = await workflows.list_projects(gateway, before, _ON_A_PAGE)
    return await page(request, "projects", found=found)


@router.get("/runs")
async def runs_page(
    request: Request, gateway: TheGateway, workflow: str = "", before: Before = 0
) -> Response:
    return await page(
        request,
        "runs",
        workflows=await workflows.definitions(gateway),
        workflow=workflow,
        found=await workflows.list_runs(gateway, workflow or None, before, _ON_A_PAGE),
    )


@router.get("/runs/{key}")
async def run_page(key: str, request: Request, gateway: TheGateway) -> Response:
    run = await workflows.show_run(key, gateway)
    edges = [(edge.source, edge.target, edge.label, edge.loop) for edge in run.edges]
    pictured = run.kind == runs.WORKFLOW and len(run.steps) <= _MOST_PICTURED
    picture = workflow_diagram([step.id for step in run.steps], edges) if pictured else None
    return await page(request, "run", run=run, picture=picture)


@router.get("/projects/{name}")
async def project_page(name: str, request: Request, gateway: TheGateway) -> Response:
    return await page(request, "run", run=await workflows.show_project(name, gateway), picture=None)


@router.get("/run-of")
async def run_of_task(task: Before, gateway: TheGateway) -> Response:
    if (key := await gateway.store.read(history.run_of, task)) is None:
        raise NotFoundError("That run has been retried since; find it under Runs or Projects.")
    return RedirectResponse(f"/runs/{key}", 303)
