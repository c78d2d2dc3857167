"""Applies OpenClaw's tool filters to each agent, and writes the result as one list."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from gateway.importers.openclaw.limits import commands_of, switched_off
from gateway.importers.openclaw.reading import Installation
from gateway.importers.openclaw.services import secrets_in
from gateway.importers.source import Setting, given, inherited

_FS = ("read", "write", "edit", "apply_patch")
_RUNTIME = ("exec", "process")
_SESSIONS = ("sessions_list", "sessions_history", "sessions_send", "sessions_spawn")
# OpenClaw's groups, as far as crewgate has their tools.
_GROUPS = {
    "group:fs": _FS,
    "group:runtime": _RUNTIME,
    "group:sessions": _SESSIONS,
    "group:web": ("web_search", "web_fetch"),
    "group:memory": ("memory_search", "memory_get"),
    "group:messaging": ("message",),
    "group:ui": ("browser",),
    "group:agents": ("ask_user",),
    "group:automation": ("automations",),
    "group:media": ("image_generate",),
}
_GROUP_OF = {tool: group for group, tools in _GROUPS.items() for tool in tools}
_OURS = {"sessions_spawn": "delegate", "ask_user": "ask_human", "automations": "schedule"}
_ALIASES = {
    "bash": "exec",
    "cron": "automations",
    "apply-patch": "apply_patch",
    "bundle-mcp": "group:plugins",
}
_IN_BOTH_PROFILES = ("group:sessions", "ask_user", "group:plugins")
_PROFILES = {
    "full": (),
    "minimal": ("session_status",),
    "coding": (
        *_FS,
        *_RUNTIME,
        "group:web",
        "group:memory",
        "image_generate",
        "automations",
        *_IN_BOTH_PROFILES,
    ),
    "messaging": ("message", *_IN_BOTH_PROFILES),
}
_IN_SANDBOX = (*_FS, *_RUNTIME, *_SESSIONS)


def _matches_any(tool: str, patterns: tuple[str, ...]) -> bool:
    names = [tool, _GROUP_OF.get(tool, "group:plugins")]
    if tool in _GROUP_OF and tool not in (*_FS, *_RUNTIME):
        names.append("group:openclaw")
    return any(fnmatchcase(tool, pattern) or pattern in names for pattern in patterns)


@dataclass(frozen=True, slots=True)
class _Filter:
    allow: tuple[str, ...] = ()  # empty allows everything
    deny: tuple[str, ...] = ()

    def passes(self, tool: str) -> bool:
        granting = (tool, "write") if tool == "apply_patch" else (tool,)
        allowed = not self.allow or any(_matches_any(each, self.allow) for each in granting)
        return allowed and not _matches_any(tool, self.deny)


def _patterns(claw: Installation, place: Setting, *, grants: bool = True) -> tuple[str, ...]:
    patterns = tuple(_ALIASES.get(word, word) for word in map(str.lower, place.words()))
    tools = (*_GROUP_OF, *(f"{server.lower()}__" for server in claw.draft.config["mcp"]))
    for pattern in patterns:
        if any(_matches_any(tool, (pattern,)) for tool in tools):
            continue
        if grants:
            claw.report.left(place, f"`{pattern}` is not a tool that crewgate can grant.")
        elif "__" not in pattern:  # which names a server's tool, and is carried
            claw.report.left(place, f"`{pattern}` is not a tool here, so it denies nothing.")
    return patterns


def _profile(place: Setting, also: tuple[str, ...] = ()) -> _Filter:
    granted = _PROFILES[place.choice(*_PROFILES)]
    return _Filter(granted and (*granted, *also))


def _filter(claw: Installation, scope: Setting) -> _Filter:
    return _Filter(_patterns(claw, scope["allow"]), _patterns(claw, scope["deny"], grants=False))


def _filters(claw: Installation, entry: Setting, models: list[str]) -> list[_Filter]:
    scopes = (entry["tools"], claw.config["tools"])
    also = _patterns(claw, inherited("alsoAllow", *scopes))
    filters = [_profile(inherited("profile", *scopes), also)]
    served_by = {name.lower() for model in models for name in (model, model.partition("/")[0])}
    for scope in scopes:
        filters.append(_filter(claw, scope))
        narrower = [v for k, v in scope["byProvider"].entries().items() if k.lower() in served_by]
        for each in (*narrower, *scope["toolsBySender"].entries().values()):
            filters += [_profile(each["profile"], also), _filter(claw, each)]
            claw.report.changed(each, "This limit now holds for every model and sender.")
    return filters


def import_tools(
    claw: Installation, agent: str, entry: Setting, models: list[str], *, is_spawned: bool
) -> dict[str, Any]:
    """An agent's `tools`, `mcp`, `confirm`, `sandbox` and `env`."""
    scopes = (entry["tools"], claw.config["tools"])
    sandboxes = (entry["sandbox"], claw.config["agents"]["defaults"]["sandbox"])
    filters = _filters(claw, entry, models)
    mode = inherited("mode", *sandboxes)
    if is_confined := mode.choice("off", "non-main", "all") != "off":
        policy = inherited("tools", *(scope["sandbox"] for scope in scopes))
        own, also = _filter(claw, policy), _patterns(claw, policy["alsoAllow"])
        filters.append(_Filter(own.allow if policy["allow"] else (*_IN_SANDBOX, *also), own.deny))
        if not policy["allow"]:
            note = "As in OpenClaw's sandbox, it has only the file, command and session tools."
            claw.report.changed(mode, note)
        if inherited("workspaceAccess", *sandboxes).word() == "ro":
            filters.append(_Filter(deny=_FS[1:]))
    if limit := claw.config["tools"]["subagents"]["tools"]:
        subagent_filter = _filter(claw, limit)
        filters += [subagent_filter] * is_spawned
        claw.report.changed(limit, "It holds always, for each agent that another may delegate to.")

    commands = commands_of(claw, agent, entry)
    filters.append(_Filter(deny=switched_off(claw, entry) + _RUNTIME * (commands == "denied")))
    inherited("workspaceOnly", *(scope["fs"] for scope in scopes)).take()  # always so here

    kept = [tool for tool in _GROUP_OF if all(each.passes(tool) for each in filters)]
    if "process" in kept and "exec" not in kept:
        kept.remove("process")
        note = "`process` is not granted without `exec`: here it can start commands itself."
        claw.report.changed(entry, note)
    if "image_generate" in kept and "services" not in claw.draft.config:
        kept.remove("image_generate")
        claw.report.changed("tools", "image_generate is not granted: it needs `services.image`.")
    allow = [_OURS.get(tool, tool) for tool in kept]
    if {"write", "memory_search"} <= set(kept):  # there, notes are saved by writing files
        allow.append("memory_save")
    mcp = [s for s in claw.draft.config["mcp"] if all(f.passes(f"{s.lower()}__") for f in filters)]
    denied = [p for each in filters for p in each.deny if mcp and ("__" in p or "*" in p)]
    keys = {"tools": {"allow": allow} | given(deny=list(dict.fromkeys(denied)))} | given(mcp=mcp)
    if "exec" in kept:
        keys |= given(confirm=["exec"] if commands == "confirmed" else None)
        keys |= _sandbox(claw, sandboxes, is_confined=is_confined)
    return keys


def _sandbox(
    claw: Installation, sandboxes: tuple[Setting, ...], *, is_confined: bool
) -> dict[str, Any]:
    mode = inherited("mode", *sandboxes)
    if not mode:
        note = "Commands now run in a sandbox, with the network. `sandbox: {mode: off}` frees them."
        claw.report.changed("agents.defaults.sandbox", note)
        return {"sandbox": {"network": True}}
    if not is_confined:
        return {"sandbox": {"mode": "off"}}
    if mode.word() == "non-main":
        claw.report.changed(mode, "Commands run in the sandbox in direct chats too.")
    docker = [box["docker"] for box in sandboxes]
    mounts = []
    for bind in (bind for each in docker for bind in each["binds"].items()):
        mounts.append(bind.word().partition(":")[0])
        claw.report.changed(bind, "It is mounted read-only, at its path on the host.")
    has_network = inherited("network", *docker).word("none") != "none"
    return given(
        sandbox=given(network=has_network or None, mounts=mounts),
        env=secrets_in(claw, docker[1]["env"], "sandbox")
        | secrets_in(claw, docker[0]["env"], "sandbox"),
    )
