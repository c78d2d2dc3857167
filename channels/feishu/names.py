"""People's names, which Feishu's events do not carry."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace

from channels.feishu.client import Client
from crewgate.errors import DeliveryError
from crewgate.message import Inbound, InboundEvent

_MAX_AT_ONCE = 10
PATIENCE = 1  # of the three seconds in which an event must be acknowledged
_PAUSE, _PAUSE_IF_REFUSED = 60, 3600


async def names_of(client: Client, open_ids: Sequence[str]) -> dict[str, str]:
    path, body = "/contact/v3/users/basic_batch", {"user_ids": open_ids}
    found = await client.call("POST", path, body, user_id_type="open_id")
    return {each.get("user_id"): each.get("name") or "" for each in found.get("users") or ()}


class NameCache:
    """Looks up each group member's name once. If that fails, the message is accepted without it."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: dict[str, str] = {}
        self._not_before = 0.0
        self._lock = asyncio.Lock()

    async def add_names(self, inbound: Sequence[InboundEvent]) -> list[InboundEvent]:
        if self._unknown(inbound):
            await self._look_up(inbound)
        return [
            replace(each, sender=replace(each.sender, name=name))
            if isinstance(each, Inbound) and (name := self._known.get(_open_id(each)))
            else each
            for each in inbound
        ]

    def _unknown(self, inbound: Sequence[InboundEvent]) -> list[str]:
        if time.monotonic() < self._not_before:
            return []
        messages = (m for m in inbound if isinstance(m, Inbound) and not m.sender.is_bot)
        writers = (_open_id(each) for each in messages if each.address.kind == "group")
        return [each for each in dict.fromkeys(writers) if each not in self._known]

    async def _look_up(self, inbound: Sequence[InboundEvent]) -> None:
        try:
            async with asyncio.timeout(PATIENCE), self._lock:
                if open_ids := self._unknown(inbound)[:_MAX_AT_ONCE]:
                    found = await names_of(self._client, open_ids)
                    self._known |= dict.fromkeys(open_ids, "") | found
        except (DeliveryError, TimeoutError) as error:
            refused = isinstance(error, DeliveryError) and error.outcome == "rejected"
            self._not_before = time.monotonic() + (_PAUSE_IF_REFUSED if refused else _PAUSE)


def _open_id(message: Inbound) -> str:
    return message.sender.ids[:2][-1]
