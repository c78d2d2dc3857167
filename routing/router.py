"""Decides who answers a message: a mention or reply, then `/agent`, then the bindings."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from crewgate.message import LOCAL, ChannelTraits, Inbound
from crewgate.phrases import Phrase, Reason
from routing.access import topic_of
from routing.bindings import Bindings, Place, RoutingDecision
from routing.config import Binding, Person
from routing.mentions import NameIndex
from routing.words import in_word

_MENTIONS = Phrase("it mentions {who}", "消息提到了 {who}")
_REPLIES = Phrase("it replies to {who}", "消息回复的是 {who}")
_CHOSEN = Phrase("{who} was chosen for this chat", "本会话已指定由 {who} 回答")
_OUTSIDE = Phrase("; {who} is not of this chat's team", "；{who} 不是本会话的成员")
_ONLY = Phrase("; `people` lets the sender address only {who}", "；`people` 只允许发送者找 {who}")
_ONLY_NOBODY = Reason(
    "; `people` lets the sender address only nobody", "；`people` 不允许发送者找任何成员"
)
_FOR_OTHER_BOT = Reason("it addresses another of our bots", "消息是发给我们另一个机器人的")
_FOR_NOBODY = Reason(
    "it addresses nobody, and is kept as context", "消息没有找任何成员，只留作上下文"
)

LIMITED = "limited"  # the tier of a message for an agent that its sender may not address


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
            limited_to=person.agents if person else None,
        )

    def team(self, place: Place, other_accounts: Collection[str] = ()) -> Collection[str]:
        """The agents that this sender can reach in this chat."""
        team = self._team_of_chat(place, other_accounts)
        if place.limited_to is None:
            return team
        return [agent for agent in place.limited_to if agent in team or self._is_open(place)]

    def hosts(self, place: Place) -> Collection[str]:
        """Whose direct chat this is, on the local channel or an agent's own bot; else nobody's.

        What is said there is for them, whomever it names.
        """
        if place.kind != "direct":
            return ()
        if place.channel == LOCAL:
            return (place.account,) if place.account in self._talks_to else ()
        is_own_bot = (place.channel, place.account) in self.owners
        return self.bindings.could_choose(place) if is_own_bot else ()

    def addressable(self, place: Place, other_accounts: Collection[str] = ()) -> Collection[str]:
        """Those that a mention, a reply or `/agent` reaches."""
        if hosts := self.hosts(place):
            return list(filter(place.may_address, hosts))
        return self.team(place, other_accounts)

    def decide(self, place: Place, text: str, context: MessageContext) -> RoutingDecision:
        decision = self._decide(place, text, context)
        if place.limited_to is None or not decision.agents:
            return decision
        return self._within_limit(place, context, decision)

    def _decide(self, place: Place, text: str, context: MessageContext) -> RoutingDecision:
        """Where the message would go if its sender could address the whole of the chat's team."""
        named = [mention.id for mention in self.names.mentioned_in(text)]
        replied = context.replied_agent
        choice = context.choice if context.choice and place.may_address(context.choice) else None
        team: Collection[str] = ()
        if (named or replied or choice) and not (team := self.hosts(place)):
            team = self._team_of_chat(place, context.other_accounts)
            if place.limited_to is not None:
                team = {*team, *self.team(place, context.other_accounts)}
        outside = [agent for agent in (*named, replied) if agent and agent not in team]

        def noted(decision: RoutingDecision) -> RoutingDecision:
            if not outside:
                return decision
            return replace(decision, why=decision.why + _OUTSIDE.reason(who=", ".join(outside)))

        addressed = [agent for agent in named if agent in team]
        if context.mentions_bot and (place.channel, place.account) in self.owners:
            own = self.bindings.choose(place, text, naming_account=True)
            if own.llm and not addressed:
                return own
            addressed[:0] = own.agents
        if agents := tuple(dict.fromkeys(addressed)):
            return noted(
                RoutingDecision(agents, "mention", _MENTIONS.reason(who=", ".join(agents)))
            )
        if context.for_our_other_bot and not context.mentions_bot:
            return RoutingDecision((), "ignored", _FOR_OTHER_BOT)
        if replied and (replied in team or (context.reply_invited and replied in self._talks_to)):
            return RoutingDecision((replied,), "reply", _REPLIES.reason(who=replied))
        if not context.woken:
            return noted(RoutingDecision((), "ignored", _FOR_NOBODY))
        if choice and choice in team:
            return noted(RoutingDecision((choice,), "choice", _CHOSEN.reason(who=choice)))
        return noted(self.bindings.choose(place, text))

    def _within_limit(
        self, place: Place, context: MessageContext, decision: RoutingDecision
    ) -> RoutingDecision:
        """Applies the sender's `agents`. Where they named nobody, one of those stands in."""
        wanted = decision.llm.among if decision.llm else decision.agents
        allowed = tuple(filter(place.may_address, wanted))
        if allowed == wanted and place.may_address(decision.agents[0]):
            return decision
        limit = ", ".join(place.limited_to or ())
        why = decision.why + (_ONLY.reason(who=limit) if limit else _ONLY_NOBODY)
        if allowed and decision.llm:
            llm = decision.llm.model_copy(update={"among": allowed})
            return replace(decision, agents=allowed[:1], why=why, llm=llm)
        if allowed:
            return replace(decision, agents=allowed, why=why)
        is_shared_bot = (place.channel, place.account) not in self.owners
        is_addressed = decision.tier in ("mention", "reply")
        if is_shared_bot and not is_addressed and (team := list(self.team(place))):
            return RoutingDecision((team[0],), "person", why)
        is_for_us = is_addressed or context.mentions_bot or place.kind == "direct"
        return RoutingDecision((), LIMITED if is_for_us else "ignored", why)

    def _team_of_chat(self, place: Place, other_accounts: Collection[str]) -> Collection[str]:
        if place.channel == LOCAL:
            return self._talks_to.keys()
        entries = self.bindings.could_choose(place)
        for account in other_accounts:
            entries |= self.bindings.could_choose(replace(place, account=account))
        return self.reachable_from(entries)

    def _is_open(self, place: Place) -> bool:
        """Whether a person's `agents` need no binding here: none gives the chat to other agents."""
        if (place.channel, place.account) in self.owners:
            return False
        return place.kind == "direct" or self.bindings.choose(place, "").tier == "default"

    def _reachable_from(self, entries: frozenset[str]) -> frozenset[str]:
        reached, frontier = set(entries), list(entries)
        while frontier and len(reached) < len(self._talks_to):
            found = set(self._talks_to[frontier.pop()]) - reached
            reached |= found
            frontier += found
        return frozenset(reached)
