"""Each agent's names, model, workspace, teammates and heartbeat."""

import re
from pathlib import Path
from typing import Any

from gateway.importers.models import model_keys
from gateway.importers.openclaw.reading import Installation
from gateway.importers.openclaw.roster import AgentList, normal_id
from gateway.importers.openclaw.services import adopt_stored_keys, model_row
from gateway.importers.openclaw.tools import import_tools
from gateway.importers.source import Setting, given, inherited
from gateway.importers.workspaces import copy_skills, copy_workspace

_PATTERN_EDGES = re.compile(r"^(\^|\\b|\(\?i\)|@\??)*|(\\b|\$)*$")
_SENDING = ("delegate", "sessions_send")


def mention_patterns(entry: Setting) -> Setting:
    return entry["groupChat"]["mentionPatterns"]


def name_in(pattern: str) -> str:
    """Empty unless the pattern is a plain name."""
    name = _PATTERN_EDGES.sub("", pattern)
    return name if re.fullmatch(r"\w[\w -]*", name) else ""


def import_agents(claw: Installation, roster: AgentList) -> None:
    config, defaults = claw.draft.config, claw.config["agents"]["defaults"]
    for agent, entry in roster.agents.items():
        adopt_stored_keys(claw, agent, entry)
    spawns = {
        agent: inherited("allowAgents", entry["subagents"], defaults["subagents"]).words()
        for agent, entry in roster.agents.items()
    }
    spawned = {t for agent, names in spawns.items() for t in roster.among(names) if t != agent}
    linked = _agent_to_agent(claw, roster)
    any_own_heartbeat = any(entry["heartbeat"] for entry in roster.agents.values())
    copy_skills(claw.draft, claw.state / "skills", claw.state, "skills")
    for folder in claw.config["skills"]["load"]["extraDirs"].words():
        copy_skills(claw.draft, claw.path(folder), claw.path(folder), "skills")
    config["agents"] = []
    for agent, entry in roster.agents.items():
        keys = {"id": agent} | _identity(claw, agent, entry) | _model(claw, entry)
        keys |= given(default=agent == roster.default or None)
        keys |= _workspace(claw, agent, entry, is_default=agent == roster.default)
        models = [keys["model"], *keys.get("fallbacks", ())]
        keys |= import_tools(claw, agent, entry, models, is_spawned=agent in spawned)
        peers = linked if agent in linked else []
        _set_talks_to(claw, roster, keys, roster.among(spawns[agent]), peers)
        if entry["heartbeat"] or not any_own_heartbeat:
            keys |= given(heartbeat=_heartbeat(claw, agent, entry, is_default="default" in keys))
        config["agents"].append(keys)
    config["timezone"] = defaults["userTimezone"].word()
    depth = defaults["subagents"]["maxSpawnDepth"].number()
    config["limits"] = given(delegation_depth=depth)


def _identity(claw: Installation, agent: str, entry: Setting) -> dict[str, Any]:
    identity = entry["identity"]
    names = [entry["name"].word(), identity["name"].word()]
    names += [re.sub(r"^\W+|\W+$", "", name) for name in names]  # "🧠 Planner"
    aliases = map(name_in, mention_patterns(entry).words())
    wanted = [names[0] or names[1] or agent, *names, *aliases]
    return claw.draft.names.claim(agent, wanted, entry) | given(
        icon=identity["emoji"].word(),
        description=entry["description"].text(),
        prompt=identity["theme"].text(),
    )


def _model(claw: Installation, entry: Setting) -> dict[str, Any]:
    defaults = claw.config["agents"]["defaults"]
    place = inherited("model", entry, defaults)
    if isinstance(place.value, dict):
        primary = place["primary"] or defaults["model"].unwrap("primary")
        names = [*primary.words(), *place["fallbacks"].words()]
    else:
        names = place.words()
    catalogue = defaults["models"].entries()
    aliases = {each["alias"].word().lower(): model for model, each in catalogue.items()}
    keys = model_keys(claw.draft, [aliases.get(name.lower(), name) for name in names], place)
    layers = (entry["params"], defaults["models"][keys["model"]]["params"], defaults["params"])
    row = model_row(claw, keys["model"])
    window = row.first("contextTokens", "contextWindow").number() or 0
    return keys | given(
        temperature=inherited("temperature", *layers).number(),
        max_tokens=inherited("maxTokens", *layers, row).number() or None,
        context_window=window if window >= 1000 else None,
        timeout=inherited("timeoutSeconds", entry, defaults).number() or None,
    )


def _workspace(
    claw: Installation, agent: str, entry: Setting, *, is_default: bool
) -> dict[str, Any]:
    draft, defaults = claw.draft, claw.config["agents"]["defaults"]
    if shared := defaults["workspace"].word():
        usual = shared if is_default else f"{shared}/{agent}"
    else:
        usual = "workspace" if is_default else f"workspace-{agent}"
    if (folder := claw.path(entry["workspace"].word(usual))).is_dir():
        copy_workspace(draft, folder, agent)
    else:
        note = "Its workspace was not found. Copy SOUL.md and the like to agents/<id>/."
        claw.report.to_do(entry["workspace"], note)
    if isinstance(memory := draft.files.pop(f"agents/{agent}/MEMORY.md", None), Path):
        draft.files[f"private/{agent}/MEMORY.md"] = memory
        note = (
            "OpenClaw keeps MEMORY.md out of groups; crewgate shows it in every chat. It waits in "
            "private/<id>/, which no agent reads. Move what all may know to agents/<id>/MEMORY.md."
        )
        claw.report.to_do(str(memory), note)
    if (folder / "memory").is_dir():
        note = "The agent can search these notes in all its chats; new notes stay in their chat."
        claw.report.changed(str(folder / "memory"), note)
    return _skills(claw, agent, inherited("skills", entry, defaults))


def _skills(claw: Installation, agent: str, listed: Setting) -> dict[str, Any]:
    entries = claw.config["skills"]["entries"].entries()
    switched_off = {name for name, each in entries.items() if not each["enabled"].flag(True)}
    if not (listed or switched_off):
        return {}
    skill = re.compile(rf"(?:agents/{re.escape(agent)}/)?skills/([^/]+)/")
    present = {match[1] for match in map(skill.match, claw.draft.files) if match}
    for name in sorted(set(listed.words()) - present):
        note = f"The skill {name} was not found; it may be one of OpenClaw's own."
        claw.report.left(listed, note)
    wanted = listed.words() if listed else sorted(present)
    return {"skills": [name for name in wanted if name in present - switched_off]}


def _agent_to_agent(claw: Installation, roster: AgentList) -> list[str]:
    """The agents that may write to each other."""
    section = claw.config["tools"]["agentToAgent"]
    allowed = roster.among(section["allow"].words() or ["*"])
    if not section["enabled"] and len(roster.agents) > 1:
        note = "Its default differs between releases, so it counts as off. Open it with `talks_to`."
        claw.report.changed(section["enabled"], note)
    return allowed if section["enabled"].flag(False) else []


def _set_talks_to(
    claw: Installation,
    roster: AgentList,
    keys: dict[str, Any],
    spawns: list[str],
    linked: list[str],
) -> None:
    allow = keys["tools"]["allow"]
    teammates: dict[str, None] = {}
    for tool, agents in zip(_SENDING, (spawns, linked), strict=True):
        if tool in allow and (others := [agent for agent in agents if agent != keys["id"]]):
            teammates |= dict.fromkeys(others)
        elif tool in allow:
            allow.remove(tool)
    if teammates:
        is_all = len(teammates) == len(roster.agents) - 1 > 1
        keys["talks_to"] = "*" if is_all else list(teammates)
        note = "Those that it may set to work are its `talks_to`; its chats can also mention them."
        claw.report.changed(roster.agents[keys["id"]], note)


def _heartbeat(
    claw: Installation, agent: str, entry: Setting, *, is_default: bool
) -> dict[str, Any]:
    layers = (entry["heartbeat"], claw.config["agents"]["defaults"]["heartbeat"])
    checklist, files = f"agents/{agent}/HEARTBEAT.md", claw.draft.files
    if not (any(layers) or (is_default and checklist in files)):
        return {}
    every = inherited("every", *layers).word("30m")
    hours = inherited("activeHours", *layers)
    start, end = hours["start"].word(), hours["end"].word()
    if not re.search("[1-9]", every) or (start and start == end):
        return {}
    if hours:
        claw.report.left(hours, "The heartbeat now runs at all hours.")
    if checklist not in files and (prompt := inherited("prompt", *layers).text()):
        files[checklist] = getattr(prompt, "template", prompt)
    elif checklist not in files:
        claw.report.to_do(entry, "Its heartbeat has no checklist. Write agents/<id>/HEARTBEAT.md.")
    heartbeat: dict[str, Any] = {"every": f"{every}m" if every[-1].isdigit() else every}
    target, chat = inherited("target", *layers), inherited("to", *layers).word()
    accounts = claw.draft.config.get("channels", {}).get(channel := target.word().lower(), {})
    account = normal_id(inherited("accountId", *layers).word())
    if chat and accounts and (not account or account in accounts):
        chat = re.sub("^(user|chat|channel|group):", "", chat)
        heartbeat["deliver_to"] = given(channel=channel, chat=chat, account=account)
    elif channel != "none":
        claw.report.to_do(target, "The heartbeat names no chat of ours. Give it `deliver_to`.")
    return heartbeat
