"""Decides whose messages are accepted. By default, nobody's are."""

from collections.abc import Collection
from dataclasses import dataclass

from crewgate.message import LOCAL, Address, ChannelTraits, Inbound
from crewgate.phrases import Reason
from routing.config import Person


@dataclass(frozen=True, slots=True)
class SenderAccess:
    heard: bool
    why: Reason
    admin: bool = False


def topic_of(address: Address, traits: ChannelTraits) -> str:
    """As files name it."""
    thread = address.thread or (traits.default_topic if address.kind == "group" else "")
    return f"{address.chat}:topic:{thread}" if thread else ""


def _places(message: Inbound, traits: ChannelTraits) -> tuple[str, ...]:
    """The words that may follow `in` in an `allow_from` entry and match this message."""
    address = message.address
    if address.kind == "direct":
        return ("direct",)
    return ("groups", *address.chat_ids, message.guild, topic_of(address, traits))


def check_access(
    message: Inbound,
    traits: ChannelTraits,
    *,
    person: Person | None,
    allow_from: Collection[str],
    groups: Collection[str],
    paired_as: str | None,
    group_admitted: bool,
) -> SenderAccess:
    address, sender = message.address, message.sender
    admin = paired_as == "admin" or bool(person and person.admin)
    if address.channel == LOCAL:
        return SenderAccess(True, Reason("holds the gateway's token", "持有网关的令牌"), admin=True)
    if sender.is_bot:
        return SenderAccess(
            False,
            Reason(
                "sent by a bot; hand-offs happen inside the gateway",
                "消息来自机器人，而成员间的交接只在网关内部进行",
            ),
        )
    if person or paired_as:
        return SenderAccess(
            True,
            Reason("listed in `people`", "已列在 `people` 中")
            if person
            else Reason("paired", "已配对"),
            admin,
        )
    if any(each in allow_from for each in ("*", *sender.ids)):
        return SenderAccess(True, Reason("listed in `allow_from`", "已列在 `allow_from` 中"))
    places = _places(message, traits)
    if any(f"{who} in {where}" in allow_from for who in ("*", *sender.ids) for where in places):
        return SenderAccess(
            True, Reason("listed in `allow_from` for this chat", "已列在本会话的 `allow_from` 中")
        )
    if address.kind == "direct":
        why = Reason(
            "the sender is not in `people` or `allow_from`, and is not paired",
            "发送者不在 `people` 或 `allow_from` 中，也没有配对",
        )
        return SenderAccess(False, why)
    if group_admitted or any(each in groups for each in ("*", *places)):
        return SenderAccess(True, Reason("the group is admitted", "本群已放行"))
    why = Reason(
        "neither the sender nor the group is admitted; an admin can send /allow",
        "发送者和本群都未放行，管理员可发送 /allow",
    )
    return SenderAccess(False, why)
