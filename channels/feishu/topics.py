"""Which groups are made of topics, and their titles. Their events do not always say so."""

import asyncio
import json
import time
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from urllib.parse import quote

import structlog

from channels.feishu.client import Client
from channels.feishu.errors import NO_SCOPE, FeishuError
from channels.protocol import Port
from crewgate.errors import CrewgateError, DeliveryError

log = structlog.get_logger()

PATIENCE = 1.0  # of the three seconds in which an event must be acknowledged
# An owner can switch a group's mode. Look-ups use quota, so ask sooner only if events suggest it.
SECONDS_IN_DOUBT, SECONDS_OTHERWISE = 600.0, 86400.0
_SECONDS_AFTER_FAILURE = 60.0
_EVERY_CHAT = ""


@dataclass(frozen=True, slots=True)
class _GroupMode:
    has_topics: bool
    asked_at: float
    title: str = ""


class TopicGroups:
    """Only a group's first message waits for the look-up, which is stored and later renewed."""

    def __init__(self, client: Client, port: Port) -> None:
        self._client, self._port = client, port
        self._modes: dict[str, _GroupMode] = {}
        self._paused_until: dict[str, float] = {}
        self._look_ups: dict[str, asyncio.Task[None]] = {}

    def __contains__(self, chat: str) -> bool:
        return chat in self._modes and self._modes[chat].has_topics

    def title_of(self, chat: str) -> str:
        return self._modes[chat].title if chat in self._modes else ""

    def refresh_if_due(self, chat: str, *, opens_topic: bool = False) -> None:
        """Start a look-up, if one is due. `opens_topic`: the event looks like a topic group's."""
        paused_until = max(self._paused_until.get(each, 0) for each in (chat, _EVERY_CHAT))
        if chat in self._look_ups or time.monotonic() < paused_until:
            return
        if mode := self._modes.get(chat):
            life = SECONDS_IN_DOUBT if mode.has_topics != opens_topic else SECONDS_OTHERWISE
            if self._port.now() - mode.asked_at < life:
                return
        self._look_ups[chat] = task = asyncio.create_task(self._look_up(chat))
        task.add_done_callback(lambda _: self._look_ups.pop(chat))

    async def wait_for(self, chats: Iterable[str], since: float) -> None:
        """Waits briefly for the look-ups of new chats. A slower one continues, for later messages."""
        unknown = {chat for chat in chats if chat in self._look_ups and chat not in self._modes}
        if unknown:
            left = max(since + PATIENCE - time.monotonic(), 0)
            await asyncio.wait([self._look_ups[chat] for chat in unknown], timeout=left)
            for chat in unknown:
                self._modes.setdefault(chat, _GroupMode(False, 0))

    async def close(self) -> None:
        for task in self._look_ups.values():
            task.cancel()
        await asyncio.gather(*self._look_ups.values(), return_exceptions=True)

    async def _look_up(self, chat: str) -> None:
        name = f"topics:{chat}"
        try:
            if chat not in self._modes and (stored := await self._port.recall(name)):
                self._modes[chat] = _GroupMode(*json.loads(stored))
                return
            group = await self._client.call("GET", f"/im/v1/chats/{quote(chat, safe='')}")
            made_as, set_to = group.get("chat_mode"), group.get("group_message_type")
            has_topics = made_as == "topic" or set_to == "thread"
            title = str(group.get("name") or "")
            self._modes[chat] = mode = _GroupMode(has_topics, self._port.now(), title)
            await self._port.remember(name, json.dumps(astuple(mode)))
        except CrewgateError as error:
            refused = isinstance(error, DeliveryError) and error.outcome == "rejected"
            pause = SECONDS_OTHERWISE if refused else _SECONDS_AFTER_FAILURE
            lacks_scope = isinstance(error, FeishuError) and error.code == NO_SCOPE
            self._paused_until[_EVERY_CHAT if lacks_scope else chat] = time.monotonic() + pause
            log.warning("could not learn whether a group has topics", chat=chat, reason=str(error))
