"""Bindings, written so that each message goes to the agent that OpenClaw would choose."""

import re
from typing import Any

from gateway.importers.openclaw.access import bare_id
from gateway.importers.openclaw.agents import mention_patterns, name_in
from gateway.importers.openclaw.channels import CREDENTIALS, TopicAgent
from gateway.importers.openclaw.reading import Installation
from gateway.importers.openclaw.roster import AgentList, binding_list, normal_id
from gateway.importers.source import Setting, given
from gateway.importers.variables import is_placeholder

_KINDS = {"direct": "direct", "dm": "direct", "group": "group", "channel": "group"}

Route = tuple[str, dict[str, Any], Setting]  # the agent, our match, and where it came from


def import_bindings(claw: Installation, roster: AgentList, topic_agents: list[TopicAgent]) -> None:
    # Broadcasts and a topic's own agent override bindings, so they go first.
    routes = _broadcasts(claw, roster)
    for account, topic, place in topic_agents:
        match = {"channel": "telegram", "account": account, "peer": topic, "kind": "group"}
        routes.append((roster.require(place), match, place))
    for binding in binding_list(claw.config):
        if binding["type"].word("route") != "route":
            note = "It attaches an outside coding session, which crewgate lacks."
            claw.report.left(binding, note)
        elif understood := _match(claw, binding):
            routes.append((roster.require(binding["agentId"]), understood, binding))
    by_match: dict[str, list[Route]] = {}
    for route in routes:
        by_match.setdefault(repr(route[1]), []).append(route)
    claw.draft.config["bindings"] = [
        binding for same in by_match.values() for binding in _merge_same_match(claw, roster, same)
    ]
    for entry in roster.agents.values():
        if not all(map(name_in, mention_patterns(entry).words())):
            note = "Only plain names become aliases; a pattern does not wake the agent in a group."
            claw.report.changed(mention_patterns(entry), note)


def _broadcasts(claw: Installation, roster: AgentList) -> list[Route]:
    routes = []
    for key, entry in claw.config["broadcast"].entries().items():
        channel, _, peer = key.partition(":")
        if channel in CREDENTIALS and peer:
            agents = entry.unwrap("agents")
            match = {"channel": channel, "peer": bare_id(peer)}
            routes += [(roster.require(each), match, entry) for each in agents.items()]
            note = (
                "There is no broadcast. The first agent answers; `@Name` reaches any, or several."
            )
            claw.report.changed(entry, note)
    return routes


def _match(claw: Installation, binding: Setting) -> dict[str, Any] | None:
    source, report = binding["match"], claw.report
    channel, peer = source["channel"].word().lower(), source["peer"]
    kind, chat = _KINDS.get(peer["kind"].word().lower()), peer["id"].word()
    account, guild = _account(claw, channel, source), source["guildId"].word()
    match = given(
        channel=channel,
        account=account,
        peer=bare_id(chat),
        kind=kind,
        guild=guild,
        team=source["teamId"].word(),
        roles=source["roles"].words(),
    )
    fault = ""
    if channel not in CREDENTIALS:
        fault = "The binding names no channel that crewgate has."
    elif (peer and not (kind and chat)) or any(source.unread()):
        fault = "The binding has a condition that is not understood."
    elif "roles" in match and not (guild or chat):
        fault = "Roles need a `guildId` here."
    if fault:
        report.left(binding, fault)
        return None
    if bare_id(chat) != chat:
        report.changed(peer["id"], "The id's prefix is dropped, so that it matches the chat.")
    if is_placeholder(chat) and chat:
        report.to_do(peer["id"], "This chat's id is a placeholder; `/id` shows the real one.")
    if guild and channel in ("feishu", "telegram"):
        note = "OpenClaw never matches a guild on this channel. It now means the group of that id."
        report.changed(source["guildId"], note)
    return match


def _account(claw: Installation, channel: str, match: Setting) -> str:
    """Empty for any account."""
    place = match.first("accountId", "account")
    if place and not match["accountId"]:
        claw.report.changed(place, "OpenClaw's key is `accountId`. It is read as if it said that.")
    if place.word() == "*":
        return ""
    name = normal_id(place.word()) or "default"
    accounts = claw.draft.config.get("channels", {}).get(channel, {})
    if not accounts or name in accounts:
        return name
    for meant, account in accounts.items():
        if place and account.get("app_id") == place.word():
            note = f"This is an app id; the account's name, {meant}, was meant."
            claw.report.changed(place, note)
            return str(meant)
    cause = "" if place else "A binding with no `accountId` holds only for the account `default`. "
    note = f"{cause}There is no account `{name}`, so it never applies. Change or remove `account`."
    claw.report.to_do(place, note)
    return name


def _merge_same_match(
    claw: Installation, roster: AgentList, same: list[Route]
) -> list[dict[str, Any]]:
    """Merges bindings that have the same match. In a group, the later agents answer to `@Name`."""
    first, match, _ = same[0]
    is_one_chat = match.get("kind") != "direct" and match.get("peer", "*") != "*"
    agents = {first: None}
    for agent, _, place in same[1:]:
        if is_one_chat and agent not in agents:
            agents[agent] = None
            note = "Several agents share this group. The first answers; `@Name` reaches the others."
            claw.report.changed(place, note)
        else:
            claw.report.left(place, "It never applies: an earlier binding has the same match.")
    by_name = [
        {"agent": agent, "match": match | {"contains": _trigger_words(roster, agent)}}
        for agent in agents
        if len(agents) > 1
    ]
    return [*by_name, {"agent": first, "match": match}]


def _trigger_words(roster: AgentList, agent: str) -> list[str]:
    """The words that address the agent, each with or without @, as its pattern has it."""
    patterns = mention_patterns(roster.agents[agent]).words()
    words = ["@" * bool(re.search(r"@(?!\?)", p)) + name for p in patterns if (name := name_in(p))]
    return list(dict.fromkeys(word.lower() for word in (f"@{agent}", *words)))
