"""Decides whose messages are accepted. By default, nobody's are."""

from collections.abc import Collection
from dataclasses import dataclass

from crewgate.message import LOCAL, Address, ChannelTraits, Inbound
from routing.config import Person


@dataclass(frozen=True, slots=True)
class SenderAccess:
    heard: bool
    why: str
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
        return SenderAccess(True, "holds the gateway's token", admin=True)
    if sender.is_bot:
        return SenderAccess(False, "sent by a bot; hand-offs happen inside the gateway")
    if person or paired_as:
        return SenderAccess(True, "listed in `people`" if person else "paired", admin)
    if any(each in allow_from for each in ("*", *sender.ids)):
        return SenderAccess(True, "listed in `allow_from`")
    places = _places(message, traits)
    if any(f"{who} in {where}" in allow_from for who in ("*", *sender.ids) for where in places):
        return SenderAccess(True, "listed in `allow_from` for this chat")
    if address.kind == "direct":
        why = "the sender is not in `people` or `allow_from`, and is not paired"
        return SenderAccess(False, why)
    if group_admitted or any(each in groups for each in ("*", *places)):
        return SenderAccess(True, "the group is admitted")
    why = "neither the sender nor the group is admitted; an admin can send /allow"
    return SenderAccess(False, why)
