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
    if bundle := _in_bundle(items, message):
        files = _files([item for _, item in bundle], message)
        return Fetched(text="\n".join(_lines(bundle)), attachments=files)
    if not items:
        raise DeliveryError(_RECALLED.reason(), outcome="rejected")
    return Fetched(text=_text(_content(items[0])), attachments=_files(items[:1], message))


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


def _in_bundle(items: Sequence[Item], parent_id: str, depth: int = 0) -> list[tuple[int, Item]]:
    """In reading order, each with its depth."""
    found = []
    for item in items:
        if item.get("upper_message_id") == parent_id != item["message_id"]:
            found += [(depth, item), *_in_bundle(items, item["message_id"], depth + 1)]
    return found


def _lines(bundle: Sequence[tuple[int, Item]]) -> Iterator[str]:
    """Feishu gives no names here, so speakers are numbered."""
    speakers: dict[str, int] = {}
    for depth, item in bundle:
        speaker = speakers.setdefault(item.get("sender", {}).get("id", ""), len(speakers) + 1)
        yield f"{'  ' * depth}Speaker {speaker}: {_text(_content(item))}"


def _files(items: Sequence[Item], outermost: str) -> tuple[Attachment, ...]:
    """Feishu refuses a forwarded message's own id for its files, so the bundle's is used."""
    return tuple(
        replace(each, ref=f"{outermost}/{key}")
        for item in items
        for each in _content(item).attachments
        if (key := each.ref.partition("/")[2])
    )


def _content(item: Item) -> MessageContent:
    raw = item.get("body", {}).get("content", "")
    return MessageContent(item["message_id"], item.get("msg_type", ""), raw, item.get("mentions"))


def _text(content: MessageContent) -> str:
    notes = (f"[{each.name or each.kind}]" for each in content.attachments)
    return " ".join(filter(None, (content.text, *notes)))
