"""Takes Meta's signed webhooks, and answers within the 24 hours that it allows."""

import asyncio
import io
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import aiohttp

from channels import http
from channels.http import Upload
from channels.incoming import Json, skipping_unreadable
from channels.parts import Part
from channels.previews import Typing
from channels.protocol import MEGABYTE, Bot, Fetched, Finding, Port, Refused, Webhook
from channels.webhooks import is_signed, json_object, same
from channels.whatsapp import WINDOW_CLOSED, Settings, messages
from channels.whatsapp.client import Client
from channels.whatsapp.window import ReplyWindow
from crewgate.errors import DeliveryError
from crewgate.message import Address, Attachment, Bounce, Inbound, Outbound

BOUNCE_SECONDS = 1.0  # a failure report may arrive before the send is committed
_PRODUCT = {"messaging_product": "whatsapp"}
_LARGEST_FILE, _LARGEST_IMAGE = 100 * MEGABYTE, 5 * MEGABYTE
_TYPING_SECONDS = 24.0


class WhatsApp:
    max_body = 3 * MEGABYTE  # the most that Meta sends

    def __init__(self, settings: Settings, port: Port) -> None:
        self._settings, self._port, self._client = settings, port, Client(settings)
        self._number, self._window = settings.phone_number_id, ReplyWindow(port)

    async def listen(self) -> None:
        await self._port.connected(Bot(self._number, "@bot"))

    async def close(self) -> None:
        await self._client.session.close()

    async def receive(self, request: Webhook) -> Mapping[str, Any] | str:
        if request.method == "GET":
            expected = self._settings.verify_token.get_secret_value()
            if not same(request.query.get("hub.verify_token", ""), expected):
                raise Refused(401, "the verify token is missing or wrong")
            return request.query.get("hub.challenge", "")
        signature = request.headers.get("x-hub-signature-256", "")
        if not is_signed(signature, self._settings.app_secret, request.body):
            raise Refused(401, "the signature is missing or wrong")
        inbound = self._read(json_object(request.body))
        people = {each.address.chat for each in inbound if isinstance(each, Inbound)}
        await asyncio.gather(*map(self._window.open, people))
        if any(isinstance(each, Bounce) for each in inbound):
            await asyncio.sleep(BOUNCE_SECONDS)
        if inbound:
            await self._port.accept(*inbound)
        return {}

    def render(self, post: Outbound) -> Sequence[Any]:
        return messages.render(post)

    async def send(self, address: Address, part: Part | Upload, key: str) -> str:
        chat = address.chat.removeprefix("+")
        if await self._window.is_closed(chat):
            raise DeliveryError(WINDOW_CLOSED, outcome="absent")
        if isinstance(part, Upload):
            kind, content = await self._upload(part)
        else:
            kind, content = messages.content(part, self._port.language)
        to = {"recipient_type": "individual", "to" if chat.isdecimal() else "recipient": chat}
        return str((await self._post(to | {"type": kind, kind: content}))["messages"][0]["id"])

    def draft(self, post: Outbound, message_id: str) -> Typing:
        sign = {"status": "read", "message_id": post.reply_to, "typing_indicator": {"type": "text"}}
        return Typing(partial(self._post, sign), _TYPING_SECONDS)

    async def fetch(self, address: Address, attachment: Attachment) -> Fetched:
        client, language = self._client, self._port.language
        url = attachment.ref and (await client.call("GET", f"/{attachment.ref}"))["url"]
        return await http.fetch(
            client.session, url, attachment, _LARGEST_FILE, language, client.headers
        )

    async def check(self) -> Sequence[Finding]:
        try:
            number = await self._client.call("GET", f"/{self._number}")
        except DeliveryError as error:
            return [Finding(False, str(error))]
        shown = number.get("display_phone_number", self._number)
        return [Finding(True, f"the token can use {shown}")]

    async def _post(self, message: Mapping[str, object]) -> Any:
        return await self._client.call(
            "POST", f"/{self._number}/messages", json={**_PRODUCT, **message}
        )

    def _read(self, body: Json) -> list[Inbound | Bounce]:
        """Skips events for the app's other numbers, which arrive on the same webhook."""
        account = self._port.account
        values: list[Json] = []
        inbound: list[Inbound | Bounce | None] = []
        with skipping_unreadable("whatsapp", account):
            for entry in body.get("entry", ()):
                values += [change["value"] for change in entry.get("changes", ())]
        for value in values:
            with skipping_unreadable("whatsapp", account):
                if value.get("metadata", {}).get("phone_number_id") != self._number:
                    continue
                for message in value.get("messages", ()):
                    with skipping_unreadable("whatsapp", account):
                        inbound.append(messages.read(message, value.get("contacts", ()), account))
                for status in value.get("statuses", ()):
                    with skipping_unreadable("whatsapp", account):
                        inbound += messages.bounces(status, account)
        return list(filter(None, inbound))

    async def _upload(self, part: Upload) -> tuple[str, Json]:
        data = await part.read(_LARGEST_FILE, self._port.language)
        name, media_type = part.path.name, part.media_type
        # It takes few types of document, and of text only the plain one.
        media_type = "text/plain" if media_type.startswith("text/") else media_type
        form = aiohttp.FormData(_PRODUCT | {"type": media_type})
        form.add_field("file", io.BytesIO(data), filename=name, content_type=media_type)
        media = (await self._client.call("POST", f"/{self._number}/media", data=form))["id"]
        if media_type in ("image/jpeg", "image/png") and len(data) <= _LARGEST_IMAGE:
            return "image", {"id": media}
        return "document", {"id": media, "filename": name}
