"""Ready-made previews: a typing indicator, then a message that is edited as the reply grows."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from channels.protocol import Editor, Speaker
from crewgate.errors import DeliveryError
from crewgate.message import Outbound

PLACEHOLDER = "…"  # a preview's text until its message's id is stored


@dataclass
class Typing:
    """Shows a typing indicator by calling `sign` every `lasts` seconds. Previews no text."""

    sign: Callable[[], Awaitable[object]]
    lasts: float
    pace: float = 0.0
    most_updates: int = 0
    unsign: Callable[[], Awaitable[object]] | None = None  # removes an indicator that does not fade
    _refresher: asyncio.Task[None] | None = None

    @property
    def sign_stays(self) -> bool:
        return self.unsign is not None

    async def seen(self) -> str:
        with suppress(DeliveryError):
            await self.sign()
            self._refresher = asyncio.create_task(self._keep_refreshing())
        return ""

    async def prepare(self) -> str:
        return ""

    async def show(self, text: str) -> None:
        pass

    async def close(self, sign: str) -> None:
        if self._refresher:
            self._refresher.cancel()
        if self.unsign:
            await self.unsign()

    async def _keep_refreshing(self) -> None:
        with suppress(DeliveryError):
            while True:
                await asyncio.sleep(self.lasts)
                await self.sign()


class _SpeakerAndEditor(Speaker, Editor, Protocol):
    pass


@dataclass(kw_only=True)
class EditedMessage(Typing):
    writer: _SpeakerAndEditor
    post: Outbound
    message_id: str

    def parts(self, text: str) -> Sequence[Any]:
        """The newest part of the text, if there is any."""
        preview = replace(self.post, text=text, mentions=(), buttons=(), files=())
        return self.writer.render(preview)[-1:]

    async def prepare(self) -> str:
        if not self.message_id:
            [part] = self.parts(PLACEHOLDER)
            self.message_id = await self.writer.send(self.post.address, part, "")
        return self.message_id

    async def show(self, text: str) -> None:
        for part in self.parts(text):
            await self.writer.edit(self.post.address, self.message_id, part)
