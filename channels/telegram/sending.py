"""Sends, edits and previews a bot's messages, and fetches what people attach."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from telegram import InputFile

from channels.http import NOT_A_FILE, Upload, fetch, refuse_if_unreadable
from channels.parts import Part
from channels.previews import EditedMessage
from channels.protocol import MEGABYTE, Fetched, Port, PreviewMessage
from channels.telegram.client import LARGEST_DOWNLOAD, Client, Moved
from channels.telegram.parse import message_to_answer
from channels.telegram.render import formatted, keyboard, plain, render
from crewgate.errors import DeliveryError
from crewgate.message import Address, Attachment, ChatChange, Outbound
from crewgate.phrases import Reason

_LARGEST_UPLOAD, _LARGEST_PHOTO = 50 * MEGABYTE, 10 * MEGABYTE
_TYPING_SECONDS = 4.5  # Telegram shows the indicator for five seconds
# A preview would have Telegram fetch any address that a model was talked into writing.
_NO_PREVIEW = {"is_disabled": True}


class TelegramSender:
    def __init__(self, client: Client, port: Port) -> None:
        self._client, self._port = client, port

    def render(self, post: Outbound) -> Sequence[Any]:
        return render(post)

    async def send(self, address: Address, part: Part | Upload, key: str) -> str:
        try:
            if isinstance(part, Upload):
                return str((await self._upload(address, part))["message_id"])
            answered = message_to_answer(part.reply_to, self._client.id)
            reply = answered and {"message_id": answered, "allow_sending_without_reply": True}
            sent = await self._write("sendMessage", part, **_chat(address), reply_parameters=reply)
        except Moved as moved:
            with suppress(Exception):  # if the store is away, the next attempt records the move
                await self._port.accept(ChatChange(address, "moved", moved_to=moved.chat))
            raise DeliveryError(moved.reason, outcome="retry") from None
        return str(sent["message_id"])

    async def edit(self, address: Address, message_id: str, part: Part | Upload) -> None:
        if isinstance(part, Upload):
            raise DeliveryError(NOT_A_FILE, outcome="rejected")
        chat = _chat(address)["chat_id"]
        await self._write("editMessageText", part, chat_id=chat, message_id=int(message_id))

    def draft(self, post: Outbound, message_id: str) -> PreviewMessage:
        client = self._client
        typing = partial(client.call, "sendChatAction", action="typing", **_chat(post.address))
        reply: dict[str, Any] = {"writer": self, "post": post, "message_id": message_id}
        if post.address.kind == "direct" and not message_id:
            reply |= {"client": client, "draft_id": random.randrange(1, 2**31)}
            return _NativeDraft(typing, _TYPING_SECONDS, pace=1.0, most_updates=40, **reply)
        # A group takes twenty messages a minute, and edits may count.
        return EditedMessage(typing, _TYPING_SECONDS, pace=3.0, most_updates=11, **reply)

    async def fetch(self, address: Address, attachment: Attachment) -> Fetched:
        language = self._port.language
        refuse_if_unreadable(attachment, LARGEST_DOWNLOAD, language)
        url = await self._client.file_url(attachment.ref)
        return await fetch(self._client.session, url, attachment, LARGEST_DOWNLOAD, language)

    async def _write(self, method: str, part: Part, **where: Any) -> Any:
        text, entities = formatted(part)
        where |= {"reply_markup": keyboard(part), "link_preview_options": _NO_PREVIEW}
        try:
            return await self._client.call(method, text=text, entities=entities or None, **where)
        except DeliveryError as error:
            if "not modified" in str(error):
                return None
            if error.outcome != "rejected" or not entities or _blames_the_chat(error):
                raise
        return await self._client.call(method, text=plain(part), **where)

    async def _upload(self, address: Address, part: Upload) -> Any:
        data = await part.read(_LARGEST_UPLOAD, self._port.language)
        file = InputFile(data, part.path.name)
        if part.media_type in ("image/jpeg", "image/png") and len(data) <= _LARGEST_PHOTO:
            try:
                return await self._client.call("sendPhoto", photo=file, **_chat(address))
            except DeliveryError as error:  # a long screenshot, say, still goes as a file
                if error.outcome != "rejected" or _blames_the_chat(error):
                    raise
        return await self._client.call("sendDocument", document=file, **_chat(address))


@dataclass(kw_only=True)
class _NativeDraft(EditedMessage):
    """Telegram's own draft message, for direct chats only. It vanishes when the reply arrives."""

    client: Client
    draft_id: int

    async def prepare(self) -> str:
        return ""

    async def show(self, text: str) -> None:
        for part in self.parts(text):
            written, entities = formatted(part)
            content = {"draft_id": self.draft_id, "text": written, "entities": entities or None}
            await self.client.call("sendMessageDraft", **content, **_chat(self.post.address))


def _chat(address: Address) -> dict[str, Any]:
    chat, topic = address.chat, address.thread
    if topic and not topic.isdecimal():
        raise DeliveryError(
            Reason(
                f"a topic's id is a number, not {topic!r}", f"话题 ID 应是数字，而不是 {topic!r}"
            ),
            outcome="rejected",
        )
    return {
        "chat_id": int(chat) if chat.removeprefix("-").isdecimal() else chat,
        "message_thread_id": None if topic in ("", "1") else int(topic),  # General's is refused
    }


def _blames_the_chat(error: DeliveryError) -> bool:
    said = str(error).lower()
    return isinstance(error, Moved) or any(w in said for w in ("thread", "topic", "to edit"))
