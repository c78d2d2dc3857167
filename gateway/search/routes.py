"""Read any chat that the caller may see."""

from typing import Annotated

from fastapi import APIRouter, Query

from crewgate.errors import NotFoundError
from crewgate.phrases import Reason
from gateway.chat.routes import Message
from gateway.web.api import Before, Limit, Page
from gateway.web.dependencies import TheMember, TheStore
from store import history
from store.sql import LAST_ID

router = APIRouter(prefix="/api/v1", tags=["chat"])

_NO_CHAT = Reason("There is no such chat that you may see.", "没有你可以查看的这个会话。")


@router.get("/messages")
async def read_messages(
    who: TheMember,
    store: TheStore,
    chat: Annotated[str, Query(description="A `room`, as a request or a hit names it.")],
    before: Before = 0,
    limit: Limit = 50,
) -> Page[Message]:
    """The messages of one chat or topic, on any platform."""
    rows = await store.read(history.messages_in, who.sees, chat, before or LAST_ID, limit + 1)
    if not rows and not await store.read(history.ids_after, who.sees, chat, 0, 1):
        raise NotFoundError(_NO_CHAT)
    return Page[Message].of(rows, limit, Message.of)
