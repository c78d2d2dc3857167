"""Turns Telegram's updates into inbound events."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from channels.incoming import Json, attachment_of, quote_forwarded, skipping_unreadable
from channels.protocol import Bot
from channels.telegram import rich
from crewgate.message import (
    Address,
    Attachment,
    ChatChange,
    ChatKind,
    Departure,
    Inbound,
    InboundEvent,
    Mention,
    Sender,
)

WANTED = ["message", "callback_query", "my_chat_member", "chat_member"]

_LONGEST_TEXT = 4096
_GROUPS = ("group", "supergroup")  # in a channel, a greeting would go to every subscriber
_COMMAND_FOR = re.compile(r"(/\w+)(@\w+)", re.ASCII)
_USERNAME = re.compile(r"(?<![\w@])@\w+", re.ASCII)
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# An animation also has a `document`, and a venue a `location`.
_UNREADABLE = (
    *("sticker", "animation", "video_note", "venue", "location", "contact", "poll", "dice"),
    *("story", "game", "checklist", "paid_media", "invoice"),
)
_MEDIA = frozenset({*_UNREADABLE, "photo", "voice", "document", "audio", "video"})


def read(updates: Sequence[Json], account: str, me: Bot) -> list[InboundEvent]:
    """An update that cannot be read is logged and skipped."""
    inbound: list[InboundEvent] = []
    for update in updates:
        with skipping_unreadable("telegram", account):
            if found := _read_one(update, account, me):
                inbound.append(found)
    return inbound


def message_to_answer(inbound_id: str, bot_id: str) -> int | None:
    """Ids are `<message>[/<the bot that numbered it>[/<press>]]`."""
    number, *rest = inbound_id.split("/")
    return int(number) if number.isdecimal() and rest[:1] in ([], [bot_id]) else None


def _read_one(update: Json, account: str, me: Bot) -> InboundEvent | None:
    if message := update.get("message"):
        address = _address(message, account)
        if moved_to := message.get("migrate_to_chat_id"):
            return ChatChange(address, "moved", moved_to=str(moved_to))
        if moved_from := message.get("migrate_from_chat_id"):  # the two come in either order
            old_address = replace(address, chat=str(moved_from))
            return ChatChange(old_address, "moved", moved_to=address.chat)
        if title := message.get("new_chat_title"):
            return ChatChange(address, "renamed", title=str(title))
        if left := message.get("left_chat_member"):
            return Departure(address, (_person(left),))
        return _message(message, address, me)
    if (press := update.get("callback_query")) and "message" in press and "data" in press:
        under = str(press["message"]["message_id"])
        press_id = f"{under}/{me.id}/{press['id']}"
        return Inbound(
            _address(press["message"], account),
            press_id,
            _person(press["from"]),
            str(press["data"]),
            mentions_bot=True,
            reply_to=under,
            shared_id=press_id if press["message"]["chat"]["type"] == "group" else "",
        )
    if (change := update.get("my_chat_member")) and change["chat"]["type"] in _GROUPS:
        was_in, is_in = (_is_member(change[f"{when}_chat_member"]) for when in ("old", "new"))
        if was_in != is_in:
            by = _person(change["from"])
            return ChatChange(_address(change, account), "joined" if is_in else "left", by)
    # Only an admin bot gets these. In a large group, no service message tells of a departure.
    if (change := update.get("chat_member")) and not _is_member(new := change["new_chat_member"]):
        return Departure(_address(change, account), (_person(new["user"]),))
    return None


def _message(message: Json, address: Address, me: Bot) -> Inbound | None:
    written, attachments = _raw_text(message), _media(message)
    if not (written or attachments):
        return None  # a service message, such as a pin
    text, mentions = _text(written, message.get("entities") or message.get("caption_entities"))
    called = False
    if origin := message.get("forward_origin"):
        text = quote_forwarded(text, _origin_name(origin))
    elif "@" in text:
        if command := _COMMAND_FOR.match(text):
            if command[2].lower() != me.label.lower():
                return None
            text, called = command[1] + text[command.end() :], True
        mentions += _bot_mentions(text, me)
    sender, message_id = _sender(message), str(message["message_id"])
    shared_id = reply_to = reply_author = quote = quoted_album = ""
    if message["chat"]["type"] == "group":  # each bot has its own numbers in a basic group
        alike = (sender.id, message["date"], written, [(a.kind, a.size) for a in attachments])
        shared_id = hashlib.sha256(ascii(alike).encode()).hexdigest()[:24]
        message_id += f"/{me.id}"
    # Every message in a topic "replies" to the topic's creation.
    if (replied := message.get("reply_to_message")) and "forum_topic_created" not in replied:
        author = replied.get("from", {})
        reply_to, reply_author = str(replied["message_id"]), str(author.get("id", ""))
        quote = _raw_text(replied)
        quoted_album = str(replied.get("media_group_id", ""))
    else:
        replied = message.get("external_reply", {})  # to a message of another chat
    attachments += tuple(each for each in _media(replied) if each.kind != "other")
    return Inbound(
        address,
        message_id,
        sender,
        text,
        mentions_bot=called or any(mention.id == me.id for mention in mentions),
        mentions=mentions,
        reply_to=reply_to,
        reply_author=reply_author,
        quote=message["quote"]["text"] if "quote" in message else quote,
        shared_id=shared_id,
        attachments=attachments,
        album=str(message.get("media_group_id", "")),
        quoted_album=quoted_album,
        piece=_piece(message),
        chat_title=str(message["chat"].get("title", "")),
    )


def _piece(message: Json) -> Literal["", "cut", "lines"]:
    """Apps split a long text at the limit, or at a break in the limit's second half."""
    length = len((message.get("text") or "").encode("utf-16-le", "surrogatepass")) // 2
    if "forward_origin" in message:  # several come one by one
        return "lines"
    return "cut" if length >= _LONGEST_TEXT else "lines" if length >= _LONGEST_TEXT // 2 else ""


def _address(message: Json, account: str) -> Address:
    chat = message["chat"]
    # A reply in General has a thread id too, but not this flag.
    topic = str(message["message_thread_id"]) if message.get("is_topic_message") else ""
    kind: ChatKind = "direct" if chat["type"] == "private" else "group"
    return Address("telegram", account, str(chat["id"]), kind, topic)


def _sender(message: Json) -> Sender:
    if chat := message.get("sender_chat"):  # an anonymous admin or a channel: `from` is a stand-in
        name = message.get("author_signature") or chat.get("title", "")
        return Sender(str(chat["id"]), name, is_bot=bool(message.get("is_automatic_forward")))
    return _person(message["from"])


def _person(user: Json) -> Sender:
    name = f"{user.get('first_name', '')} {user.get('last_name', '')}".strip()
    return Sender(str(user["id"]), name, is_bot=bool(user.get("is_bot")))


def _origin_name(origin: Json) -> str:
    if user := origin.get("sender_user"):
        return _person(user).name
    chat = origin.get("chat") or origin.get("sender_chat") or {}
    return str(chat.get("title") or origin.get("sender_user_name", ""))


def _is_member(member: Json) -> bool:
    return member["status"] not in ("left", "kicked") and member.get("is_member", True)


def _raw_text(message: Json) -> Any:
    if "rich_message" in message and not message.get("text"):
        return rich.markdown_of(message["rich_message"])
    return message.get("text") or message.get("caption", "")


def _text(written: str, entities: Sequence[Json] | None) -> tuple[str, tuple[Mention, ...]]:
    """Writes out the formatting that changes the meaning: code, quotations, links and mentions."""
    if not isinstance(written, str):
        raise TypeError("the text is not a string")
    if not entities:
        return written, ()
    units = written.encode("utf-16-le", "surrogatepass")  # what offsets count

    def between(start: int, end: int) -> str:
        return units[2 * start : 2 * end].decode("utf-16-le", "replace")

    pieces, mentions, done = [], [], 0
    for entity in sorted(entities, key=lambda each: (each["offset"], -each["length"])):
        start, end = entity["offset"], entity["offset"] + entity["length"]
        if start < done:
            continue
        inner = between(start, end)
        match entity["type"]:
            case "code":
                inner = f"`{inner}`"
            case "pre":
                inner = f"\n```{entity.get('language', '')}\n{inner}\n```\n"
            case "blockquote" | "expandable_blockquote":
                inner = re.sub("(?m)^", "> ", inner)
            case "text_link":
                inner = f"[{inner}]({entity['url']})"
            case "text_mention":
                inner = f"@{inner.lstrip('@')}"
                mentions.append(Mention(inner, str(entity["user"]["id"])))
            case _:
                continue
        pieces += [between(done, start), inner]
        done = end
    return "".join([*pieces, between(done, len(units))]).strip("\n"), tuple(mentions)


def _bot_mentions(text: str, me: Bot) -> tuple[Mention, ...]:
    """Any other `@word` stays typed text, since it may be an agent's name.

    Telegram gives no id with a username, so another bot's stands in for its id.
    """
    return tuple(
        Mention(name, me.id if name.lower() == me.label.lower() else name)
        for name in _USERNAME.findall(_CODE.sub(" ", text))
        if name.lower() == me.label.lower() or name.lower().endswith("bot")
    )


def _media(message: Json) -> tuple[Attachment, ...]:
    if "rich_message" in message:
        return tuple(each for b in rich.blocks_in(message["rich_message"]) for each in _media(b))
    if _MEDIA.isdisjoint(message):
        return ()
    if what := next((key for key in _UNREADABLE if key in message), None):
        return (Attachment("other", "", what.replace("_", " ")),)
    if sizes := message.get("photo"):
        best = max(sizes, key=lambda size: size["width"] * size["height"])
        size = best.get("file_size", 0)
        return (Attachment("image", best["file_id"], "photo.jpg", "image/jpeg", size),)
    what = next(key for key in ("voice", "audio", "video", "document") if key in message)
    file = message[what]
    name = file.get("file_name") or {"voice": "voice.ogg", "video": "video.mp4"}.get(what, what)
    media_type, size = file.get("mime_type", ""), file.get("file_size", 0)
    return (attachment_of(file["file_id"], name, media_type, size, voice=what == "voice"),)
