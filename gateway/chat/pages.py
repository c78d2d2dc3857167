"""The console's chat."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from agents.models.providers import SCRIPT
from gateway.attachments.routes import PICTURES
from gateway.attachments.uploads import LARGEST
from gateway.chat import routes as chat
from gateway.core.principals import Admin
from gateway.streaming.routes import ThePreviews
from gateway.web.api import Before
from gateway.web.dependencies import TheIntake, TheMember, TheStore, TheTeam
from gateway.web.holds import Hold, holds
from gateway.web.rendering import page, render
from store import history, tasks
from store.sql import Tx
from store.visibility import Visible

router = APIRouter()

_MAX_OPEN = 50  # of a chat's tasks, in search of those at work


def _at_work(tx: Tx, room: str, sees: Visible) -> tuple[list[tasks.Task], dict[str, list[Hold]]]:
    """The room's tasks that are under way, and by request, any trouble that holds them up."""
    open_tasks, _ = tasks.some_open_in(tx, room, _MAX_OPEN)
    at_work = [task for task in open_tasks if task.state in tasks.ACTIVE and task.agent][:8]
    troubles = {}
    for request in {task.request for task in at_work if task.state == "ready"}:
        held, _ = holds(tx, history.outline(tx, request), sees)
        troubles[request] = [hold for hold in held if hold.reason]
    return sorted(at_work, key=lambda task: task.id), troubles


@router.get("/")
async def chat_page(
    request: Request,
    who: TheMember,
    store: TheStore,
    team: TheTeam,
    intake: TheIntake,
    previews: ThePreviews,
    agent: str = "",
    name: Annotated[str, Query(alias="chat", max_length=200)] = "",
    before: Before = 0,
) -> Response:
    if not isinstance(who, Admin):  # whoever writes in these chats does so as an admin
        return RedirectResponse("/search", 303)
    config = team.config
    agent = chat.find_agent(team, agent) if agent else ""
    room = chat.local_address(agent, name).room
    found = await chat.read_chat(who, store, team, agent, name, before)
    at_work, troubles = await store.read(_at_work, room, who.sees)
    latest = {message.slot or message.id: message for message in reversed(found.items)}
    models = {model for each in config.agents for model in each.models[:1]}
    return await page(
        request,
        "chat/chat",
        agent=agent,
        chat=name,
        room=room,
        messages=list(latest.values()),
        older=found.next,
        at_work=at_work,
        troubles=troubles,
        drafts={draft.task: draft for draft in previews.in_room(room)},
        rehearsing=all(model.startswith(f"{SCRIPT}/") for model in models),
        missing_keys=sorted(
            {team.crew.models.endpoint(model).missing_variable or "" for model in models} - {""}
        ),
        commands=intake.commands.values(),
        largest_upload=LARGEST,
        max_files=chat.MAX_FILES,
        pictures=tuple(PICTURES),
    )


@router.get("/drafts")
async def drafts_part(request: Request, previews: ThePreviews, room: str) -> Response:
    """Only the replies in the making, which change far more often than the rest of the chat."""
    return await asyncio.to_thread(render, request, "chat/drafts", drafts=previews.in_room(room))
