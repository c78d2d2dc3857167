"""Chooses the binding for a message: peer > guild > team > account > channel > default."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from crewgate.message import ChatKind
from crewgate.phrases import Reason
from routing.config import Binding, LlmChoice
from routing.words import WORD, fold, in_word

_LARGE_BUCKET = 50
_NO_MATCH = Reason(
    "no binding matched; the default agent answers", "没有匹配的绑定，由默认成员回答"
)


@dataclass(frozen=True, slots=True)
class Place:
    """Where a message was written and by whom, in the terms that bindings use."""

    channel: str
    account: str
    kind: ChatKind = "direct"
    peers: tuple[str, ...] = ()  # the ids of the person, group or topic
    parent: str = ""  # a topic's chat
    guild: str = ""
    team: str = ""
    roles: tuple[str, ...] = ()
    senders: tuple[str, ...] = ()  # the sender's ids, and their name in `people`
    group_is_guild: bool = False
    limited_to: tuple[str, ...] | None = None  # the sender's `agents` in `people`

    def may_address(self, agent: str) -> bool:
        return self.limited_to is None or agent in self.limited_to

    @property
    def server(self) -> str:
        if self.guild or self.kind == "direct" or not self.group_is_guild:
            return self.guild
        return self.parent or "".join(self.peers[:1])


@dataclass(frozen=True, slots=True)
class RoutingDecision:
    agents: tuple[str, ...]  # empty: nobody is woken
    tier: str
    why: Reason
    llm: LlmChoice | None = None  # given, a model picks the agent, and `agents` is its fallback
    llm_binding: int | None = None  # the number of the binding that `llm` comes from


class BindingRule:
    def __init__(self, number: int, binding: Binding) -> None:
        self.number, self.binding, self.match = number, binding, binding.match

    @property
    def bucket(self) -> tuple[str, str]:
        """The key of its bucket: its most specific field, and that field's value."""
        match = self.match
        for field in ("peer", "guild", "team", "account"):
            if (value := getattr(match, field)) is not None:
                return "roles" if field == "guild" and match.roles else field, value
        return "channel", ""

    @property
    def rank(self) -> tuple[bool, int]:
        return not (self.match.sender or self.match.reads_text), self.number

    def fits_place(self, place: Place) -> bool:
        """Checks every condition but the text, and `peer`, which the bucket already matched."""
        match = self.match
        return (
            match.channel in (None, place.channel)
            and match.account in (None, place.account)
            and match.kind in (None, place.kind)
            and match.guild in (None, place.server)
            and match.team in (None, place.team)
            and (not match.roles or any(role in match.roles for role in place.roles))
            and (not match.sender or any(each in match.sender for each in place.senders))
        )

    def fits_text(self, text: str, folded: str) -> bool:
        # Looking for the bare words is cheaper than the pattern, and nearly always enough.
        if self.words and not (
            any(word in folded for word in self.words) and self._any_word.search(folded)
        ):
            return False
        return not self.match.regex or bool(self._regex.search(text))

    @cached_property
    def words(self) -> list[str]:
        return list(map(fold, self.match.contains))

    @cached_property
    def _any_word(self) -> re.Pattern[str]:
        return re.compile("|".join(map(_whole_word_pattern, self.words)))

    @cached_property
    def _regex(self) -> re.Pattern[str]:
        return re.compile(self.match.regex or "")

    @cached_property
    def description(self) -> Reason:
        fields = self.match.model_dump(exclude_defaults=True).items()
        shown = "; ".join(f"{k}: {v if isinstance(v, str) else ', '.join(v)}" for k, v in fields)
        return Reason(
            f"binding {self.number} ({shown or 'everything'})",
            f"第 {self.number} 条绑定（{shown or '所有消息'}）",
        )

    @cached_property
    def matched(self) -> Reason:
        return Reason(f"{self.description} matched", f"匹配了{self.description.zh}")


def _whole_word_pattern(word: str) -> str:
    before = f"(?<![{WORD}])" if in_word(word[:1]) else ""
    after = f"(?![{WORD}])" if in_word(word[-1:]) else ""
    return before + re.escape(word) + after


class _RuleIndex:
    """Narrows a large bucket to the rules that name this sender or a word of this text."""

    def __init__(self, rules: Sequence[BindingRule]) -> None:
        self._always: list[BindingRule] = []
        self._by_sender: dict[str, list[BindingRule]] = {}
        self._by_word: dict[str, list[BindingRule]] = {}
        for rule in rules:
            index = self._by_sender if rule.match.sender else self._by_word
            keys = rule.match.sender or rule.words
            for key in keys:
                index.setdefault(key, []).append(rule)
            if not keys:
                self._always.append(rule)
        self._lengths = set(map(len, self._by_word))

    def candidates(self, senders: Sequence[str], folded: str) -> list[BindingRule]:
        pieces = (folded[at : at + n] for n in self._lengths for at in range(len(folded) - n + 1))
        rules = {rule for word in self._by_word.keys() & pieces for rule in self._by_word[word]}
        rules.update(self._always, *(self._by_sender.get(sender, ()) for sender in senders))
        return sorted(rules, key=lambda rule: rule.rank)


class Bindings:
    def __init__(self, bindings: Sequence[Binding], default: str) -> None:
        self._default = default
        self._has_words = any(binding.match.contains for binding in bindings)
        self.asks_a_model = any(binding.llm for binding in bindings)
        self.could_choose = lru_cache(maxsize=1024)(self._could_choose)
        self.buckets: dict[tuple[str, str], list[BindingRule]] = defaultdict(list)
        rules = (BindingRule(number, binding) for number, binding in enumerate(bindings, 1))
        for rule in sorted(rules, key=lambda rule: rule.rank):
            self.buckets[rule.bucket].append(rule)
        large = (key for key, rules in self.buckets.items() if len(rules) > _LARGE_BUCKET)
        self._indexes = {key: _RuleIndex(self.buckets[key]) for key in large}

    def choose(self, place: Place, text: str, *, naming_account: bool = False) -> RoutingDecision:
        """With `naming_account`, only bindings that name this place's account count."""
        folded = fold(text) if self._has_words else ""
        for tier, rule in self._fitting(place, folded):
            if (rule.match.account or not naming_account) and rule.fits_text(text, folded):
                binding = rule.binding
                why = rule.matched
                if binding.llm:
                    why += Reason(
                        f"; {binding.llm.router} chooses among {', '.join(binding.llm.among)}",
                        f"；由 {binding.llm.router} 在 {'、'.join(binding.llm.among)} 中选择",
                    )
                    return RoutingDecision(binding.agents[:1], tier, why, binding.llm, rule.number)
                return RoutingDecision(binding.agents[:1], tier, why)
        return RoutingDecision((self._default,), "default", _NO_MATCH)

    def _could_choose(self, place: Place) -> frozenset[str]:
        """The agents that some text could reach from this place."""
        agents: set[str] = set()
        for _, rule in self._fitting(place):
            agents.update(rule.binding.agents)
            if not rule.match.reads_text:
                return frozenset(agents)
        return frozenset({*agents, self._default})

    def owner(self, channel: str, account: str) -> str | None:
        """The agent that a binding gives this whole account to."""
        for rule in self.buckets.get(("account", account), ()):
            match = rule.match
            filtered = match.kind or match.sender or match.reads_text
            if match.channel in (None, channel) and not filtered:
                return rule.binding.agent
        return None

    def _fitting(
        self, place: Place, folded: str | None = None
    ) -> Iterator[tuple[str, BindingRule]]:
        """The rules that fit the place, best first. Given the text, may skip those it cannot match."""

        def rules_in(bucket: tuple[str, str]) -> Sequence[BindingRule]:
            if folded is not None and bucket in self._indexes:
                return self._indexes[bucket].candidates(place.senders, folded)
            return self.buckets.get(bucket, ())

        exact = [rule for peer in set(place.peers) for rule in rules_in(("peer", peer))]
        if len(place.peers) > 1:
            exact.sort(key=lambda rule: rule.rank)
        yield from (("peer", rule) for rule in exact if rule.fits_place(place))
        for tier, bucket in (
            ("peer", ("peer", place.parent)),
            ("peer", ("peer", "*")),
            ("guild", ("roles", place.server)),
            ("guild", ("guild", place.server)),
            ("team", ("team", place.team)),
            ("account", ("account", place.account)),
            ("channel", ("channel", "")),
        ):
            for rule in rules_in(bucket):
                if rule.fits_place(place):
                    yield tier, rule
