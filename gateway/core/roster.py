"""Who our bots are on their platforms, which groups they are in, and how they mention people."""

import json
from dataclasses import asdict

from channels.protocol import Bot, ChatAccount
from crewgate.message import Address, Sender
from gateway.team.config import TeamConfig
from routing.config import Person
from store import kv
from store.sql import Tx

_IN = "in"
_ABSENCE_SECONDS = 3600  # then try again: not every app is told when it is added


def note_bot(tx: Tx, channel: str, account: str, bot: Bot) -> None:
    kv.put(tx, f"bots:{channel}", account, json.dumps(asdict(bot)))


def bots(tx: Tx, channel: str) -> dict[str, Bot]:
    stored = kv.in_scope(tx, f"bots:{channel}")
    return {account: Bot(**json.loads(value)) for account, value in stored.items()}


def note_presence(tx: Tx, address: Address, present: bool) -> None:
    kv.put(tx, f"bots in:{address.chat_key}", address.account, _IN if present else str(tx.steady))


def presence(tx: Tx, address: Address) -> dict[str, bool]:
    """By account, as far as we know."""
    return {
        account: value == _IN
        for account, value in kv.in_scope(tx, f"bots in:{address.chat_key}").items()
        if value == _IN or tx.steady - float(value) < _ABSENCE_SECONDS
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
    scope, mention_id = f"ids:{address.channel}:{address.account}", sender.ids[:2][-1]
    if kv.get(tx, scope, person.name) != mention_id:
        kv.put(tx, scope, person.name, mention_id)


def mention_id(tx: Tx, config: TeamConfig, address: Address, name: str) -> str | None:
    person, account = (
        config.people_by_name.get(name),
        config.account(address.channel, address.account),
    )
    if not (person and isinstance(account, ChatAccount)):
        return None
    known = kv.get(tx, f"ids:{address.channel}:{address.account}", name)
    return known or account.mention_id(person.ids.get(address.channel, ()))
