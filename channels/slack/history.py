"""Reads missed messages from Slack's conversations and threads."""

from collections.abc import AsyncIterator, Callable
from decimal import Decimal
from functools import partial
from typing import Any

import structlog

from channels.backlog import retry_rate_limited
from channels.incoming import Json, skipping_unreadable
from channels.slack.client import Client
from channels.slack.parse import SlackParser
from crewgate.errors import DeliveryError
from crewgate.message import Departure, Inbound

log = structlog.get_logger()

_PAGE = 500
_LOOK_BACK = 1000  # history lists no replies, so this many older messages are checked for new ones
_KINDS = "public_channel,private_channel,mpim,im"


class SlackHistory:
    def __init__(self, client: Client, reader: SlackParser, team: str) -> None:
        self._client, self._reader, self._team = client, reader, team

    def id_at(self, seconds: float) -> str:
        return f"{seconds:.6f}"

    def chat_of(self, message: Inbound) -> str:
        return message.address.chat

    async def chats(self, after: str) -> list[str]:
        ours = self._client.web.users_conversations
        pages = self._paged(ours, "channels", types=_KINDS, exclude_archived=True)
        return [chat["id"] async for chat in pages]

    async def messages(self, chat: str, after: str) -> list[Inbound | Departure]:
        inbound = []
        for event in await self._events(chat, after):
            with skipping_unreadable("slack", self._reader.account):
                inbound.append(await self._reader.event(event | {"channel": chat}, self._team))
        return [each for each in inbound if isinstance(each, Inbound | Departure)]

    async def _events(self, chat: str, after: str) -> list[Json]:
        def is_new(ts: str) -> bool:
            return Decimal(ts) > Decimal(after)

        found, older = [], 0
        async for message in self._paged(self._client.web.conversations_history, channel=chat):
            found.append(message)
            if is_new(message.get("latest_reply", after)):
                found += await self._replies(chat, message["ts"], after)
            older += not is_new(message["ts"])
            if older == _LOOK_BACK:
                break
        return [each for each in found if is_new(each["ts"])]

    async def _replies(self, chat: str, thread: str, after: str) -> list[Json]:
        method = self._client.web.conversations_replies
        try:
            return [r async for r in self._paged(method, channel=chat, ts=thread, oldest=after)]
        except DeliveryError as error:  # a thread that is closed to us must not hide the rest
            if error.outcome != "rejected":
                raise
            log.warning("cannot catch up with a thread", chat=chat, reason=str(error))
            return []

    async def _paged(
        self, method: Callable[..., Any], key: str = "messages", **query: object
    ) -> AsyncIterator[Json]:
        async def page_at(cursor: str | None) -> Any:
            return await self._client.answer(method(**query, limit=_PAGE, cursor=cursor))

        cursor = None
        while True:
            page = await retry_rate_limited(partial(page_at, cursor))
            for each in page.get(key, ()):
                yield each
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return
