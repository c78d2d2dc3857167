"""The chat, requests, the team and the channels."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from agents.models.providers import SCRIPT
from channels import channel_names
from crewgate.message import LOCAL, ChatKind
from gateway.access import routes as pairing
from gateway.attachments.routes import PICTURES
from gateway.chat import routes as chat
from gateway.core.chat_commands import all_commands
from gateway.observability import model_calls
from gateway.platforms import routes as channels
from gateway.reload import Reload
from gateway.requests import routes as requests
from gateway.teammates import routes as agents
from gateway.web.api import Before, RowId, TheGateway
from gateway.web.diagrams import team_diagram
from gateway.web.rendering import page
from store import history, platform_calls, tasks

router = APIRouter()

_MOST_TASKS = 100  # on one page of a trace
_MOST_AGENTS = 48
_MOST_OPEN = 50  # of a chat's tasks, in search of those at work
Skip = Annotated[int, Query(ge=0)]


@router.get("/")
async def chat_page(
    request: Request,
    gateway: TheGateway,
    agent: str = "",
    name: Annotated[str, Query(alias="chat", max_length=200)] = "",
    before: Before = 0,
) -> Response:
    config = gateway.team.config
    agent = chat.find_agent(gateway, agent) if agent else ""
    room = chat.local_address(agent, name).room
    open_tasks, _ = await gateway.store.read(tasks.some_open_in, room, _MOST_OPEN)
    at_work = [task for task in open_tasks if task.state in tasks.ACTIVE and task.agent][:8]
    found = await chat.read_chat(gateway, agent, name, before)
    latest = {message.slot or message.id: message for message in reversed(found.items)}
    models = {model for each in config.agents for model in each.models[:1]}
    return await page(
        request,
        "chat",
        agent=agent,
        chat=name,
        room=room,
        messages=list(latest.values()),
        older=found.next,
        at_work=sorted(at_work, key=lambda task: task.id),
        rehearsing=all(model.startswith(f"{SCRIPT}/") for model in models),
        missing_keys=sorted(
            {gateway.team.crew.models.endpoint(model).missing_variable or "" for model in models}
            - {""}
        ),
        folder=gateway.folder.path,
        commands=all_commands().values(),
        pictures=tuple(PICTURES),
    )


@router.get("/requests")
async def requests_page(
    request: Request,
    gateway: TheGateway,
    show: Literal["", "open", "failed", "messages", "ignored"] = "",
    agent: str = "",
    before: Before = 0,
) -> Response:
    if show == "messages" or show == "ignored":
        decisions = await requests.list_decisions(gateway, show == "ignored", before)
        return await page(request, "requests", show=show, agent="", found=decisions)
    found = await requests.list_requests(gateway, show or None, agent, before)
    unsent = await gateway.store.read(history.requests_with_unsent_posts)
    return await page(request, "requests", show=show, agent=agent, found=found, unsent=unsent)


@router.get("/requests/{key}")
async def request_page(key: str, request: Request, gateway: TheGateway, skip: Skip = 0) -> Response:
    trace = await requests.read_trace(key, gateway)
    roots = [task for task in trace.tasks if task.parent is None]
    return await page(
        request,
        "request",
        trace=trace,
        shown=trace.tasks[skip : skip + _MOST_TASKS],
        more=skip + _MOST_TASKS if len(trace.tasks) > skip + _MOST_TASKS else None,
        can_retry=trace.state in ("failed", "stopped") and any(root.agent for root in roots),
    )


@router.get("/calls/{call}")
async def call_page(call: RowId, request: Request, gateway: TheGateway) -> Response:
    return await page(request, "call", call=await model_calls.read_call(call, gateway))


@router.get("/team")
async def team_page(
    request: Request,
    gateway: TheGateway,
    text: str | None = None,
    channel: str = LOCAL,
    account: str = "",
    kind: ChatKind = "group",
    peer: str = "",
    sender: str = "",
    skip: Skip = 0,
) -> Response:
    config = gateway.team.config
    probe = channels.RouteProbe(
        channel=channel, account=account, kind=kind, peer=peer, sender=sender, text=text or ""
    )
    everyone = await agents.statuses(gateway)
    return await page(
        request,
        "team",
        statuses=everyone[skip : skip + _MOST_AGENTS],
        more=skip + _MOST_AGENTS if len(everyone) > skip + _MOST_AGENTS else None,
        picture=team_diagram(config.teammates, config.default_agent.id),
        probe=probe,
        channels=list(dict.fromkeys([LOCAL, *config.channels, *channel_names()])),
        explanation=None if text is None else await channels.route(probe, gateway),
    )


@router.get("/team/{name}")
async def agent_page(name: str, request: Request, gateway: TheGateway) -> Response:
    agent = await agents.describe(name, gateway)
    status = next(each for each in await agents.statuses(gateway) if each.id == agent.id)
    recent = await requests.list_requests(gateway, agent=agent.id, limit=5)
    return await page(request, "agent", agent=agent, duty=status, recent=recent.items)


@router.get("/channels")
async def channels_page(request: Request, gateway: TheGateway, before: Before = 0) -> Response:
    return await page(
        request,
        "channels",
        reload_error=gateway.feature(Reload).error,
        metered=await gateway.store.read(platform_calls.this_month),
        accounts=await channels.account_health(gateway),
        admissions=await pairing.admissions(gateway),
        undelivered=await channels.list_undelivered(gateway, before),
    )
