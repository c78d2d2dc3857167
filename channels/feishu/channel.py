"""The Feishu adapter, for one app."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from channels.feishu import Settings
from channels.feishu.client import Client
from channels.feishu.connection import LongConnection
from channels.feishu.drafts import CardDraft, LiveCard
from channels.feishu.errors import NO_BOT
from channels.feishu.events import FeishuParser
from channels.feishu.fetching import fetch
from channels.feishu.names import NameCache
from channels.feishu.render import CardPart, FilePart, render
from channels.feishu.scopes import check_scopes
from channels.feishu.sending import FeishuSender
from channels.feishu.topics import TopicGroups
from channels.feishu.webhook import HANDSHAKE, open_envelope
from channels.protocol import MEGABYTE, Bot, Fetched, Finding, Port, Refused, Webhook
from crewgate.errors import DeliveryError
from crewgate.message import Address, Attachment, Outbound
from crewgate.phrases import Reason


class Feishu:
    max_body = MEGABYTE

    def __init__(self, settings: Settings, port: Port) -> None:
        self._settings, self._port = settings, port
        self.client = Client(settings, port.count_call)
        self._sender = FeishuSender(self.client, port.now)
        self._topic_groups = TopicGroups(self.client, port)
        self._parser: FeishuParser | None = None
        self._identifying = asyncio.Lock()

    async def listen(self) -> None:
        parser = await self._event_parser()
        if self._settings.mode == "websocket":
            await LongConnection(self.client, self._port, parser).run()
        else:
            await self.client.token()
            await self._port.connected(parser.bot)

    async def close(self) -> None:
        await self._topic_groups.close()
        await self.client.session.close()

    async def receive(self, request: Webhook) -> Mapping[str, Any]:
        envelope = open_envelope(self._settings, request)
        if envelope.get("type") == HANDSHAKE:
            return {"challenge": envelope.get("challenge")}
        try:
            parser = await self._event_parser()
        except DeliveryError:
            raise Refused(503, "this account is not connected yet") from None
        if (parsed := parser.read(envelope)).inbound:
            await parser.accept(parsed)
        return parsed.answer

    def render(self, post: Outbound) -> Sequence[CardPart | FilePart]:
        return render(post)

    async def send(self, address: Address, part: CardPart | FilePart, key: str) -> str:
        if isinstance(part, FilePart):
            return await self._sender.file(address, part, key, self._port.language)
        return await self._sender.card(address, part, key)

    async def edit(self, address: Address, message_id: str, part: CardPart | FilePart) -> str:
        if isinstance(part, FilePart):
            raise DeliveryError(
                Reason("a message cannot become a file", "已发出的消息不能改成文件"),
                outcome="rejected",
            )
        card = LiveCard(self._sender, address, *message_id.split(" "))
        await card.finish(await self._sender.content_of(address, part), part.reply_to)
        return card.message

    def draft(self, post: Outbound, message_id: str) -> CardDraft:
        return CardDraft(self._sender, post, message_id)

    async def fetch(self, address: Address, attachment: Attachment) -> Fetched:
        return await fetch(self.client, attachment, self._port.language)

    async def check(self) -> Sequence[Finding]:
        try:
            bot = await self._ask_identity()
            if self._settings.mode == "websocket":
                await self.client.socket_endpoint()
        except DeliveryError as error:
            return [Finding(False, str(error))]
        signed_in = Finding(True, f"signed in as {bot.label}")
        return [signed_in, *await check_scopes(self.client, self._settings)]

    async def _event_parser(self) -> FeishuParser:
        """Asks who the bot is only once, to save quota. If that fails, uses the stored answer."""
        if self._parser:
            return self._parser
        async with self._identifying:
            if self._parser is None:
                name = f"bot:{self._settings.app_id}"
                try:
                    bot = await self._ask_identity()
                    await self._port.remember(name, json.dumps([bot.id, bot.label]))
                except DeliveryError:
                    if not (known := await self._port.recall(name)):
                        raise
                    bot = Bot(*json.loads(known))
                names = NameCache(self.client)
                self._parser = FeishuParser(self._port, bot, names, self._topic_groups)
            return self._parser

    async def _ask_identity(self) -> Bot:
        answer = await self.client.call("GET", "/bot/v3/info")
        with suppress(KeyError):
            return Bot(answer["bot"]["open_id"], f"@{answer['bot'].get('app_name', '')}")
        raise DeliveryError(NO_BOT, outcome="rejected")
