"""Imports who may talk to a bot. A chat whose rule crewgate cannot express stays closed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from gateway.importers.report import Report
from gateway.importers.source import Setting, given, inherited
from gateway.importers.variables import is_placeholder

_EVERYONE = ("*",)
_PREFIX = re.compile(
    r"^((tg|telegram|feishu|lark|slack|discord|whatsapp|user|open_id|chat|channel|group|dm):)+|^\+",
    re.IGNORECASE,
)


def bare_id(text: str) -> str:
    return _PREFIX.sub("", text)


@dataclass(frozen=True, slots=True)
class _AccessRule:
    senders: tuple[str, ...] = ()
    mention: bool = True
    is_open: bool = False  # to every member, unless the place lists its own senders
    is_closed: bool = False  # also closes every topic or channel inside it

    @property
    def admitted(self) -> tuple[str, ...]:
        return () if self.is_closed else self.senders

    def admits_all_of(self, other: "_AccessRule") -> bool:
        return "*" in self.admitted or set(other.admitted) <= set(self.admitted)


class AccessImporter:
    """`layers` are an account's settings, then its channel's."""

    def __init__(self, channel: str, layers: tuple[Setting, ...], report: Report) -> None:
        self._channel, self._layers, self._report = channel, layers, report
        self._places: dict[str, _AccessRule] = {}
        self.topic_agents: list[tuple[str, Setting]] = []

    def settings(self) -> dict[str, Any]:
        direct, limited = self._direct(), self._limited_people()
        if limited:  # and "*" would admit them too
            direct = tuple(who for who in direct if who != "*" and not limited & {who, "*"})
        policy = self._get("groupPolicy").choice("allowlist", "open", "disabled", "allowall")
        if policy != "disabled" and self._channel != "whatsapp":
            readers = {"feishu": self._feishu, "telegram": self._telegram}
            readers.get(self._channel, self._rooms)(policy != "allowlist")
        places = {place: rule for place, rule in self._places.items() if rule.admitted}
        everywhere = places.get("*", _AccessRule()).senders
        plain = [who for who in direct if who in everywhere or "*" in everywhere]
        allow_from = [who if who in plain else f"{who} in direct" for who in direct] + [
            f"{who} in {'groups' if place == '*' else place}"
            for place, rule in places.items()
            for who in rule.senders
            if "*" not in rule.senders and who not in plain
        ]
        mentions = {rule.mention for rule in places.values()}
        if len(mentions) > 1:
            note = (
                "`require_mention` is one setting for each bot, so all its groups need a mention."
            )
            self._report.changed(self._layers[0], note)
        return given(
            allow_from=allow_from,
            groups=[place for place, rule in places.items() if "*" in rule.senders],
            require_mention=False if mentions == {False} else None,
        )

    def _get(self, key: str) -> Setting:
        return inherited(key, *self._layers)

    def _ids(self, place: Setting) -> tuple[str, ...]:
        ids = tuple(map(bare_id, place.words()))
        if place.value and not ids:  # no list at all could mean everyone
            self._report.to_do(place, "The ids are blank, so nobody is admitted. Fill in YOUR_ID.")
            return ("YOUR_ID",)
        if self._channel == "telegram" and not all(each.isdecimal() or each == "*" for each in ids):
            self._report.to_do(place, "Only numeric ids admit a person; `/id` shows them.")
        return ids

    def _direct(self) -> tuple[str, ...]:
        old = self._get("dm")
        place = self._get("dmPolicy") or old["policy"] or self._get("dmPolicy")
        policy = place.choice("pairing", "allowlist", "open", "disabled")
        listed = self._ids(self._get("allowFrom") or old["allowFrom"])
        if not old["enabled"].flag(True):
            policy = "disabled"
        if policy == "pairing":
            note = "People pair again; once approved, they are heard in groups and on every bot."
            self._report.changed(place, note)
        elif policy != "open" or "*" not in listed:
            note = "Others are offered a pairing code, and are not heard unless you approve it."
            self._report.changed(place, note)
        return () if policy == "disabled" else listed

    def _limited_people(self) -> set[str]:
        """The people whose direct chat is disabled or has its own limits."""
        limited = set()
        for who, place in self._get("direct").entries().items():
            is_closed = not place["enabled"].flag(True) or place["dmPolicy"].word() == "disabled"
            if is_closed or place["tools"] or place["toolsBySender"] or place["allowFrom"]:
                note = "One direct chat cannot be limited, so `allow_from` does not open it."
                self._report.left(place, note)
                limited.add(bare_id(who))
        return limited

    def _narrowed(self, rule: _AccessRule, place: Setting) -> _AccessRule:
        """Applies a group's, server's or topic's own settings on top of the rule that it inherits."""
        policy = place["groupPolicy"].choice("inherit", "allowlist", "open", "disabled")
        senders = self._ids(place.first("allowFrom", "users"))
        if not senders and (place.first("allowFrom", "users") or place["roles"]):
            senders = () if self._channel in ("telegram", "discord") else rule.senders
        elif not senders and policy == "allowlist" and rule.is_open:
            senders = self._ids(self._get("groupAllowFrom") or self._get("allowFrom"))
        elif not senders:
            senders = _EVERYONE if policy == "open" else rule.senders
        switches = [place[key].flag(True) for key in ("enabled", "allow")]
        is_closed = rule.is_closed or policy == "disabled" or not all(switches)
        for limit in filter(None, (place["tools"], place["toolsBySender"])):
            is_closed = True
            note = "Tools cannot be limited for one group, so the group is not admitted."
            self._report.left(limit, note)
        if place["roles"]:
            self._report.left(place["roles"], "A role admits nobody here; list people instead.")
        mention = place["requireMention"].flag(rule.mention)
        return _AccessRule(senders, mention, rule.is_open, is_closed)

    def _admit(
        self, name: str, rule: _AccessRule, place: Setting, within: Iterable[_AccessRule] = ()
    ) -> None:
        """Admitting a chat admits its topics too, so it stays closed if any of them is stricter."""
        if name != "*" and is_placeholder(name.partition(":")[0]):
            self._report.to_do(place, "This chat's id is a placeholder; `/id` shows the real one.")
        if not all(each.admits_all_of(rule) for each in within):
            note = (
                "Part of this is closed or limited, so only the parts listed as open are admitted."
            )
            self._report.changed(place, note)
            rule = replace(rule, senders=())
        self._places[name] = rule

    def _feishu(self, is_open: bool) -> None:
        groups, chats = self._get("groups"), self._ids(self._get("groupAllowFrom"))
        senders = self._ids(self._get("groupSenderAllowFrom")) or _EVERYONE
        mention = self._get("requireMention").flag(not is_open)
        usual = self._narrowed(_AccessRule(senders, mention), groups["*"])
        for chat in dict.fromkeys((*chats, *groups.entries())):
            if chat != "*":
                self._admit(chat, self._narrowed(usual, groups[chat]), groups[chat])
        if is_open or "*" in chats:
            self._admit("*", usual, groups, list(self._places.values()))

    def _telegram(self, is_open: bool) -> None:
        groups = self._get("groups")
        listed = self._ids(self._get("groupAllowFrom")) or self._ids(self._get("allowFrom"))
        mention = self._get("requireMention").flag(True)
        usual = _AccessRule(_EVERYONE if is_open else listed, mention, is_open)
        any_group = self._narrowed(usual, groups["*"])
        # Where no senders are listed, naming a group admits all its members.
        named = _AccessRule(usual.senders or _EVERYONE, any_group.mention, is_open)
        every_rule = []
        for chat, group in groups.entries().items():
            if chat == "*":
                continue
            rule, topics = self._narrowed(named, group), {}
            usual_topic = self._narrowed(rule, group["topics"]["*"])
            for topic, place in group["topics"].entries().items():
                if topic != "*":
                    around = rule if place["enabled"] else usual_topic
                    name = f"{chat}:topic:{topic}"
                    start = replace(usual_topic, is_closed=around.is_closed)
                    topics[name] = self._narrowed(start, place)
                    if place["agentId"]:
                        self.topic_agents.append((name, place["agentId"]))
            self._admit(chat, rule, group, [usual_topic, *topics.values()])
            whole = self._places[chat]
            self._places |= {name: each for name, each in topics.items() if each != whole}
            every_rule += [rule, usual_topic, *topics.values()]
        if groups["*"] and not (any_group.senders or any_group.is_closed):
            note = "No senders are listed, so other groups hear only paired people, until /allow."
            self._report.changed(groups["*"], note)
        if groups["*"] or (is_open and not groups.entries()):
            any_topics = groups["*"]["topics"].entries().values()
            every_rule += [self._narrowed(any_group, each) for each in any_topics]
            self._admit("*", any_group, groups, every_rule)

    def _rooms(self, is_open: bool) -> None:
        """Slack's channels, or Discord's servers with their channels."""
        rooms = self._get("guilds" if self._channel == "discord" else "channels")
        mention = self._get("requireMention").flag(True)
        usual = self._narrowed(_AccessRule(_EVERYONE, mention), rooms["*"])
        for name, room in rooms.entries().items():
            if name == "*":
                continue
            rule = self._narrowed(usual, room)
            for chat, place in room["channels"].entries().items():
                if chat != "*":
                    self._admit(chat, self._narrowed(rule, place), place)
            self._admit(bare_id(name), _AccessRule() if room["channels"].entries() else rule, room)
        if (rooms["*"] and not rooms["*"]["channels"]) or (is_open and not rooms.entries()):
            self._admit("*", usual, rooms, list(self._places.values()))
