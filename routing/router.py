"""Decides who answers a message: a mention or reply, then `/agent`, then the bindings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from crewgate.message import LOCAL, ChannelTraits, Inbound
from routing.access import topic_of
from routing.bindings import Bindings, Place, RoutingDecision
from routing.config import Binding, Person
from routing.mentions import NameIndex
from routing.words import in_word


@dataclass(frozen=True, slots=True)
class MessageContext:
    """What the gateway knows about a message beyond its text."""

    woken: bool = True  # an agent should answer even if the text names none
    mentions_bot: bool = False
    for_our_other_bot: bool = False  # it mentions, or replies to, another of our bots
    other_accounts: Collection[str] = ()  # our other bots in this chat
    replied_agent: str | None = None
    reply_invited: bool = False
    choice: str | None = None


def typed_text(message: Inbound) -> str:
    """The text without native mentions: someone called PM is not the agent PM."""
    text = message.text
    for mention in message.mentions:
        if mention.id != mention.label:  # without an id it was only typed, and may be an agent
            text = _remove_label(text, mention.label).lstrip(" ,:，：")  # as in "@bot, /stop"
    return text.strip()


def _remove_label(text: str, label: str) -> str:
    """Removes the label, preferring a whole word, so that "@Dev" is not cut from "@DevOps"."""
    at = text.find(label)
    while at >= 0 and in_word(label[-1:]) and in_word(text, at + len(label)):
        at = text.find(label, at + 1)
    return text[:at] + text[at + len(label) :] if at >= 0 else text.replace(label, "", 1)


class Router:
    def __init__(
        self,
        bindings: Sequence[Binding],
        default: str,
        names: NameIndex,
        talks_to: Mapping[str, Collection[str]],
        accounts: Mapping[str, Collection[str]],
    ) -> None:
        self.bindings = Bindings(bindings, default)
        self.names = names
        self._talks_to = talks_to
        self.reachable_from = lru_cache(maxsize=1024)(self._reachable_from)
        # A channel's only bot is shared by the team, whatever it is bound to.
        self.owners = {
            (channel, account): owner
            for channel, bots in accounts.items()
            for account in bots
            if len(bots) > 1 and (owner := self.bindings.owner(channel, account))
        }
        self._own_accounts = {(c, owner): a for (c, a), owner in reversed(self.owners.items())}

    def own_account(self, channel: str, agent: str) -> str | None:
        return self._own_accounts.get((channel, agent))

    def place_of(self, message: Inbound, person: Person | None, traits: ChannelTraits) -> Place:
        address, buckets = message.address, self.bindings.buckets
        # A group that has a new id keeps its bindings, until one names the new id.
        renamed = ("peer", address.chat) in buckets or ("guild", address.chat) in buckets
        chat = address.chat if renamed else address.chat_ids[0]
        chats = (chat, *message.sender.ids) if address.kind == "direct" else (chat,)
        name = topic_of(address, traits)
        topic = (name,) if address.thread or (name and ("peer", name) in buckets) else ()
        return Place(
            address.channel,
            address.account,
            address.kind,
            peers=topic or chats,
            parent=chat if topic else "",
            guild="" if message.guild == address.chat and address.first_chat else message.guild,
            team=message.team,
            roles=message.roles,
            senders=(*message.sender.ids, *([person.name] if person else [])),
            group_is_guild=traits.group_is_guild,
        )

    def team(self, place: Place, other_accounts: Collection[str] = ()) -> Collection[str]:
        """The agents that this sender can reach in this chat."""
        if place.channel == LOCAL:
            return self._talks_to.keys()
        entries = self.bindings.could_choose(place)
        for account in other_accounts:
            entries |= self.bindings.could_choose(replace(place, account=account))
        return self.reachable_from(entries)

    def decide(self, place: Place, text: str, context: MessageContext) -> RoutingDecision:
        named = [mention.id for mention in self.names.mentioned_in(text)]
        replied, choice = context.replied_agent, context.choice
        team = self.team(place, context.other_accounts) if named or replied or choice else ()
        outside = [agent for agent in (*named, replied) if agent and agent not in team]
        note = f"; {', '.join(outside)} is not of this chat's team" if outside else ""

        addressed = [agent for agent in named if agent in team]
        if context.mentions_bot and (place.channel, place.account) in self.owners:
            own = self.bindings.choose(place, text, naming_account=True)
            if own.llm and not addressed:
                return own
            addressed[:0] = own.agents
        if agents := tuple(dict.fromkeys(addressed)):
            return RoutingDecision(agents, "mention", f"it mentions {', '.join(agents)}{note}")
        if context.for_our_other_bot and not context.mentions_bot:
            return RoutingDecision((), "ignored", "it addresses another of our bots")
        if replied and (replied in team or (context.reply_invited and replied in self._talks_to)):
            return RoutingDecision((replied,), "reply", f"it replies to {replied}")
        if not context.woken:
            return RoutingDecision(
                (), "ignored", f"it addresses nobody, and is kept as context{note}"
            )
        if choice and choice in team:
            return RoutingDecision((choice,), "choice", f"{choice} was chosen for this chat{note}")
        decision = self.bindings.choose(place, text)
        return replace(decision, why=decision.why + note) if note else decision

    def _reachable_from(self, entries: frozenset[str]) -> frozenset[str]:
        reached, frontier = set(entries), list(entries)
        while frontier and len(reached) < len(self._talks_to):
            found = set(self._talks_to[frontier.pop()]) - reached
            reached |= found
            frontier += found
        return frozenset(reached)
