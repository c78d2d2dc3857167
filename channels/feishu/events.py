"""Turns Feishu's events into inbound events."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from channels.feishu.content import MessageContent
from channels.feishu.names import NameCache
from channels.feishu.topics import TopicGroups
from channels.incoming import skipping_unreadable
from channels.protocol import Bot, Port
from crewgate.message import (
    Address,
    Attachment,
    ChatChange,
    ChatKind,
    Departure,
    Inbound,
    InboundEvent,
    Recall,
    Sender,
)
from crewgate.phrases import Phrase

MESSAGE, PRESS = "im.message.receive_v1", "card.action.trigger"
JOINED, REMOVED = "im.chat.member.bot.added_v1", "im.chat.member.bot.deleted_v1"
DISBANDED, RECALLED = "im.chat.disbanded_v1", "im.message.recalled_v1"
DEPARTURES = ("im.chat.member.user.deleted_v1", "im.chat.member.user.withdrawn_v1")

_PRESSED = Phrase("Received", "已收到")


@dataclass(frozen=True, slots=True)
class ParsedEvent:
    inbound: Inbound | ChatChange | Departure | Recall | None = None
    answer: Mapping[str, Any] = field(default_factory=dict)  # the response to Feishu
    topic: str = ""  # the thread to use if the group turns out to be a topic group


def button_value(command: str, address: Address) -> dict[str, str]:
    """A press event names only its chat, so the button's value carries the rest of the address."""
    person = address.chat_ids[0] if address.kind == "direct" else ""
    return {"command": command, "person": person, "thread": address.thread}


def message_of(inbound_id: str) -> str:
    """The message to reply to. A button press's id starts with the id of its card."""
    return inbound_id.partition("#")[0]


class FeishuParser:
    def __init__(self, port: Port, bot: Bot, names: NameCache, topic_groups: TopicGroups) -> None:
        self._port, self.bot, self._names, self._topic_groups = port, bot, names, topic_groups

    async def accept(self, *events: ParsedEvent) -> None:
        parsed = [(each.inbound, each.topic) for each in events if each.inbound]
        for inbound, topic in parsed:
            if topic:
                self._topic_groups.refresh_if_due(inbound.address.chat)
            elif isinstance(inbound, Inbound) and inbound.address.thread == inbound.id:
                self._topic_groups.refresh_if_due(inbound.address.chat, opens_topic=True)
        since = time.monotonic()  # those look-ups run beside this one, and share its time
        named = await self._names.add_names([inbound for inbound, _ in parsed])
        await self._topic_groups.wait_for((n.address.chat for n, topic in parsed if topic), since)
        await self._port.accept(*map(self._with_group, named, (topic for _, topic in parsed)))

    def _with_group(self, inbound: InboundEvent, topic: str) -> InboundEvent:
        if not isinstance(inbound, Inbound) or (address := inbound.address).kind == "direct":
            return inbound
        if topic and address.chat in self._topic_groups:
            address = replace(address, thread=topic)
        title = self._topic_groups.title_of(address.chat)
        return replace(inbound, address=address, chat_title=title)

    def read(self, envelope: Any) -> ParsedEvent:
        """An event that we do not know or cannot read is dropped: it would only come again."""
        with skipping_unreadable(self._port.channel, self._port.account):
            header, event = envelope.get("header", {}), envelope.get("event")
            kind = header.get("event_type")
            if kind == MESSAGE:
                return self._message(header, event)
            if kind == PRESS:
                toast = {"type": "info", "content": _PRESSED(self._port.language)}
                return ParsedEvent(self._button_press(header, event), {"toast": toast})
            if kind == RECALLED:
                return ParsedEvent(Recall(self._address(event["chat_id"]), event["message_id"]))
            if kind in DEPARTURES:
                people = tuple(_sender(each["user_id"]) for each in event["users"])
                return ParsedEvent(Departure(self._address(event["chat_id"]), people))
            if kind in (JOINED, REMOVED, DISBANDED):
                by = _sender(ids) if (ids := event.get("operator_id")) else None
                address = self._address(event["chat_id"])
                return ParsedEvent(ChatChange(address, "joined" if kind == JOINED else "left", by))
        return ParsedEvent()

    def _message(self, header: Mapping[str, Any], event: Mapping[str, Any]) -> ParsedEvent:
        message, sender = event["message"], event["sender"]
        own_id, kind = message["message_id"], message["message_type"]
        if kind == "system":
            return ParsedEvent()
        content = MessageContent(own_id, kind, message["content"], message.get("mentions"))
        # A topic's id is that of its first message, since bots cannot reply to a thread_id.
        first = message.get("root_id") or own_id
        thread = first if message.get("thread_id") else ""
        direct, parent = message["chat_type"] == "p2p", message.get("parent_id") or ""
        who = _sender(sender["sender_id"], is_bot=sender.get("sender_type", "user") != "user")
        inbound = Inbound(
            self._address(message["chat_id"], thread, who.id if direct else ""),
            own_id,
            who,
            content.text,
            mentions_bot=any(each.id == self.bot.id for each in content.mentions),
            mentions=tuple(content.mentions),
            reply_to=parent,
            guild="" if direct else message["chat_id"],
            team=header.get("tenant_key") or "",
            attachments=(*content.attachments, *([Attachment("quote", parent)] if parent else [])),
        )
        return ParsedEvent(inbound, topic="" if direct or thread else first)

    def _button_press(self, header: Mapping[str, Any], event: Mapping[str, Any]) -> Inbound:
        value, context = event["action"]["value"], event["context"]
        card, chat = context["open_message_id"], context["open_chat_id"]
        who, direct = _sender(event["operator"]), bool(value["person"])
        person = value["person"] if value["person"] in who.ids else who.id
        return Inbound(
            self._address(chat, value["thread"], person if direct else ""),
            f"{card}#{header['event_id']}",
            who,
            str(value["command"]),
            mentions_bot=not direct,
            reply_to=card,
            guild="" if direct else chat,
            team=header.get("tenant_key") or "",
        )

    def _address(self, chat: str, thread: str = "", person: str = "") -> Address:
        """A direct chat is keyed by the person's id, as in `deliver_to`, so both share a transcript."""
        kind: ChatKind = "direct" if person else "group"
        return Address(self._port.channel, self._port.account, chat, kind, thread, person)


def _sender(ids: Mapping[str, Any], is_bot: bool = False) -> Sender:
    first, *others = filter(None, map(ids.get, ("union_id", "open_id")))
    if others and ids.get("user_id"):
        others.append(ids["user_id"])
    return Sender(first, other_ids=tuple(others), is_bot=is_bot)
