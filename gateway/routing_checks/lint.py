"""Warns of bindings and agents that can never come into play."""

import re
from collections.abc import Iterator
from itertools import product

from channels.protocol import ChatAccount, EventAccount
from crewgate.message import Sender
from crewgate.schema import nearest
from gateway.core.capability import Capability, Routers
from gateway.team.loading import Team
from routing.bindings import BindingRule
from routing.config import Match

_PLACE = ("channel", "account", "guild", "team", "kind")


def _covers(first: Match, later: Match) -> bool:
    """Whether `first` matches every message that `later`, in the same bucket, does."""
    if any(getattr(first, key) not in (None, getattr(later, key)) for key in _PLACE):
        return False
    choices = (
        (getattr(first, key), getattr(later, key)) for key in ("roles", "sender", "contains")
    )
    within = all(not wide or (narrow and set(narrow) <= set(wide)) for wide, narrow in choices)
    return within and first.regex in (None, later.regex)


def _shadowed(team: Team) -> Iterator[str]:
    for bucket in team.crew.router.bindings.buckets.values():
        earlier: dict[tuple[str | None, ...], list[BindingRule]] = {}  # by sender, word and pattern
        for rule in bucket:
            match = rule.match
            filters = match.sender or [None], match.contains or [None], [match.regex]
            as_wide = product(*(dict.fromkeys((each[0], None)) for each in filters))
            rivals = (each for key in as_wide for each in earlier.get(key, ()))
            if by := next((each for each in rivals if _covers(each.match, match)), None):
                message = f"never applies: {by.description} takes all of its messages first."
                yield team.file.point_at(("bindings", rule.number - 1), message)
            for key in product(*filters):
                earlier.setdefault(key, []).append(rule)


def _missing_accounts(team: Team) -> Iterator[str]:
    channels = team.config.channels
    for index, binding in enumerate(team.config.bindings):
        match = binding.match
        names = [
            n
            for channel, each in channels.items()
            if match.channel in (None, channel)
            for n in each
        ]
        if match.account and match.account not in names:
            message = f"no account has this name under `channels`. {nearest(match.account, names)}"
            yield team.file.point_at(("bindings", index, "match", "account"), message)


def _unreachable(team: Team) -> Iterator[str]:
    config = team.config
    paths = (team.crew.folder / "workflows").glob("*.y*ml")
    in_workflows = {
        w for p in paths for w in re.findall(r"[\w-]+", p.read_text("utf-8", "replace"))
    }
    entries = {config.default_agent.id} | {a for binding in config.bindings for a in binding.agents}
    entries |= {a.id for a in config.agents if a.heartbeat or a.id in in_workflows}
    entries |= {agent for person in config.people for agent in person.agents or ()}
    entries |= {agent.fallback_agent for agent in config.agents if agent.fallback_agent}
    reached = team.crew.router.reachable_from(frozenset(entries))
    for index, agent in enumerate(config.agents):
        if agent.id not in reached:
            message = (
                f"{agent.id} is unreachable from any chat. Bind it, or add it to a `talks_to`."
            )
            yield team.file.point_at(("agents", index), message)


def _undelivered(team: Team) -> Iterator[str]:
    for channel, name, account in team.config.accounts():
        if isinstance(account, EventAccount) and account.deliver_to is None:
            message = "has no `deliver_to`, so answers to its events appear only in the console."
            yield team.file.point_at(("channels", channel, name), message)


def _same_bot(team: Team) -> Iterator[str]:
    first: dict[tuple[str, object], str] = {}
    for channel, name, account in team.config.accounts():
        bot = getattr(account, "app_id", None) or getattr(account, "token", None)
        other = first.setdefault((channel, bot), name)
        if bot and other != name and isinstance(account, ChatAccount):
            message = f"is the same bot as `{other}`, so they take each other's messages."
            yield team.file.point_at(("channels", channel, name), message)


def _same_person(team: Team) -> Iterator[str]:
    for index, person in enumerate(team.config.people):
        for channel, ids in person.ids.items():
            taken = (team.config.person(channel, Sender(each)) for each in ids)
            if other := next((each for each in taken if each and each is not person), None):
                message = f"{other.name} has this id too, and is the one who counts."
                yield team.file.point_at(("people", index, channel), message)


class RoutingLint(Capability):
    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        for check in (
            _shadowed,
            _missing_accounts,
            _unreachable,
            _undelivered,
            _same_bot,
            _same_person,
        ):
            yield from check(team)

    def routes(self) -> Routers:
        from gateway.routing_checks import routes

        return [routes.router]
