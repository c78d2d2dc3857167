"""Who is heard: by the team's file, or admitted while the gateway ran. Also the pairing codes."""

import secrets
from dataclasses import replace

from channels.protocol import ChatAccount
from crewgate.errors import NotFoundError
from crewgate.message import Address, Inbound, Sender
from crewgate.phrases import Language, Phrase, Reason
from gateway.team.loading import Team
from routing.access import SenderAccess, check_access
from routing.config import Person
from store import outbox
from store.admissions import AdmittedGroup, AdmittedPerson, Pairing, groups, pairings, people
from store.outbox import Post
from store.sql import Tx

_REMINDER_SECONDS = 60
_MAX_PENDING = 200
_NO_ACCOUNT = ChatAccount(require_mention=False)  # the local channel has no settings
_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # none that look alike

_CODE = Phrase(
    "I don't know you yet. Ask whoever runs this bot to run `crewgate pair approve {code}`.",
    "我还不认识你。请让管理员运行 `crewgate pair approve {code}`。",
)
_WELCOME = Phrase("You are in. Please send your message again.", "配对成功，请重新发送你的消息。")


def paired_as(tx: Tx, channel: str, sender: Sender) -> str | None:
    """ "admin" or "member". One pairing holds on all of a channel's bots."""
    return next(
        (found.role for each in sender.ids if (found := people.get(tx, channel, each))), None
    )


def chat_settings(team: Team, message: Inbound) -> ChatAccount:
    account = team.config.account(message.address.channel, message.address.account)
    return account if isinstance(account, ChatAccount) else _NO_ACCOUNT


def access_of(tx: Tx, team: Team, message: Inbound, person: Person | None) -> SenderAccess:
    address, settings = message.address, chat_settings(team, message)
    return check_access(
        message,
        team.config.traits(address.channel),
        person=person,
        allow_from=settings.allowed_senders,
        groups=settings.allowed_groups,
        paired_as=paired_as(tx, address.channel, message.sender),
        group_admitted=address.kind == "group" and is_group_admitted(tx, address),
    )


def is_group_admitted(tx: Tx, address: Address) -> bool:
    return any(groups.get(tx, address.channel, chat) for chat in address.chat_ids)


def admit_group(tx: Tx, address: Address) -> None:
    groups.put(tx, AdmittedGroup(address.channel, address.chat))


def admitted(tx: Tx) -> dict[str, str]:
    """`channel:id`, and whether it is an admin, a member or a group."""
    roles = {f"{each.channel}:{each.sender}": each.role for each in people.all(tx)}
    return roles | {f"{each.channel}:{each.chat}": "group" for each in groups.all(tx)}


def names(tx: Tx) -> dict[str, str]:
    """Of the admitted people, by `channel:id`."""
    return {f"{each.channel}:{each.sender}": each.name for each in people.all(tx) if each.name}


def revoke(tx: Tx, who: str) -> list[str]:
    """By `channel:id`, a bare id, or a pending code."""
    keys = [key for key in admitted(tx) if who in (key, key.partition(":")[2])]
    keys += [f"{p.channel}:{p.sender}" for p in pending(tx) if p.code == who.upper()]
    if not keys:
        raise NotFoundError(
            Reason(
                f"Nobody is admitted as `{who}`. See `crewgate pair list`.",
                f"`{who}` 不在已准入的名单中。见 `crewgate pair list`。",
            )
        )
    for key in keys:
        for table in (people, groups, pairings):
            table.drop(tx, *key.split(":", 1))
    return keys


def pending(tx: Tx) -> list[Pairing]:
    """A code lasts until it is used or dismissed: it admits nobody without an admin."""
    to_the_wall_clock = tx.now - tx.steady
    dated = (replace(p, asked_at=p.asked_at + to_the_wall_clock) for p in pairings.all(tx))
    return sorted(dated, key=lambda p: p.asked_at)


def strangers(tx: Tx, team: Team) -> list[Pairing]:
    """Those with a code, except any whom the team's file has let in since."""

    def is_listed(each: Pairing) -> bool:
        message = Inbound(
            Address(each.channel, each.account, each.chat), "", Sender(each.sender), ""
        )
        return check_access(
            message,
            team.config.traits(each.channel),
            person=team.config.person(each.channel, message.sender),
            allow_from=chat_settings(team, message).allowed_senders,
            groups=(),
            paired_as=None,
            group_admitted=False,
        ).heard

    return [each for each in pending(tx) if not is_listed(each)]


def offer_code(tx: Tx, message: Inbound, language: Language) -> None:
    address, sender = message.address, message.sender
    code, asked_at = "".join(secrets.choice(_ALPHABET) for _ in range(8)), tx.steady
    last = pairings.get(tx, address.channel, sender.id)
    if last:
        if tx.steady - last.told_at < _REMINDER_SECONDS and last.account == address.account:
            return
        code, asked_at = last.code, last.asked_at
    else:
        kept = {each.code for each in pending(tx)[1 - _MAX_PENDING :]}
        for each in pairings.all(tx):
            if each.code not in kept:
                pairings.drop(tx, each.channel, each.sender)
    where = (address.account, address.chat)
    pairings.put(
        tx, Pairing(address.channel, sender.id, code, *where, sender.name, asked_at, tx.steady)
    )
    outbox.add(tx, Post(address, _CODE(language, code=code)))


def approve(tx: Tx, code: str, admin: bool, language: Language) -> Pairing:
    pairing = next((each for each in pending(tx) if each.code == code.strip().upper()), None)
    if pairing is None or not pairings.drop(tx, pairing.channel, pairing.sender):
        raise NotFoundError(
            Reason(
                f"No pairing code `{code}` is waiting. See `crewgate pair list`.",
                f"没有等待中的配对码 `{code}`。见 `crewgate pair list`。",
            )
        )
    role = "admin" if admin else "member"
    people.put(tx, AdmittedPerson(pairing.channel, pairing.sender, role, pairing.name))
    outbox.add(
        tx, Post(Address(pairing.channel, pairing.account, pairing.chat), _WELCOME(language))
    )
    return pairing
