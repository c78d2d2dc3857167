"""Imports a team that has a folder for each agent and a YAML file for each channel."""

from pathlib import Path
from typing import Any

from agents.models.providers import PRESETS
from agents.tools.toolbox import GROUPS
from crewgate.errors import InputError
from gateway.importers.channel_files import CREDENTIALS, import_channel
from gateway.importers.draft import TeamDraft
from gateway.importers.models import ask_for_prices, model_keys
from gateway.importers.names import as_defined, as_id
from gateway.importers.repairs import read_yaml
from gateway.importers.source import Setting, given
from gateway.importers.variables import expand_variables
from gateway.importers.workspaces import copy_skills, copy_workspace, is_inside

ROOT_FILES = ("global", *CREDENTIALS)

_YUAN_PER_USD = 7.1
_NOTES = ("memory_save", "memory_search", "memory_get")
_TOOLS = {tool: (tool,) for tools in GROUPS.values() for tool in tools} | {
    "memory": _NOTES,
    "search": ("web_search",),
    "web": GROUPS["group:web"],
    "file": GROUPS["group:fs"],
    "files": GROUPS["group:fs"],
    "filesystem": GROUPS["group:fs"],
    "shell": ("exec",),
    "bash": ("exec",),
}


def agent_files(root: Path) -> list[Path]:
    places = ("agents", "workspace/agents", "workspace")
    return [path for place in places for path in sorted(root.glob(f"{place}/*/agent.y*ml"))]


def translate(root: Path, draft: TeamDraft) -> None:
    def yaml_files(pattern: str) -> list[Path]:
        paths = (path for base in (root, root / "workspace") for path in sorted(base.glob(pattern)))
        return [p for p in paths if p.suffix in (".yaml", ".yml") and is_inside(draft, p, root)]

    def read(path: Path) -> Setting:
        data = read_yaml(draft, path)[1]
        if path.stem != "agent":
            data = expand_variables(data, draft.variables)
        elif isinstance(data, dict) and "model" in data:  # the rest is prose
            data["model"] = expand_variables(data["model"], draft.variables)
        return draft.track(data, f"{path.relative_to(root)}: ")

    names, ids, agents = draft.names, draft.agent_ids, {}
    files = {path: read(path) for path in agent_files(root) if is_inside(draft, path, root)}
    if not files:
        raise InputError(f"{root}: every agent.yaml is a link that leads out of this folder.")
    for path, source in files.items():
        agents[path] = {"id": names.claim_id(source["id"].word(path.parent.name), source)}
    ids |= {path.parent.name: agent["id"] for path, agent in agents.items()}
    ids |= {agent["id"]: agent["id"] for agent in agents.values()}
    skills = copy_skills(draft, root / "skills", root, "skills")
    skills |= copy_skills(draft, root / "workspace/skills", root, "skills")
    for path, source in files.items():
        agent = agents[path]
        agent |= names.claim(agent["id"], [source["name"].word()], source)
        own_skills = _copy_files(draft, source, path, agent["id"])
        agent |= _model(draft, source, agent["id"])
        agent |= _tools_and_skills(draft, source, skills | own_skills)
        agent |= given(description=source["description"].text())
    draft.config["agents"] = list(agents.values())

    channel_lists = {agents[path]["id"]: source["channels"] for path, source in files.items()}
    root_files: dict[str, Setting] = {}
    for path in (*yaml_files("*"), *yaml_files("channels/*"), *yaml_files("config/*")):
        if path.stem in ROOT_FILES and path.stem not in root_files:
            root_files[path.stem] = read(path)
        else:
            draft.report.left(str(path.relative_to(root)), "Not read: no such file is known here.")
    for channel in CREDENTIALS:
        listed = [agent for agent, place in channel_lists.items() if channel in _channels(place)]
        if channel in root_files or listed:
            file = root_files.get(channel, Setting(None, channel))
            import_channel(draft, channel, file, listed)
    for place in filter(None, channel_lists.values()):
        draft.report.changed(place, "Bindings and `talks_to` decide where an agent is reached.")
    if "global" in root_files:
        _budgets(draft, root_files["global"])
        _shared_memory(draft, root_files["global"]["agents"]["shared_memory"])
    for path in yaml_files("workflows/[!.]*"):
        _workflow(draft, path)


def _channels(place: Setting) -> list[str]:
    """The channels' names, from a list of names, a list of `{type: name}`, or a mapping by name."""
    if isinstance(place.value, dict) and "type" not in place.value:
        return [name.lower() for name in place.entries()]
    return [each.unwrap("type").word().lower() for each in place.items()]


def _workflow(draft: TeamDraft, path: Path) -> None:
    if (name := f"{path.stem}.yaml") in draft.workflows:
        raise InputError(f"{path}: another workflow file has this name; rename one.")
    draft.workflows[name] = read_yaml(draft, path)[0]


def _copy_files(draft: TeamDraft, source: Setting, file: Path, agent: str) -> set[str]:
    named = {
        name: file.parent / source[key].word()
        for key, name in (("soul", "SOUL.md"), ("memory", "MEMORY.md"))
        if isinstance(source[key].value, str)
    }
    skills = copy_workspace(draft, file.parent, agent, known=(file, *named.values()))
    for name, path in named.items():
        if is_inside(draft, path, draft.root) and path.is_file():
            draft.files[f"agents/{agent}/{name}"] = path
    return skills


def _model(draft: TeamDraft, source: Setting, agent: str) -> dict[str, Any]:
    model = source["model"]
    if not isinstance(model.value, dict):
        return model_keys(draft, model.words(), model)
    provider, name = model["provider"].word().lower(), model.first("model", "name").word()
    key, url = model.first("api_key", "apiKey"), model.first("base_url", "baseUrl")
    if provider and (key or url):
        providers = draft.config.setdefault("providers", {})
        entry = given(base_url=draft.address(f"{provider}_URL", url.text()))
        if key:
            entry["api_key"] = draft.needed_secret(f"{provider}_API_KEY", key.text(), key)
        if providers.setdefault(provider, entry) != entry:
            providers[provider := f"{provider}-{agent}"] = _with_preset(model, entry)
    full = f"{provider}/{name}" if provider else name
    return model_keys(draft, [full] if name else [], model) | given(
        temperature=model["temperature"].number(), max_tokens=model["max_tokens"].number()
    )


def _with_preset(model: Setting, entry: dict[str, Any]) -> dict[str, Any]:
    """A provider that is renamed no longer finds its preset, so copy the preset's keys in."""
    preset = PRESETS.get(model["provider"].word().lower())
    return ({"api": preset.api, "base_url": preset.base_url} if preset else {}) | entry


def _tools_and_skills(draft: TeamDraft, source: Setting, skills: set[str]) -> dict[str, Any]:
    tools, used, teammates = list(_NOTES), [], []
    for item in source["skills"].items():
        name = item.word().rpartition("/")[2]
        if found := _TOOLS.get(name.lower().replace("-", "_")):
            tools += found
        elif name in skills:
            tools.append("read")
            used.append(name)
        else:
            draft.report.left(item, f"There is no tool or skill for {item.word()}.")
    for item in source["allowed_delegates"].items():
        if teammate := (draft.agent_ids | {"*": "*"}).get(as_defined(item.word(), draft.agent_ids)):
            teammates.append(teammate)
            tools.append("delegate")
        else:
            draft.report.left(item, f"No agent has the id `{item.word()}`.")
    if (storage := source["storage"]) and storage["type"].word("kv") == "kv":
        storage.take()
        tools += ["kv_get", "kv_set"]
        draft.report.changed(
            storage,
            "Key-values are kept in the team's database, for each conversation (`memory: agent` "
            "shares them between chats). Stored values are not copied.",
        )
    elif storage:
        draft.report.left(storage, "Only key-value storage exists here.")
    allow = list(dict.fromkeys(tools))
    return given(talks_to=teammates) | {"tools": {"allow": allow}, "skills": used}


def _budgets(draft: TeamDraft, source: Setting) -> None:
    section, project = source["agents"], source["project"]["costLimit"]
    quota, total = section["per_agent_quota"], section["total_quota"]["cost_per_day"]
    rate = _YUAN_PER_USD if quota["cost_per_day"] or total else 1
    if rate != 1:
        draft.config["currency"] = {"code": "CNY", "per_usd": rate}
        note = f"The team counts in yuan; dollars are converted at {rate} (`currency.per_usd`)."
        draft.report.changed(quota["cost_per_day"] or total, note)

    def cap(dollars: Setting, yuan: Setting | None = None) -> float | None:
        caps = [round(usd * rate, 6)] if (usd := dollars.number()) is not None else []
        caps += [cny] if yuan and (cny := yuan.number()) is not None else []
        if len(caps) > 1:
            draft.report.changed(dollars, "Two daily limits apply; the lower is kept.")
        return min(caps, default=None)

    ids = draft.agent_ids
    entries = {as_defined(key, ids): each for key, each in section.entries().items()}
    limits = {ids[key]: each["costLimit"] for key, each in entries.items() if key in ids}
    for agent in draft.config["agents"]:
        limit = limits.get(agent["id"], Setting(None))
        agent |= given(
            budget=given(
                per_task=cap(limit["perTask"]),
                daily=cap(limit["daily"], quota["cost_per_day"]),
                requests_per_minute=quota["requests_per_minute"].number(),
            )
        )
    draft.config["budget"] = given(
        per_project=cap(project["perProject"]), daily=cap(project["daily"], total)
    )
    caps = (key for agent in draft.config["agents"] for key in agent.get("budget", ()))
    if draft.config["budget"] or set(caps) - {"requests_per_minute"}:
        ask_for_prices(draft)


def _shared_memory(draft: TeamDraft, place: Setting) -> None:
    if not place.word():
        return
    path = draft.root / place.word()
    if not path.exists() and (draft.root / "workspace" / place.word()).exists():
        path = draft.root / "workspace" / place.word()
    name = as_id(path.stem) if as_id(path.stem) not in ("", "context") else "shared"
    draft.config["defaults"] = {"shared_memory": [name]}
    if is_inside(draft, path, draft.root) and path.is_file():
        draft.files[f"memory/{name}.md"] = path
