"""The list of requests, and one request's trace."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from crewgate.errors import ForbiddenError
from gateway.core.principals import Admin
from gateway.requests import routes as requests
from gateway.requests.search import SearchFilters
from gateway.web.api import Before, Skip
from gateway.web.dependencies import ADMINS_ONLY, TheMember, TheStore, TheTeam
from gateway.web.rendering import page

router = APIRouter()

_MAX_TASKS = 100  # on one page of a trace


@router.get("/requests")
async def requests_page(
    request: Request,
    who: TheMember,
    store: TheStore,
    team: TheTeam,
    show: Literal["", "open", "failed", "messages", "ignored"] = "",
    agent: str = "",
    before: Before = 0,
) -> Response:
    if show == "messages" or show == "ignored":
        if not isinstance(who, Admin):
            raise ForbiddenError(ADMINS_ONLY)
        decisions = await requests.list_decisions(who, store, show == "ignored", before)
        return await page(request, "requests/requests", show=show, agent="", found=decisions)
    found = await requests.list_requests(
        who, store, team, SearchFilters(), show or None, agent, before
    )
    return await page(request, "requests/requests", show=show, agent=agent, found=found)


@router.get("/requests/{key}")
async def request_page(
    key: str, request: Request, who: TheMember, store: TheStore, team: TheTeam, skip: Skip = 0
) -> Response:
    trace = await requests.read_trace(key, who, store, team)
    roots = [task for task in trace.tasks if task.parent is None]
    return await page(
        request,
        "requests/request",
        trace=trace,
        shown=trace.tasks[skip : skip + _MAX_TASKS],
        more=skip + _MAX_TASKS if len(trace.tasks) > skip + _MAX_TASKS else None,
        can_retry=who.admin
        and not trace.retried_as
        and trace.state in ("failed", "stopped")
        and any(root.agent for root in roots),
    )
