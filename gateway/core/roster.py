"""Who our bots are on their platforms, which groups they are in, and how they mention people."""

from channels.protocol import Bot, ChatAccount
from crewgate.message import Address, Sender
from gateway.team.config import TeamConfig
from routing.config import Person
from store import kv
from store.presence import KnownBot, Membership, known_bots, memberships
from store.sql import Tx

_MENTION_IDS = kv.Namespace("ids", str)  # within a channel and account, by a person's name
_ABSENCE_SECONDS = 3600  # then try again: not every app is told when it is added


def note_bot(tx: Tx, channel: str, account: str, bot: Bot) -> None:
    known_bots.put(tx, KnownBot(channel, account, bot.id, bot.label))


def bots(tx: Tx, channel: str) -> dict[str, Bot]:
    return {bot.account: Bot(bot.platform_id, bot.label) for bot in known_bots.all(tx, channel)}


def note_presence(tx: Tx, address: Address, present: bool) -> None:
    memberships.put(
        tx, Membership(address.chat_key, address.account, None if present else tx.steady)
    )


def presence(tx: Tx, address: Address) -> dict[str, bool]:
    """By account, as far as we know."""
    return {
        each.account: each.left_at is None
        for each in memberships.all(tx, address.chat_key)
        if each.left_at is None or tx.steady - each.left_at < _ABSENCE_SECONDS
    }


def accounts_in(config: TeamConfig, address: Address, known: dict[str, bool]) -> list[str]:
    """A bot that hears only its mentions may never have written; its `groups` vouch for it."""
    return [
        name
        for name, account in config.channels.get(address.channel, {}).items()
        if isinstance(account, ChatAccount)
        and known.get(name, address.chat_ids[0] in account.groups)
    ]


def note_person(tx: Tx, address: Address, person: Person, sender: Sender) -> None:
    _MENTION_IDS.within(address.channel, address.account).change(
        tx, person.name, sender.ids[:2][-1]
    )


def mention_id(tx: Tx, config: TeamConfig, address: Address, name: str) -> str | None:
    person, account = (
        config.people_by_name.get(name),
        config.account(address.channel, address.account),
    )
    if not (person and isinstance(account, ChatAccount)):
        return None
    known = _MENTION_IDS.within(address.channel, address.account).get(tx, name)
    return known or account.mention_id(person.ids.get(address.channel, ()))


def mention_id_among(config: TeamConfig, address: Address, ids: tuple[str, ...]) -> str | None:
    """For someone who is not in `people`."""
    account = config.account(address.channel, address.account)
    return account.mention_id(ids) if isinstance(account, ChatAccount) else None
