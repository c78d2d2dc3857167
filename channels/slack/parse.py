"""Turns Socket Mode envelopes into inbound events."""

import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from channels.incoming import Json, attachment_of, quote_forwarded
from channels.protocol import Bot
from crewgate.message import (
    Address,
    Attachment,
    ChatChange,
    Departure,
    Inbound,
    InboundEvent,
    Mention,
    Recall,
    Sender,
)

_USER_MESSAGES = (None, "file_share", "thread_broadcast", "me_message", "bot_message")
_USER = re.compile(r"<@(\w+)(?:\|[^<>]*)?>")
_TAG = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_MAX_LOOKUPS = 5


@dataclass(frozen=True)
class SlackParser:
    account: str
    me: Bot
    bot_id: str
    name_of: Callable[[str], Awaitable[str]]
    title_of: Callable[[str], str]
    commands: Collection[str]

    async def read(self, envelope: Json) -> InboundEvent | None:
        payload = envelope.get("payload", {})
        match envelope.get("type"):
            case "events_api":
                return await self.event(payload["event"], payload.get("team_id", ""))
            case "interactive" if payload["type"] == "block_actions":
                return await self._button_press(payload)
            case "slash_commands":
                return await self._slash_command(payload)
        return None

    async def event(self, event: Json, team: str) -> InboundEvent | None:
        match event["type"]:
            # One post can raise both, under one `ts`.
            case "message" | "app_mention" if event.get("subtype") in _USER_MESSAGES:
                # A post under an agent's name has no user.
                is_ours = event.get("user") == self.me.id or event.get("bot_id") == self.bot_id
                return None if is_ours else await self._message(event, team)
            case "message" if event.get("subtype") == "message_deleted":
                return Recall(self._address(event["channel"]), event["deleted_ts"])
            case "message" if event.get("subtype") in ("channel_leave", "group_leave"):
                return self._departure(event, event["ts"])
            case "member_left_channel":  # a workspace may hide the message above
                return self._departure(event)
            case "member_joined_channel" if event["user"] == self.me.id:
                by = await self._person(event["inviter"]) if event.get("inviter") else None
                return ChatChange(self._address(event["channel"]), "joined", by)
            case "channel_left" | "group_left":
                return ChatChange(self._address(event["channel"]), "left")
        return None

    def _departure(self, event: Json, ts: str = "") -> Departure:
        return Departure(self._address(event["channel"]), (Sender(event["user"]),), ts)

    async def _message(self, event: Json, team: str) -> Inbound:
        bot = event.get("bot_id")
        sender = Sender(bot, is_bot=True) if bot else await self._person(event["user"])
        written, address = event.get("text", ""), self._address(event["channel"], event)
        users = _USER.findall(written)
        labels = {self.me.id: self.me.label}
        for user in list(dict.fromkeys(users))[: 0 if bot else _MAX_LOOKUPS]:
            labels[user] = labels.get(user) or f"@{await self.name_of(user) or user}"
        text = _USER.sub(lambda tag: labels.get(tag[1], f"@{tag[1]}"), written)
        text, files = plain_text(text), list(event.get("files", ()))
        for shared in event.get("attachments", ()):
            if shared.get("is_share"):
                quote, author = plain_text(shared.get("text", "")), shared.get("author_name", "")
                text = f"{text}\n{quote_forwarded(quote, author)}".lstrip()
                files += shared.get("files", ())
        attachments = tuple(map(file_attachment, files))
        if address.thread and event.get("parent_user_id", self.me.id) != self.me.id:
            attachments += (Attachment("quote", address.thread),)
        return Inbound(
            address,
            event["ts"],
            sender,
            text,
            mentions_bot=self.me.id in users,
            mentions=tuple(Mention(labels.get(user, f"@{user}"), user) for user in users),
            reply_to=address.thread,  # a thread is Slack's only kind of reply
            team=team,
            attachments=attachments,
            chat_title=self.title_of(address.chat) if address.kind == "group" else "",
        )

    async def _button_press(self, payload: Json) -> Inbound:
        action, message = payload["actions"][0], payload["message"]
        return Inbound(
            self._address(payload["channel"]["id"], message),
            f"press:{payload.get('trigger_id') or action['action_ts']}",
            await self._person(payload["user"]["id"]),
            action["value"],
            mentions_bot=True,
            reply_to=message["ts"],
            team=(payload.get("team") or {}).get("id", ""),
        )

    async def _slash_command(self, payload: Json) -> Inbound:
        """Slack reserves `/status`, so our commands follow the app's own, as in `/crew status`."""
        command, text = payload["command"], _unescaped(payload.get("text", ""))
        if command[1:] in self.commands:
            text = f"{command} {text}"
        elif (text.split() or ["help"])[0].lower() in self.commands:
            text = f"/{text.strip() or 'help'}"
        return Inbound(
            self._address(payload["channel_id"]),
            f"command:{payload['trigger_id']}",
            await self._person(payload["user_id"]),
            text.strip(),
            mentions_bot=True,
            team=payload.get("team_id", ""),
        )

    async def _person(self, user: str) -> Sender:
        return Sender(user, await self.name_of(user), is_bot=user == "USLACKBOT")

    def _address(self, channel: str, message: Json | None = None) -> Address:
        thread = message.get("thread_ts", "") if message else ""
        thread = "" if message and thread == message.get("ts") else thread
        direct = channel.startswith("D")
        return Address("slack", self.account, channel, "direct" if direct else "group", thread)


def plain_text(text: str) -> str:
    return _unescaped(_TAG.sub(_tag_text, text))


def _tag_text(tag: re.Match[str]) -> str:
    target, shown = tag.groups()
    if target[0] in "#!":  # a channel, or a broadcast such as @here, which must address no agent
        return f"#{shown or target[1:]}" if target[0] == "#" else (shown or target[1:]).lstrip("@")
    return f"[{shown}]({target})" if shown and not target.endswith(shown) else shown or target


def _unescaped(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def file_attachment(file: Json) -> Attachment:
    url = file.get("url_private_download") or file.get("url_private", "")
    name, voice = file.get("name", ""), file.get("subtype") == "slack_audio"
    return attachment_of(url, name, file.get("mimetype", ""), file.get("size", 0), voice=voice)
