"""The search, and the whole chat around a hit."""

import re

from fastapi import APIRouter, Request, Response

from crewgate.errors import InputError
from crewgate.terms import needles_of
from gateway.attachments.routes import PICTURES
from gateway.requests import routes as requests
from gateway.requests.search import Filters
from gateway.search.routes import read_messages
from gateway.web.api import Before, Page
from gateway.web.dependencies import TheMember, TheStore, TheTeam
from gateway.web.rendering import page
from store import history

router = APIRouter()

_ON_A_PAGE = 50
_AFTER_A_HIT = 25
_MAX_CHATS = 30


def _marked(text: str, words: str) -> list[str]:
    """Every second piece is one of the words."""
    needles = sorted(map(re.escape, needles_of(words)), key=len, reverse=True)
    return re.split(f"({'|'.join(needles)})", text, flags=re.IGNORECASE) if needles else [text]


@router.get("/search")
async def search_page(
    request: Request,
    who: TheMember,
    store: TheStore,
    team: TheTeam,
    filters: Filters,
    agent: str = "",
    before: Before = 0,
) -> Response:
    found, fault = Page[requests.Found](items=[], next=None), None
    try:
        found = await requests.find_requests(who, store, filters.search(team, agent), before, 30)
    except InputError as error:
        fault = error.reason
    if who.admin:
        chats = await store.read(history.latest_chats)
    else:
        chats = sorted(who.sees.chats | who.sees.rooms)
    return await page(
        request,
        "search/search",
        found=found,
        fault=fault,
        filters=filters,
        agent=agent,
        chats=chats[:_MAX_CHATS],
        marked=_marked,
    )


@router.get("/messages")
async def messages_page(
    request: Request,
    who: TheMember,
    store: TheStore,
    chat: str,
    before: Before = 0,
    at: Before = 0,  # the message to show, with those around it
) -> Response:
    if at:
        later = await store.read(history.ids_after, who.sees, chat, at, _AFTER_A_HIT)
        before = later[-1] + 1 if len(later) == _AFTER_A_HIT else 0
    found = await read_messages(who, store, chat, before, _ON_A_PAGE)
    newer: list[int] = []
    if before:
        newer = await store.read(history.ids_after, who.sees, chat, before - 1, _ON_A_PAGE)
    return await page(
        request,
        "search/messages",
        chat=chat,
        at=at,
        messages=found.items[::-1],
        older=found.next,
        newer=newer[-1] + 1 if newer else None,
        pictures=tuple(PICTURES),
    )
