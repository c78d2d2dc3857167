"""From a session or an API token to a principal, by the team as it is now."""

import hashlib
import secrets
from dataclasses import replace
from typing import Any

from crewgate.message import Inbound, Sender, chat_of
from gateway.core.intake import admission
from gateway.core.principals import OPERATOR, PERSON_PREFIX, SCRIPT_PREFIX, Admin, Principal
from gateway.team.loading import Team
from store import console_sessions, visibility
from store.console_sessions import NEVER, Credential, Holder, Kind
from store.sql import Tx
from store.visibility import Visible

TOKEN_PREFIX = "cg_"
LINK_SECONDS = 600
# Where the platform must be asked who may read a group, only recent groups are worth a call.
PRESENT_SECONDS = 86400


def digest(secret: str) -> str:
    """What is stored of a secret, so that a copy of the database signs nobody in."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue(tx: Tx, kind: Kind, holder: Holder, label: str = "", made_by: str = "") -> str:
    """A new link's or API token's secret, which is not kept."""
    secret = (TOKEN_PREFIX if kind == "token" else "") + secrets.token_hex(24)
    ends = NEVER if kind == "token" else tx.now + LINK_SECONDS
    new = Credential(digest(secret), kind, holder, label, made_by, tx.now, ends)
    console_sessions.begin(tx, new)
    return secret


def principal(tx: Tx, team: Team, credential: str, kind: Kind | None = None) -> Principal | None:
    """As far as the store knows. `membership.principal` completes a member's chats."""
    found = console_sessions.find(tx, credential)
    who = identify(tx, team, found.holder) if found and kind in (None, found.kind) else None
    if who is None:
        return None
    sees = who.sees if who.admin else _chats_of(tx, team, who)
    return replace(who, credential=credential, sees=sees)


def identify(tx: Tx, team: Team, holder: Holder) -> Principal | None:
    """Who that is, without looking up a member's chats."""
    if holder == Holder():
        return OPERATOR
    if holder.maker and not isinstance(identify(tx, team, holder.maker), Admin):
        return None
    if holder.script:
        return Admin(id=SCRIPT_PREFIX + holder.script, name=holder.script)
    config, chat, sender = team.config, holder.chat, holder.sender
    if not (chat and sender):
        if (person := config.people_by_name.get(holder.person)) is None:
            return None
        accounts, admin, key, name = {}, person.admin, "", ""
    else:
        person = config.person(chat.channel, sender)
        access = admission.access_of(tx, team, Inbound(chat, "", sender, ""), person)
        # Still being heard, as under `allow_from: "*"`, does not undo a removal.
        unlisted = holder.person and holder.person != (person and person.name)
        unpaired = holder.paired and not (person or admission.paired_as(tx, chat.channel, sender))
        if unlisted or unpaired or not access.heard:
            return None
        accounts, admin = {chat.channel: sender}, access.admin
        key, name = f"{chat.channel}:{sender.id}", sender.name
    known: dict[str, Any] = {"id": key, "name": name, "accounts": accounts}
    if person:
        for channel, listed in person.ids.items():
            if ids := [*(accounts[channel].ids if channel in accounts else ()), *listed]:
                accounts[channel] = Sender(ids[0], person.name, tuple(ids[1:]))
        known |= {"id": PERSON_PREFIX + person.name, "name": person.name, "person": person.name}
    return Admin(**known) if admin else Principal(**known, sees=Visible())


def _chats_of(tx: Tx, team: Team, who: Principal) -> Visible:
    chats, rooms = set[str](), set[str]()
    starts: dict[str, visibility.Start] = {}
    for channel, sender in who.accounts.items():
        traits = team.config.traits(channel)
        since = tx.now - PRESENT_SECONDS if traits.hides_departures else 0
        for author in set(sender.ids):
            found = visibility.rooms_of(tx, channel, author, since)
            if traits.private_topics:
                rooms.update(found)
            else:
                chats.update(map(chat_of, found))
        if traits.hides_history:
            starts |= visibility.starts_of(tx, channel, sender, chats | rooms)
    return Visible(frozenset(chats), frozenset(rooms), starts=starts)


def seen_by_members(tx: Tx, team: Team) -> set[Visible]:
    """By each member who is signed in or has a token."""
    holders = {each.holder for each in console_sessions.all_open(tx)}
    found = (identify(tx, team, holder) for holder in holders)
    return {_chats_of(tx, team, who) for who in found if who and not who.admin}


def end_those_of_removed(tx: Tx, team: Team) -> None:
    """For good: admitting the person again does not bring them back."""
    for each in console_sessions.all_open(tx):
        if identify(tx, team, each.holder) is None:
            console_sessions.end(tx, each.id)
