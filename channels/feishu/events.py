"""Turns Feishu's events into the gateway's news."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from channels.feishu.content import Content
from channels.feishu.names import Names
from channels.feishu.topics import TopicGroups
from channels.incoming import skipping_unreadable
from channels.protocol import Bot, Port
from crewgate.message import Address, Attachment, ChatChange, Inbound, InboundEvent, Sender
from crewgate.phrases import Phrase

MESSAGE, PRESS = "im.message.receive_v1", "card.action.trigger"
JOINED, REMOVED = "im.chat.member.bot.added_v1", "im.chat.member.bot.deleted_v1"
DISBANDED = "im.chat.disbanded_v1"

_PRESSED = Phrase("Received", "已收到")


@dataclass(frozen=True, slots=True)
class Heard:
    news: Inbound | ChatChange | None = None
    answer: Mapping[str, Any] = field(default_factory=dict)  # what Feishu is told
    topic: str = ""  # of a group's message that names none, if that group is made of topics


def button_value(command: str, address: Address) -> dict[str, str]:
    """A press names only its chat, so the button carries the rest of its address."""
    person = address.chat_ids[0] if address.kind == "direct" else ""
    return {"command": command, "person": person, "thread": address.thread}


def message_of(inbound_id: str) -> str:
    """A press's id starts with that of its card, which answers can reply to."""
    return inbound_id.partition("#")[0]


class Events:
    def __init__(self, port: Port, bot: Bot, names: Names, topic_groups: TopicGroups) -> None:
        self._port, self.bot, self._names, self._topic_groups = port, bot, names, topic_groups

    async def accept(self, *events: Heard) -> None:
        heard = [(each.news, each.topic) for each in events if each.news]
        for news, topic in heard:
            if topic:
                self._topic_groups.notice(news.address.chat)
            elif isinstance(news, Inbound) and news.address.thread == news.id:
                self._topic_groups.notice(news.address.chat, opens_topic=True)
        since = time.monotonic()  # those look-ups run beside this one, and share its time
        named = await self._names.added_to([news for news, _ in heard])
        await self._topic_groups.wait_for((n.address.chat for n, topic in heard if topic), since)
        await self._port.accept(*map(self._placed, named, (topic for _, topic in heard)))

    def _placed(self, news: InboundEvent, topic: str) -> InboundEvent:
        if topic and isinstance(news, Inbound) and news.address.chat in self._topic_groups:
            return replace(news, address=replace(news.address, thread=topic))
        return news

    def read(self, envelope: Any) -> Heard:
        """An event that we do not know or cannot read is dropped: it would only come again."""
        with skipping_unreadable(self._port.channel, self._port.account):
            header, event = envelope.get("header", {}), envelope.get("event")
            kind = header.get("event_type")
            if kind == MESSAGE:
                return self._message(header, event)
            if kind == PRESS:
                toast = {"type": "info", "content": _PRESSED(self._port.language)}
                return Heard(self._press(header, event), {"toast": toast})
            if kind in (JOINED, REMOVED, DISBANDED):
                by = _sender(ids) if (ids := event.get("operator_id")) else None
                address = self._address(event["chat_id"])
                return Heard(ChatChange(address, "joined" if kind == JOINED else "left", by))
        return Heard()

    def _message(self, header: Mapping[str, Any], event: Mapping[str, Any]) -> Heard:
        message, sender = event["message"], event["sender"]
        own_id, kind = message["message_id"], message["message_type"]
        if kind == "system":
            return Heard()
        content = Content(own_id, kind, message["content"], message.get("mentions"))
        # A topic goes by its first message: any bot can reply to that, and none to a thread_id.
        first = message.get("root_id") or own_id
        thread = first if message.get("thread_id") else ""
        direct, parent = message["chat_type"] == "p2p", message.get("parent_id") or ""
        who = _sender(sender["sender_id"], is_bot=sender.get("sender_type", "user") != "user")
        news = Inbound(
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
        return Heard(news, topic="" if direct or thread else first)

    def _press(self, header: Mapping[str, Any], event: Mapping[str, Any]) -> Inbound:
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
        """A direct chat goes by its person, as in `deliver_to`, so that both are one room."""
        port = self._port
        return Address(
            port.channel, port.account, chat, "direct" if person else "group", thread, person
        )


def _sender(ids: Mapping[str, Any], is_bot: bool = False) -> Sender:
    first, *others = filter(None, map(ids.get, ("union_id", "open_id")))
    if others and ids.get("user_id"):
        others.append(ids["user_id"])
    return Sender(first, other_ids=tuple(others), is_bot=is_bot)
