"""Fetches what a message only points to: files, a quoted message, a forwarded bundle."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from channels.feishu.client import Client, message_path
from channels.feishu.content import MessageContent
from channels.feishu.errors import FeishuError
from channels.protocol import Fetched
from crewgate.errors import DeliveryError
from crewgate.message import Attachment
from crewgate.phrases import Language, Phrase

Item = Mapping[str, Any]

_WHOLE_CARDS = {"card_msg_content_type": "user_card_content"}  # else a card may be a placeholder
_INTERNAL_ERROR = 2200
_MAX_CARDS = 10
_UNREADABLE = Phrase("I cannot read a message of the type {kind}", "无法读取 {kind} 类型的消息")
_RECALLED = Phrase("the message was recalled", "消息已被撤回")


async def fetch(client: Client, attachment: Attachment, language: Language) -> Fetched:
    message, _, key = attachment.ref.partition("/")
    if key:
        kind = "image" if attachment.kind == "image" else "file"
        file = await client.download(message_path(message, "resources", key), language, type=kind)
        media_type = attachment.media_type or file.media_type
        return replace(file, name=attachment.name, media_type=media_type)
    if attachment.kind == "other":
        raise DeliveryError(_UNREADABLE.reason(kind=attachment.name), outcome="rejected")
    items = await _read(client, message)
    if bundle := "\n".join(_forwarded(items, message, {})):
        return Fetched(text=bundle)
    if not items:
        raise DeliveryError(_RECALLED.reason(), outcome="rejected")
    content = _content(items[0])
    if not content.text and (files := [each for each in content.attachments if "/" in each.ref]):
        return await fetch(client, files[0], language)  # "what is in this?", in reply to a file
    return Fetched(text=_text(content))


async def _read(client: Client, message: str) -> list[Item]:
    """The message and, for a bundle, all that it holds."""
    try:
        return await _items(client, message, **_WHOLE_CARDS)
    except FeishuError as error:
        if error.code != _INTERNAL_ERROR:
            raise
        # Many bundles always fail that way. They can be read plainly, and their cards singly.
        items = await _items(client, message)
        if items and items[0].get("msg_type") == "interactive":
            raise
    cards = [place for place, item in enumerate(items) if item.get("msg_type") == "interactive"]
    for place in cards[:_MAX_CARDS]:
        with suppress(DeliveryError, LookupError):  # as for another tenant's card
            whole = await _items(client, items[place]["message_id"], **_WHOLE_CARDS)
            items[place] = {**items[place], "body": whole[0]["body"]}
    return items


async def _items(client: Client, message: str, **query: str) -> list[Item]:
    found = await client.call("GET", message_path(message), **query)
    return [each for each in found.get("items") or () if not each.get("deleted")]


def _forwarded(items: Sequence[Item], parent_id: str, speakers: dict[str, int]) -> Iterator[str]:
    """Feishu gives no names here, so speakers are numbered."""
    for item in items:
        if item.get("upper_message_id") == parent_id != item["message_id"]:
            speaker = speakers.setdefault(item.get("sender", {}).get("id", ""), len(speakers) + 1)
            yield f"Speaker {speaker}: {_text(_content(item))}"
            yield from (f"  {line}" for line in _forwarded(items, item["message_id"], speakers))


def _content(item: Item) -> MessageContent:
    raw = item.get("body", {}).get("content", "")
    return MessageContent(item["message_id"], item.get("msg_type", ""), raw, item.get("mentions"))


def _text(content: MessageContent) -> str:
    notes = (f"[{each.name or each.kind}]" for each in content.attachments)
    return " ".join(filter(None, (content.text, *notes)))
