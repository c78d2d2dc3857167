"""Listens on a Socket Mode connection, and posts as each agent.

The SDK's socket client handles events side by side and reconnects by itself; this loop keeps them
in order, and acknowledges each only once the gateway has it.
"""

import asyncio
import math
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from channels import http
from channels.backlog import Backlog
from channels.http import NOT_A_FILE, Upload
from channels.incoming import Json, skipping_unreadable
from channels.parts import Part
from channels.previews import EditedMessage
from channels.protocol import MEGABYTE, Bot, Fetched, Finding, Port, PreviewMessage
from channels.slack import Settings, render
from channels.slack.client import Client, missing_scope
from channels.slack.history import SlackHistory
from channels.slack.parse import SlackParser, file_attachment, plain_text
from channels.sockets import batches
from crewgate.errors import CrewgateError, DeliveryError
from crewgate.json_reader import read_json
from crewgate.message import Address, Attachment, InboundEvent, Outbound
from crewgate.phrases import Reason

_PING_SECONDS = 20
_LARGEST_FILE = 50 * MEGABYTE
_OWN_NAMES = "chat:write.customize"
_SCOPES = {
    "chat:write": "post",
    _OWN_NAMES: "show each agent's own name and icon",
    "channels:history": "hear channels",
    "im:history": "hear direct messages",
    **dict.fromkeys(
        ("channels:read", "groups:read", "im:read", "mpim:read"), "find new chats after a stop"
    ),
    "users:read": "know people's names",
    "files:read": "read attachments",
    "files:write": "send files",
}


class Slack:
    def __init__(self, settings: Settings, port: Port) -> None:
        self._settings, self._port, self._client = settings, port, Client(settings)
        self._missing_scopes: list[str] | None = None  # scopes, once Slack has been asked
        self._bot_id = self._team = ""

    async def listen(self) -> None:
        me = await self._identify()
        reader = SlackParser(
            self._port.account,
            me,
            self._bot_id,
            self._client.name_of,
            self._client.title_of,
            self._port.commands,
        )
        backlog = Backlog(self._port, SlackHistory(self._client, reader, self._team))
        async with backlog.catching_up():
            while True:
                url, session = await self._client.socket_url(), self._client.session
                try:
                    async with session.ws_connect(url, heartbeat=_PING_SECONDS) as socket:
                        await self._receive(socket, reader, backlog)
                except http.NETWORK_ERRORS as error:
                    raise http.network_failure("Slack", error) from None

    async def close(self) -> None:
        await self._client.session.close()

    def render(self, post: Outbound) -> Sequence[Any]:
        return render.render(post)

    async def send(self, address: Address, part: Part | Upload, key: str) -> str:
        client = self._client
        where: dict[str, Any] = {"channel": address.chat, "thread_ts": address.thread or None}
        if isinstance(part, Upload):
            data = await part.read(_LARGEST_FILE, self._port.language)
            where["channel"] = await self._conversation(address)
            upload = client.web.files_upload_v2(file=data, filename=part.path.name, **where)
            return str((await client.answer(upload))["files"][0]["id"])
        own_name = await self._has_own_name(part)
        message = render.content(part, labelled=not own_name) | where
        message |= render.author(part) if own_name else {}
        message["blocks"] = message["blocks"] or None
        posting = client.web.chat_postMessage(**message, unfurl_links=False, unfurl_media=False)
        return str((await client.answer(posting))["ts"])

    async def edit(self, address: Address, message_id: str, part: Part | Upload) -> None:
        if isinstance(part, Upload):
            raise DeliveryError(NOT_A_FILE, outcome="rejected")
        message = render.content(part, labelled=not await self._has_own_name(part))
        web, channel = self._client.web, await self._conversation(address)
        await self._client.answer(web.chat_update(channel=channel, ts=message_id, **message))

    def draft(self, post: Outbound, message_id: str) -> PreviewMessage:
        async def eyes(method: Any) -> None:  # an app cannot show that it is typing
            where = {"channel": post.address.chat, "timestamp": post.reply_to}
            await self._client.answer(method(name="eyes", **where))

        web = self._client.web
        return EditedMessage(
            partial(eyes, web.reactions_add),
            math.inf,
            unsign=partial(eyes, web.reactions_remove),
            pace=3.0,
            most_updates=12,
            writer=self,
            post=post,
            message_id=message_id,
        )

    async def fetch(self, address: Address, attachment: Attachment) -> Fetched:
        if attachment.kind == "quote":
            web = self._client.web
            thread = web.conversations_replies(channel=address.chat, ts=attachment.ref, limit=1)
            first = (await self._client.answer(thread))["messages"][0]
            files = tuple(map(file_attachment, first.get("files", ())))
            return Fetched(text=plain_text(first.get("text", "")), attachments=files)
        if "files:read" in (self._missing_scopes or ()):  # Slack would answer with its sign-in page
            raise missing_scope("files:read")
        url, settings = attachment.ref, self._settings
        # The token goes with the request, and a shared file may live anywhere.
        on_slack = url.startswith("https://") and urlsplit(url).netloc.endswith(".slack.com")
        trusted = on_slack or url.startswith(f"{settings.base_url}/")
        headers = {"Authorization": f"Bearer {settings.bot_token.get_secret_value()}"}
        attachment = attachment if trusted else Attachment("other", "", attachment.name)
        return await http.fetch(
            self._client.session, url, attachment, _LARGEST_FILE, self._port.language, headers
        )

    async def check(self) -> Sequence[Finding]:
        try:
            me = await self._identify()
            await self._client.socket_url()
        except DeliveryError as error:
            return [Finding(False, str(error))]
        return [
            Finding(True, f"the tokens are those of {me.label}"),
            *(
                Finding(False, f"to {_SCOPES[scope]}, add the scope {scope} and reinstall the app")
                for scope in self._missing_scopes or ()
            ),
        ]

    async def _identify(self) -> Bot:
        me = await self._client.answer(self._client.web.auth_test())
        granted = me.headers.get("x-oauth-scopes", ",".join(_SCOPES)).replace(" ", "").split(",")
        self._missing_scopes = [scope for scope in _SCOPES if scope not in granted]
        self._bot_id, self._team = me.get("bot_id", ""), me.get("team_id", "")
        return Bot(me["user_id"], f"@{me.get('user', 'bot')}")

    async def _has_own_name(self, part: Part) -> bool:
        if part.speaker and self._missing_scopes is None:
            await self._identify()
        return bool(part.speaker) and _OWN_NAMES not in (self._missing_scopes or ())

    async def _conversation(self, address: Address) -> str:
        """A team file may give a user's id as the chat, which only `chat.postMessage` accepts."""
        if not address.chat.startswith(("U", "W")):
            return address.chat
        opened = await self._client.answer(self._client.web.conversations_open(users=address.chat))
        return str(opened["channel"]["id"])

    async def _receive(
        self, socket: aiohttp.ClientWebSocketResponse, reader: SlackParser, backlog: Backlog
    ) -> None:
        """Returns when Slack asks for a fresh connection, as it does every few hours."""

        async def read(frame: str) -> tuple[Json, InboundEvent | None]:
            envelope, inbound = {}, None
            with skipping_unreadable("slack", self._port.account):
                envelope = dict(read_json(frame, prune=True))
                inbound = await reader.read(envelope)
            return envelope, inbound

        async with batches(socket) as take:
            while frames := await take():
                batch = await asyncio.gather(*map(read, frames))  # each may look up names
                await backlog.accept([inbound for _, inbound in batch if inbound])
                for envelope, _ in batch:
                    if "envelope_id" in envelope:
                        await socket.send_json({"envelope_id": envelope["envelope_id"]})
                    elif envelope.get("type") == "hello":
                        await self._port.connected(reader.me)
                        backlog.connected()
                    elif envelope.get("reason") == "link_disabled":
                        raise CrewgateError(
                            Reason(
                                "Socket Mode is off; turn it on in the app's settings",
                                "“Socket Mode”未开启，请在应用设置中打开",
                            )
                        )
                if any(envelope.get("type") == "disconnect" for envelope, _ in batch):
                    return
        raise CrewgateError(Reason("the connection to Slack was lost", "与 Slack 的连接已断开"))
