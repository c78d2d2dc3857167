"""Where a message would go: it takes a real message's path, and the commit is left out."""

import re
import secrets
from dataclasses import dataclass

from channels.protocol import EventAccount
from crewgate.message import (
    LOCAL,
    LOCAL_CHAT,
    TOPIC,
    Address,
    ChatKind,
    Event,
    Inbound,
    Mention,
    Sender,
)
from crewgate.phrases import Phrase, Reason
from crewgate.schema import Many, Section
from gateway.core import roster
from gateway.core.intake.accepting import Intake
from gateway.core.principals import OPERATOR
from gateway.team.loading import Team
from routing.bindings import Place
from routing.router import MessageContext
from store import moved_groups, receipts
from store.sql import Tx

NO_ACCOUNT = "no account"  # the tier of a message that could never arrive

_UNKNOWN = Phrase(
    "there is no account `{name}`; the team has {known}",
    "没有 `{name}` 这个账号；现有账号：{known}",
)
_DISABLED = Phrase("the account `{name}` is not enabled", "账号 `{name}` 未启用")
_NONE = Reason("none", "无")


class Probe(Section):
    channel: str = LOCAL
    account: str = ""  # default: the channel's first; on the local channel, the team room
    kind: ChatKind = "direct"
    peer: str = ""
    parent: str = ""
    guild: str = ""
    team: str = ""
    roles: Many[str] = ()
    sender: str = ""  # an id, or a name in `people`
    text: str = ""
    mentions_bot: bool = False
    bindings_only: bool = False


@dataclass(frozen=True, slots=True)
class Explanation:
    agent: str  # the first of `agents`; empty if it wakes nobody
    tier: str
    why: str
    agents: tuple[str, ...] = ()


def explain(tx: Tx, team: Team, intake: Intake, probe: Probe) -> Explanation:
    """It writes what the message would, so run it with `Store.rehearse`."""
    probe = _completed(team, probe)
    if fault := _fault_of_account(team, probe):
        return Explanation("", NO_ACCOUNT, team.crew.say(fault))
    key, address = f"probe-{secrets.token_hex(8)}", _address(team, probe)
    if isinstance(team.config.account(probe.channel, probe.account), EventAccount):
        event = Event(key, "event", address.chat, probe.text, {}, probe.sender)
        intake.accept_all(tx, probe.channel, probe.account, [event])
    else:
        hosted = address.account if probe.channel == LOCAL and address.kind == "direct" else None
        intake.without_commands().accept_message(tx, _message(tx, probe, address, key), hosted)
    receipt = receipts.find(tx, moved_groups.original_address(tx, address), key)
    assert receipt
    return Explanation("".join(receipt.agents[:1]), receipt.tier, receipt.why, receipt.agents)


def ask_bindings(team: Team, probe: Probe) -> Explanation:
    """As if the account existed, the sender were heard and the message were meant for the bot."""
    probe = _completed(team, probe)
    person = team.config.person(probe.channel, Sender(probe.sender))
    chat, is_topic, _ = probe.peer.partition(TOPIC)
    place = Place(
        probe.channel,
        probe.account,
        probe.kind,
        (probe.peer,),
        probe.parent or (chat if is_topic else ""),
        probe.guild,
        probe.team,
        probe.roles,
        (probe.sender, *([person.name] if person else [])),
        team.config.traits(probe.channel).group_is_guild,
        person.agents if person else None,
    )
    found = team.crew.router.decide(place, probe.text, MessageContext())
    return Explanation(
        "".join(found.agents[:1]), found.tier, team.crew.say(found.why), found.agents
    )


def _completed(team: Team, probe: Probe) -> Probe:
    """In a direct chat, the sender and the chat each stand for the other."""
    person, is_direct = team.config.people_by_name.get(probe.sender), probe.kind == "direct"
    sender = next(iter(person.ids.get(probe.channel, ()) if person else ()), probe.sender)
    accounts = team.config.channels.get(probe.channel, {})
    first = next(
        (name for name, each in accounts.items() if each.enabled), next(iter(accounts), "")
    )
    filled = {
        "account": probe.account or first,
        "sender": sender or (probe.peer if is_direct and probe.channel != LOCAL else ""),
        "peer": probe.peer or (sender if is_direct and probe.channel != LOCAL else ""),
    }
    return probe.model_copy(update=filled)


def _fault_of_account(team: Team, probe: Probe) -> Reason | None:
    config, name = team.config, f"{probe.channel}.{probe.account}".rstrip(".")
    if probe.channel == LOCAL:
        if probe.account in ("", "main", *config.by_id):
            return None
        known = [f"{LOCAL}.{agent}" for agent in config.by_id]
    elif account := config.account(probe.channel, probe.account):
        return None if account.enabled else _DISABLED.reason(name=name)
    else:
        known = [f"{channel}.{each}" for channel, each, _ in config.accounts()]
    return _UNKNOWN.reason(name=name, known=", ".join(known[:20]) or _NONE)


def _address(team: Team, probe: Probe) -> Address:
    if probe.channel == LOCAL:
        is_direct = probe.kind == "direct" and probe.account in team.config.by_id
        account, chat = probe.account if is_direct else "main", probe.peer or LOCAL_CHAT
        return Address(LOCAL, account, chat, "direct" if is_direct else "group")
    chat, _, thread = probe.peer.partition(TOPIC)
    if probe.parent and not thread:
        chat, thread = probe.parent, probe.peer
    return Address(probe.channel, probe.account, chat, probe.kind, thread)


def _message(tx: Tx, probe: Probe, address: Address, key: str) -> Inbound:
    """As its adapter would give it: a bot's handle in the text is a native mention."""
    named = {
        account: Mention(found[0], bot.id)
        for account, bot in roster.bots(tx, probe.channel).items()
        if bot.label
        and (found := re.search(rf"{re.escape(bot.label)}(?!\w)", probe.text, re.I | re.A))
    }
    is_operator = probe.channel == LOCAL and not probe.sender
    return Inbound(
        address,
        key,
        OPERATOR.sender if is_operator else Sender(probe.sender),
        probe.text,
        mentions_bot=probe.mentions_bot or probe.account in named,
        mentions=tuple(named.values()),
        guild=probe.guild,
        team=probe.team,
        roles=tuple(probe.roles),
    )
