"""A reply in the making: a reaction on the question, then a CardKit card that streams."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from channels.feishu.client import as_json, message_path
from channels.feishu.errors import NO_SCOPE, FeishuError
from channels.feishu.events import message_of
from channels.feishu.render import TEXT_ELEMENT, card_of, first_markdown
from channels.feishu.sending import Sending
from channels.previews import PLACEHOLDER
from crewgate.errors import DeliveryError
from crewgate.message import Address, Outbound

_STREAMED = 1000  # sequence numbers below this are for the draft that made the card
_TICK = 100_000  # in nanoseconds; a sequence number is 32 bits, which then last two days


@dataclass
class LiveCard:
    """A card that can be replaced. Its `handle` is all that another node or a restart needs."""

    sending: Sending
    address: Address
    message: str = ""  # empty while it is not known to have been posted
    entity: str = ""  # CardKit's id; without one, the card is updated as a message
    born: str = ""  # in nanoseconds

    @property
    def handle(self) -> str:
        return f"{self.message} {self.entity} {self.born}"

    async def post(self, reply_to: str) -> None:
        """The key is the same each time, so a message whose id we never got is not posted twice."""
        if not self.message:
            entity = {"type": "card", "data": {"card_id": self.entity}}
            content = entity if self.entity else card_of(PLACEHOLDER)
            key = f"{self.address.room} {self.born}"
            self.message = await self.sending.post(
                self.address, "interactive", content, key, reply_to
            )

    async def finish(self, content: Mapping[str, Any], reply_to: str) -> None:
        await self.post(reply_to)
        if self.entity:
            with suppress(FeishuError):
                settings = as_json({"config": {"streaming_mode": False}})
                await self.change("PATCH", "/settings", self._now(), settings=settings)
        await self.become(content)

    async def become(self, content: Mapping[str, Any]) -> None:
        if self.entity:
            try:
                card = {"type": "card_json", "data": as_json(content)}
                return await self.change("PUT", "", self._now() + 1, card=card)
            except FeishuError as error:
                # Feishu does not promise that updating the message changes a CardKit card.
                if error.status not in (404, 405):
                    raise
        if not self.message:
            raise DeliveryError("Feishu did not name the card's message", outcome="rejected")
        body = {"content": as_json(content)}
        await self.sending.client.call("PATCH", message_path(self.message), body)
        return None

    async def change(self, method: str, below: str, sequence: int, **body: Any) -> None:
        path = f"/cardkit/v1/cards/{self.entity}{below}"
        await self.sending.client.call(method, path, body | {"sequence": sequence})

    def nanoseconds(self) -> int:
        return int(self.sending.now() * 1e9)

    def _now(self) -> int:
        """A sequence number that rises whoever asks, so that none has to be stored."""
        return _STREAMED + max(self.nanoseconds() - int(self.born), 0) // _TICK


class CardDraft:
    """Where CardKit's scope is missing or its stream has closed, each update is a whole card."""

    most_updates = 11

    def __init__(self, sending: Sending, post: Outbound, handle: str) -> None:
        self._client = sending.client
        self._card = LiveCard(sending, post.address, *handle.split(" "))
        self._post = replace(post, mentions=(), buttons=(), files=())
        self._asked_in = message_of(post.reply_to)
        self.sign_stays = bool(self._asked_in)
        self._markdown = ""
        self._streaming, self._updates = False, 0

    @property
    def pace(self) -> float:
        """Slower each time, so that the few updates last for minutes."""
        return 1.2**self._updates

    async def seen(self) -> str:
        if not self._asked_in:
            return ""
        sign = {"reaction_type": {"emoji_type": "Typing"}}
        added = await self._client.call("POST", message_path(self._asked_in, "reactions"), sign)
        return str(added.get("reaction_id", ""))

    async def close(self, sign: str) -> None:
        if sign:
            await self._client.call("DELETE", message_path(self._asked_in, "reactions", sign))

    async def prepare(self) -> str:
        """First the card and its key, then its message."""
        if self._card.born:
            await self._card.post(self._asked_in)
            return self._card.handle
        entity = {"type": "card_json", "data": as_json(card_of(PLACEHOLDER, streaming_mode=True))}
        try:
            made = await self._client.call("POST", "/cardkit/v1/cards", entity)
            self._card.entity = made.get("card_id", "")
        except FeishuError as error:
            if error.code != NO_SCOPE:  # better no preview than one that may never be replaced
                raise
        self._card.born, self._streaming = str(self._card.nanoseconds()), bool(self._card.entity)
        return self._card.handle

    async def show(self, text: str) -> None:
        markdown = first_markdown(replace(self._post, text=text))
        if markdown and markdown != self._markdown:
            self._markdown, self._updates = markdown, self._updates + 1
            if not await self._streamed(markdown):
                await self._card.become(card_of(markdown))

    async def _streamed(self, markdown: str) -> bool:
        if self._streaming:
            try:
                element = f"/elements/{TEXT_ELEMENT}/content"
                await self._card.change("PUT", element, self._updates, content=markdown)
            except FeishuError as error:
                if error.outcome != "rejected":
                    raise
                self._streaming = False  # a stream closes after ten minutes
        return self._streaming
