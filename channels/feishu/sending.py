"""Sends cards, text and files to Feishu's chats and topics."""

import uuid
from collections.abc import Callable, Collection, Mapping
from typing import Any

from channels.feishu.client import MAX_FILE_BYTES, Client, as_json, message_path
from channels.feishu.errors import BAD_CARD, BAD_PARAMETER, FeishuError
from channels.feishu.render import CardPart, FilePart
from channels.protocol import MEGABYTE
from crewgate.errors import DeliveryError
from crewgate.message import Address
from crewgate.phrases import Language, Reason

_ID_TYPES = {"ou_": "open_id", "on_": "union_id"}
_IMAGES = {".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp"}
_MAX_IMAGE_BYTES = 10 * MEGABYTE


class FeishuSender:
    def __init__(self, client: Client, now: Callable[[], float]) -> None:
        self.client, self.now = client, now
        self._open_ids: dict[str, str] = {}  # by union id

    async def card(self, address: Address, card: CardPart, key: str) -> str:
        content = await self.content_of(address, card)
        try:
            return await self.post(address, "interactive", content, key, card.reply_to)
        except FeishuError as error:
            if error.code not in (*BAD_CARD, BAD_PARAMETER):
                raise
        return await self.post(address, "text", card.as_text(), key, card.reply_to)

    async def file(self, address: Address, file: FilePart, key: str, language: Language) -> str:
        name, data = file.upload.path.name, await file.upload.read(MAX_FILE_BYTES, language)
        if not data:
            raise DeliveryError(
                Reason(f"Feishu takes no empty file ({name})", f"飞书不接受空文件（{name}）"),
                outcome="rejected",
            )
        if file.upload.path.suffix.lower() in _IMAGES and len(data) <= _MAX_IMAGE_BYTES:
            try:
                image = await self.client.upload("image", name, data, image_type="message")
            except FeishuError as error:  # a long screenshot, say, still goes as a file
                if error.outcome != "rejected":
                    raise
            else:
                return await self.post(address, "image", image, key, file.reply_to)
        content = await self.client.upload("file", name, data, file_type="stream", file_name=name)
        return await self.post(address, "file", content, key, file.reply_to)

    async def content_of(self, address: Address, card: CardPart) -> dict[str, Any]:
        await self._resolve_open_ids([each for each in card.mentions if each.startswith("on_")])
        return card.content(address, self._open_ids)

    async def post(
        self, address: Address, kind: str, content: Mapping[str, Any], key: str, reply_to: str = ""
    ) -> str:
        """Tries to post as a reply, then in the topic, then in the chat."""
        request_id = str(uuid.uuid5(uuid.NAMESPACE_OID, key))  # Feishu takes 50 characters
        body = {"msg_type": kind, "content": as_json(content), "uuid": request_id}
        quoted = reply_to if address.kind == "group" else ""
        for target in dict.fromkeys(filter(None, (quoted, address.thread))):
            reply = body | {"reply_in_thread": bool(address.thread)}
            try:
                return _id(await self.client.call("POST", message_path(target, "reply"), reply))
            except FeishuError as error:
                if error.outcome != "rejected" or error.code in BAD_CARD:
                    raise
        id_type = _ID_TYPES.get(address.chat[:3], "chat_id")
        body["receive_id"] = address.chat
        return _id(await self.client.call("POST", "/im/v1/messages", body, receive_id_type=id_type))

    async def _resolve_open_ids(self, union_ids: Collection[str]) -> None:
        """Finds open ids for union ids, since cards are documented to take only open ids."""
        for each in union_ids:
            if each not in self._open_ids:
                path = f"/contact/v3/users/{each}"
                try:
                    found = await self.client.call("GET", path, user_id_type="union_id")
                except DeliveryError as error:
                    if error.outcome != "rejected":
                        continue  # asked again for the next post
                    found = {}
                self._open_ids[each] = found.get("user", {}).get("open_id", each)


def _id(sent: Mapping[str, Any]) -> str:
    return str(sent.get("message_id", ""))  # what a repeated uuid returns is not documented
