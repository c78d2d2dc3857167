"""Posts as the bot, or under an agent's own name through a webhook of the channel."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from discord import ApplicationFlags, InteractionResponseType

from channels import http
from channels.backlog import Backlog
from channels.discord import Settings, render
from channels.discord.client import UNKNOWN_WEBHOOK, Client, DiscordError
from channels.discord.history import DiscordHistory
from channels.discord.parse import DiscordParser
from channels.discord.readers import Readers
from channels.discord.socket import NEEDS_INTENT, DiscordSocket
from channels.http import NOT_A_FILE, Upload
from channels.incoming import Json, skipping_unreadable
from channels.parts import Part
from channels.previews import EditedMessage
from channels.protocol import MEGABYTE, Bot, Fetched, Finding, Port, PreviewMessage
from crewgate.errors import DeliveryError
from crewgate.message import Address, Attachment, InboundEvent, Outbound, Sender
from crewgate.phrases import Reason

_LARGEST_UPLOAD, _LARGEST_DOWNLOAD = 10 * MEGABYTE, 50 * MEGABYTE
_TYPING_SECONDS = 9.0
_WEBHOOK_SECONDS = 600  # then ask again: the permission may have been granted
_CONTENT = ApplicationFlags(gateway_message_content=True, gateway_message_content_limited=True)


class Discord:
    def __init__(self, settings: Settings, port: Port) -> None:
        self._port, self._client = port, Client(settings)
        self._socket = DiscordSocket(self._client, settings.token.get_secret_value(), port)
        self._me, self._readers = Bot("", ""), Readers(self._client)
        self._webhooks: dict[str, tuple[str, float]] = {}  # by channel: its path, and until when
        self._finding_webhook: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def listen(self) -> None:
        reader = DiscordParser(self._client, self._port.account, await self._identify())
        backlog = Backlog(self._port, DiscordHistory(self._client, reader))
        async with backlog.catching_up():
            await self._socket.run(partial(self._handle, reader, backlog))

    async def close(self) -> None:
        await self._client.session.close()

    def render(self, post: Outbound) -> Sequence[Any]:
        return render.render(post)

    async def send(self, address: Address, part: Part | Upload, key: str) -> str:
        if isinstance(part, Upload):
            data = await part.read(_LARGEST_UPLOAD, self._port.language)
            message = render.file_message(part.path.name, data, key)
        elif sent := await self._via_webhook(address, part, ""):
            return sent
        else:
            more: dict[str, Any] = {"nonce": render.nonce(key)}
            if part.reply_to.isdecimal():
                reference = {"message_id": part.reply_to, "fail_if_not_exists": False}
                more["message_reference"] = reference
            message = render.text_message(part, labelled=True, **more)
        return await self._client.write("POST", f"{_path(address)}/messages", message)

    async def edit(self, address: Address, message_id: str, part: Part | Upload) -> None:
        if isinstance(part, Upload):
            raise DeliveryError(NOT_A_FILE, outcome="rejected")
        if not await self._via_webhook(address, part, message_id):
            message = render.text_message(part, labelled=True)
            await self._client.write("PATCH", f"{_path(address)}/messages/{message_id}", message)

    def draft(self, post: Outbound, message_id: str) -> PreviewMessage:
        typing = partial(self._client.call, "POST", f"{_path(post.address)}/typing")
        return EditedMessage(
            typing,
            _TYPING_SECONDS,
            pace=2.0,
            most_updates=15,
            writer=self,
            post=post,
            message_id=message_id,
        )

    async def fetch(self, address: Address, attachment: Attachment) -> Fetched:
        session, language = self._client.session, self._port.language
        return await http.fetch(session, attachment.ref, attachment, _LARGEST_DOWNLOAD, language)

    async def may_read(self, chat: str, thread: str, person: Sender) -> bool:
        return await self._readers.may_read(chat, thread, person.id)

    async def check(self) -> Sequence[Finding]:
        try:
            findings = [Finding(True, f"the token is that of {(await self._identify()).label}")]
        except DeliveryError as error:
            return [Finding(False, str(error))]
        with suppress(DeliveryError):
            application = await self._client.call("GET", "/applications/@me")
            if not application.get("flags", 0) & _CONTENT.value:
                findings.append(Finding(False, NEEDS_INTENT.en))
        return findings

    async def _identify(self) -> Bot:
        user = await self._client.call("GET", "/users/@me")
        self._me = Bot(user["id"], f"@{user['username']}")
        return self._me

    async def _handle(
        self, reader: DiscordParser, backlog: Backlog, events: Sequence[tuple[str, Any]]
    ) -> bool:
        inbound: list[InboundEvent] = []
        presses = []
        for event, data in events:
            if event in ("READY", "RESUMED"):
                await self._port.connected(self._me)
                backlog.connected(self._socket.session_id, resumed=event == "RESUMED")
            with skipping_unreadable("discord", self._port.account):
                if news := await reader.read(event, data):
                    inbound += news
                    presses += [data] if event == "INTERACTION_CREATE" else []
        await backlog.accept(inbound)
        await asyncio.gather(*map(self._acknowledge, presses))
        return bool(inbound)

    async def _acknowledge(self, press: Json) -> None:
        taken = {"type": InteractionResponseType.deferred_message_update.value}
        path = f"/interactions/{press['id']}/{press.get('token')}/callback"
        with suppress(DeliveryError):  # too late, as after a resume
            await self._client.call("POST", path, json=taken)

    async def _via_webhook(self, address: Address, part: Part, replacing: str) -> str:
        """Posts or edits through the channel's webhook. Returns "" if the bot must do it instead."""
        path = await self._webhook(address) if part.speaker and address.kind == "group" else ""
        if not path:
            return ""
        query = {"thread_id": address.thread} if address.thread else {}
        try:
            if replacing:
                message = render.text_message(part, labelled=False)
                path += f"/messages/{replacing}"
                return await self._client.write("PATCH", path, message, **query)
            author = {"username": part.author, "avatar_url": part.picture}
            message = render.text_message(part, labelled=False, **author)
            return await self._client.write("POST", path, message, wait="true", **query)
        except (
            DiscordError
        ) as error:  # the webhook was deleted, or the name is one that Discord bans
            if error.code == UNKNOWN_WEBHOOK:
                self._webhooks.pop(address.chat, None)
            return ""

    async def _webhook(self, address: Address) -> str:
        async with self._finding_webhook[address.chat]:
            path, until = self._webhooks.get(address.chat, ("", 0.0))
            if not path and until < time.monotonic():
                with suppress(DiscordError):  # without the permission Manage Webhooks
                    path = await self._find_or_make_webhook(f"/channels/{address.chat}/webhooks")
                self._webhooks[address.chat] = path, time.monotonic() + _WEBHOOK_SECONDS
            return path

    async def _find_or_make_webhook(self, path: str) -> str:
        me = self._me if self._me.id else await self._identify()
        for webhook in await self._client.call("GET", path):
            if webhook.get("token") and webhook.get("user", {}).get("id") == me.id:
                break
        else:
            webhook = await self._client.call("POST", path, json={"name": "crewgate"})
        return f"/webhooks/{webhook['id']}/{webhook['token']}"


def _path(address: Address) -> str:
    if not (channel := address.thread or address.chat).isdecimal():
        raise DeliveryError(
            Reason(
                f"a channel's id is a number, not {channel!r}",
                f"频道 ID 应是数字，而不是 {channel!r}",
            ),
            outcome="rejected",
        )
    return f"/channels/{channel}"
