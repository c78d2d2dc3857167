"""The page of the team, and of each agent."""

from fastapi import APIRouter, Request, Response

from channels import channel_names
from crewgate.message import LOCAL, ChatKind
from gateway.requests import routes as requests
from gateway.requests.search import SearchFilters
from gateway.routing_checks.routes import RouteProbe, route
from gateway.teammates import routes as agents
from gateway.teammates.diagram import team_diagram
from gateway.web.api import Skip
from gateway.web.dependencies import TheAdmin, TheIntake, TheStore, TheTeam
from gateway.web.rendering import page

router = APIRouter()

_MAX_AGENTS = 48


@router.get("/team")
async def team_page(
    request: Request,
    store: TheStore,
    team: TheTeam,
    intake: TheIntake,
    text: str | None = None,
    channel: str = LOCAL,
    account: str = "",
    kind: ChatKind = "group",
    peer: str = "",
    sender: str = "",
    mentions_bot: bool = False,
    skip: Skip = 0,
) -> Response:
    config = team.config
    probe = RouteProbe(
        channel=channel,
        account=account,
        kind=kind,
        peer=peer,
        sender=sender,
        text=text or "",
        mentions_bot=mentions_bot,
    )
    everyone = await agents.statuses(store, team)
    return await page(
        request,
        "teammates/team",
        statuses=everyone[skip : skip + _MAX_AGENTS],
        more=skip + _MAX_AGENTS if len(everyone) > skip + _MAX_AGENTS else None,
        picture=team_diagram(config.teammates, config.default_agent.id),
        probe=probe,
        channels=list(dict.fromkeys([LOCAL, *config.channels, *channel_names()])),
        explanation=None if text is None else await route(probe, store, team, intake),
    )


@router.get("/team/{name}")
async def agent_page(
    name: str, request: Request, who: TheAdmin, store: TheStore, team: TheTeam
) -> Response:
    agent = await agents.describe(name, store, team)
    status = next(each for each in await agents.statuses(store, team) if each.id == agent.id)
    recent = await requests.list_requests(
        who, store, team, SearchFilters(), agent=agent.id, limit=5
    )
    return await page(request, "teammates/agent", agent=agent, duty=status, recent=recent.items)
