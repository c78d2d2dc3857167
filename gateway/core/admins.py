"""Tells the admins, in their direct chats, of what needs a person."""

from collections.abc import Iterator
from dataclasses import replace

from channels.protocol import ChatAccount
from crewgate.message import Address, Sender
from gateway.core.intake import admission
from gateway.team.loading import Team
from store import kv, outbox
from store.outbox import Post
from store.sql import Tx

_CHATS = kv.Namespace("admins' chats", tuple[Address, Sender])
_TOLD = kv.Marks("admins were told")


def note_chat(tx: Tx, address: Address, sender: Sender) -> None:
    name = f"{address.channel}:{address.account}:{sender.id}"
    if _CHATS.get(tx, name) is None:
        _CHATS.put(tx, name, (replace(address, thread=""), sender))


def tell_admins(
    tx: Tx, team: Team, text: str, *, about: str, every: float, avoid: tuple[str, str] | None = None
) -> bool:
    """Once in `every` seconds for each thing it is `about`, if possible not through `avoid`.

    False if it is too soon.
    """
    tx.lock(_TOLD.scope)
    if not _TOLD.once_every(tx, about, every):
        return False
    chats: dict[str, list[Address]] = {}
    for admin, address in ways_to_admins(tx, team):
        chats.setdefault(admin, []).append(address)
    for addresses in chats.values():
        best = min(addresses, key=lambda each: (each.channel, each.account) == avoid)
        outbox.add(tx, Post(best, text))
    return True


def ways_to_admins(tx: Tx, team: Team) -> Iterator[tuple[str, Address]]:
    """Chats that they have written in come first: a bot cannot always open a new one."""
    config = team.config
    for address, sender in _CHATS.all(tx).values():
        person = config.person(address.channel, sender)
        paired_as = admission.paired_as(tx, address.channel, sender)
        still_admin = paired_as == "admin" or (person and person.admin)
        bot = config.account(address.channel, address.account)
        if still_admin and bot and bot.enabled:
            yield person.name if person else sender.id, address
    for person in filter(lambda each: each.admin, config.people):
        for channel, account, settings in config.accounts():
            for each in person.ids.get(channel, ()):
                if isinstance(settings, ChatAccount) and settings.kind_of(each) == "direct":
                    yield person.name, Address(channel, account, each)
