"""Previews a reply: first a reaction on the question, then a CardKit card that streams the text."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from channels.feishu.client import as_json, message_path
from channels.feishu.errors import NO_SCOPE, FeishuError
from channels.feishu.events import message_of
from channels.feishu.render import TEXT_ELEMENT, card_of, first_markdown
from channels.feishu.sending import FeishuSender
from channels.previews import PLACEHOLDER
from crewgate.errors import DeliveryError
from crewgate.message import Address, Outbound
from crewgate.phrases import Reason

_STREAMED = 1000  # sequence numbers below this are for the draft that made the card
_TICK = 100_000  # in nanoseconds; a sequence number is 32 bits, which then last two days


@dataclass
class LiveCard:
    """A card that can be replaced. Its `handle` is all that another node or a restart needs."""

    sender: FeishuSender
    address: Address
    message: str = ""  # empty while it is not known to have been posted
    entity: str = ""  # CardKit's id; without one, the card is updated as a message
    created: str = ""  # when the card was created, in nanoseconds

    @property
    def handle(self) -> str:
        return f"{self.message} {self.entity} {self.created}"

    async def post(self, reply_to: str) -> None:
        """Posts the card once. The key is always the same, so a lost answer causes no duplicate."""
        if not self.message:
            entity = {"type": "card", "data": {"card_id": self.entity}}
            content = entity if self.entity else card_of(PLACEHOLDER)
            key = f"{self.address.room} {self.created}"
            self.message = await self.sender.post(
                self.address, "interactive", content, key, reply_to
            )

    async def finish(self, content: Mapping[str, Any], reply_to: str) -> None:
        await self.post(reply_to)
        if self.entity:
            with suppress(FeishuError):
                settings = as_json({"config": {"streaming_mode": False}})
                await self._update("PATCH", "/settings", self._sequence(), settings=settings)
        await self.replace_with(content)

    async def replace_with(self, content: Mapping[str, Any]) -> None:
        if self.entity:
            try:
                card = {"type": "card_json", "data": as_json(content)}
                return await self._update("PUT", "", self._sequence() + 1, card=card)
            except FeishuError as error:
                # Feishu does not promise that updating the message changes a CardKit card.
                if error.status not in (404, 405):
                    raise
        if not self.message:
            raise DeliveryError(
                Reason("Feishu did not name the card's message", "飞书没有返回卡片的消息 ID"),
                outcome="rejected",
            )
        body = {"content": as_json(content)}
        await self.sender.client.call("PATCH", message_path(self.message), body)
        return None

    async def _update(self, method: str, below: str, sequence: int, **body: Any) -> None:
        path = f"/cardkit/v1/cards/{self.entity}{below}"
        await self.sender.client.call(method, path, body | {"sequence": sequence})

    def nanoseconds(self) -> int:
        return int(self.sender.now() * 1e9)

    def _sequence(self) -> int:
        """A sequence number taken from the time, so that it rises on any node without being stored."""
        return _STREAMED + max(self.nanoseconds() - int(self.created), 0) // _TICK


class CardDraft:
    """Streams text into a card. Without CardKit's scope or an open stream, replaces the whole card."""

    most_updates = 11

    def __init__(self, sender: FeishuSender, post: Outbound, handle: str) -> None:
        self._client = sender.client
        self._card = LiveCard(sender, post.address, *handle.split(" "))
        self._post = replace(post, mentions=(), buttons=(), files=())
        self._question_id = message_of(post.reply_to)
        self.sign_stays = bool(self._question_id)
        self._markdown = ""
        self._streaming, self._updates = False, 0

    @property
    def pace(self) -> float:
        """Slower each time, so that the few updates last for minutes."""
        return 1.2**self._updates

    async def seen(self) -> str:
        if not self._question_id:
            return ""
        sign = {"reaction_type": {"emoji_type": "Typing"}}
        added = await self._client.call("POST", message_path(self._question_id, "reactions"), sign)
        return str(added.get("reaction_id", ""))

    async def close(self, sign: str) -> None:
        if sign:
            await self._client.call("DELETE", message_path(self._question_id, "reactions", sign))

    async def prepare(self) -> str:
        """The first call creates the card, and the second posts it."""
        if self._card.created:
            await self._card.post(self._question_id)
            return self._card.handle
        entity = {"type": "card_json", "data": as_json(card_of(PLACEHOLDER, streaming_mode=True))}
        try:
            made = await self._client.call("POST", "/cardkit/v1/cards", entity)
            self._card.entity = made.get("card_id", "")
        except FeishuError as error:
            if error.code != NO_SCOPE:  # better no preview than one that may never be replaced
                raise
        self._card.created, self._streaming = str(self._card.nanoseconds()), bool(self._card.entity)
        return self._card.handle

    async def show(self, text: str) -> None:
        markdown = first_markdown(replace(self._post, text=text))
        if markdown and markdown != self._markdown:
            self._markdown, self._updates = markdown, self._updates + 1
            if not await self._try_streaming(markdown):
                await self._card.replace_with(card_of(markdown))

    async def _try_streaming(self, markdown: str) -> bool:
        if self._streaming:
            try:
                element = f"/elements/{TEXT_ELEMENT}/content"
                await self._card._update("PUT", element, self._updates, content=markdown)
            except FeishuError as error:
                if error.outcome != "rejected":
                    raise
                self._streaming = False  # a stream closes after ten minutes
        return self._streaming
