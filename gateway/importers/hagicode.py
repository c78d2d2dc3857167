"""Imports HagiCode's format: one YAML file with roles and a workflow."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from crewgate.errors import InputError
from gateway.importers.draft import TeamDraft
from gateway.importers.models import model_keys
from gateway.importers.names import as_defined, as_id
from gateway.importers.repairs import read_yaml
from gateway.importers.source import Setting, given
from gateway.importers.yaml_text import yaml_text
from orchestration.workflows.definition import COMPLETE

_USER = "user"
_ENDS = (COMPLETE, "end", "done", "finish")


def translate(path: Path, draft: TeamDraft) -> None:
    source = draft.track(read_yaml(draft, path)[1], f"{path.name}: ")
    if not (isinstance(source["agents"].value, list) and source["agents"].value):
        raise InputError(f"{path}: expected `agents`, a list in which each has a `name`.")
    roles = _roles(source, draft)
    names = draft.names
    ids = {name: names.claim_id(name, role) for name, role in roles.items()}
    entries = [name for name, role in roles.items() if _USER in _named(role["input_from"], roles)]
    entries = entries or list(roles)[:1]
    edges = _talks_to(roles, draft)
    models = [role["model"].word() for role in roles.values() if role["model"]][:1]
    draft.config["agents"] = [
        {"id": ids[name]}
        | names.claim(ids[name], [role["role"].word()], role)
        | model_keys(draft, role["model"].words() or models, role["model"])
        | given(
            default=name == entries[0] or None,
            description=role["description"].text(),
            prompt=role["system_prompt"].text(),
            temperature=role["temperature"].number(),
            max_tokens=role["max_tokens"].number(),
            output_format=_output_format(role["output_format"]),
            talks_to=[ids[other] for other in edges[name]],
            tools={"allow": ["delegate", "memory_get", "kv_get", *["kv_set"] * (name in entries)]},
        )
        for name, role in roles.items()
    ]
    for name in entries[1:]:
        note = f"Several agents take a person's input; {ids[entries[0]]} is the default."
        draft.report.changed(roles[name]["input_from"], note)
    if values := {key: each.take() for key, each in source["global_context"].entries().items()}:
        draft.config["context"] = {"values": values, "writers": [ids[name] for name in entries]}
    runtime = source["runtime"]
    draft.config["defaults"] = given(timeout=runtime["timeout_seconds"].number() or None)
    draft.config["limits"] = given(
        concurrency=runtime["max_concurrency"].number() or None,
        retries=runtime["max_retries"].number(),
    )
    if steps := _steps(source["workflow"].items(), ids, draft):
        draft.workflows[f"{as_id(path.stem) or 'main'}.yaml"] = yaml_text({"steps": steps})
    draft.report.to_do("channels", "This format has no bots. Add one with `crewgate connect`.")


def _output_format(shape: Setting) -> str:
    return yaml_text(shape.take()) if isinstance(shape.value, dict | list) else shape.text()


def _named(place: Setting, roles: Collection[str]) -> list[str]:
    return [as_defined(name, [*roles, _USER]) for name in place.words()]


def _roles(source: Setting, draft: TeamDraft) -> dict[str, Setting]:
    roles: dict[str, Setting] = {}
    for role in source["agents"].items():
        if not (name := role["name"].word()) or name in roles:
            raise role.invalid("each agent needs a `name` of its own")
        roles[name] = role
    naming = [role[key] for role in roles.values() for key in ("input_from", "output_to")]
    for place in (*naming, *(step["agent"] for step in source["workflow"].items())):
        for name in _named(place, roles):
            if name not in roles and name != _USER:
                roles[name] = Setting({}, f"agent {name}")
                note = (
                    f"`{name}` is named but not defined. It has a minimal definition: add a prompt."
                )
                draft.report.to_do(place, note)
    return roles


def _talks_to(roles: dict[str, Setting], draft: TeamDraft) -> dict[str, list[str]]:
    sent, received = (
        {
            (name, other): role[key]
            for name, role in roles.items()
            for other in _named(role[key], roles)
        }
        for key in ("output_to", "input_from")
    )
    received = {(sender, name): place for (name, sender), place in received.items()}
    edges: dict[str, list[str]] = {name: [] for name in roles}
    for edge, place in (sent | received).items():
        sender, receiver = edge
        if _USER in edge or sender == receiver:
            continue
        if edge in sent and edge in received:
            edges[sender].append(receiver)
        else:
            note = f"Only one end declares {sender} -> {receiver}, so it is not in `talks_to`."
            draft.report.left(place, note)
    return edges


def _steps(steps: list[Setting], ids: dict[str, str], draft: TeamDraft) -> list[dict[str, Any]]:
    def step_id(name: str) -> str:
        name = as_id(name)
        return f"{name}-step" if name in (COMPLETE, "input", "item", "trigger", "project") else name

    named = {step["step"].word(f"step-{n}"): step for n, step in enumerate(steps, 1)}
    if len(named) < len(steps):
        raise steps[0].invalid("two steps of this workflow have one name; rename one")

    def target(place: Setting) -> str:
        name = place.word()
        is_end = name.lower() in _ENDS and not (name in named and named[name]["agent"])
        return COMPLETE if is_end else step_id(name)

    written: list[dict[str, Any]] = []
    for name, step in named.items():
        if name.lower() in _ENDS and not step["agent"]:
            continue
        agents, first = _named(step["agent"], ids), step_id(name)
        team = [ids[agent] for agent in agents if agent != _USER]
        parts: list[dict[str, Any]] = [{"id": first, "agent": team[0] if len(team) == 1 else team}]
        if step["mode"].word("parallel").lower() != "parallel" and team:
            parts = [
                {"id": f"{first}-{index + 1}" if index else first, "agent": agent}
                for index, agent in enumerate(team)
            ]
        if agents == [_USER]:
            parts = [{"id": first, "approve": f"{name}?"}]
            draft.report.changed(step, "A step for `user` is an approval.")
        after = step["next"]
        parts[-1] |= given(
            next={verdict: target(to) for verdict, to in after.entries().items()}
            if isinstance(after.value, dict)
            else target(after),
            max_loop=step["max_loop"].number(),
        )
        written += parts
    return written
