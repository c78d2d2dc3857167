"""Reads openclaw.json with its includes and variables, and finds what it points to."""

import json
import os
import re
from pathlib import Path
from typing import Any

import json5

from crewgate.errors import InputError
from crewgate.text import read_text
from gateway.importers.draft import TeamDraft
from gateway.importers.source import Setting
from gateway.importers.variables import expand_variables

_DEEPEST_INCLUDE = 10
_LARGEST_FILE = 2 << 20
_ANY_SETTING = (
    "agents",
    "bindings",
    "channels",
    "models",
    "gateway",
    "tools",
    "session",
    "env",
    "mcp",
)


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)  # hundreds of times faster than JSON5's parser
    except ValueError:
        pass
    try:
        return json5.loads(text)
    except ValueError as error:
        at = re.match(r"<string>(:\d+).* (at column \d+)", str(error), re.DOTALL)
        line, column = (at[1], f" {at[2]}") if at else ("", "")
        remedy = "Check the commas, quotes and brackets: none may be full-width or curly."
        if not text.strip() or text.lstrip().startswith("```"):
            remedy = "It must start with {."
        raise InputError(f"{path}{line}: not valid JSON5{column}. {remedy}") from None


def _merged(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _merged(base.get(key), value) for key, value in over.items()}
    return base + over if isinstance(base, list) and isinstance(over, list) else over


def _resolve_includes(value: Any, chain: tuple[Path, ...]) -> Any:
    if isinstance(value, list):
        return [_resolve_includes(item, chain) for item in value]
    if not isinstance(value, dict):
        return value
    own = {key: _resolve_includes(item, chain) for key, item in value.items() if key != "$include"}
    if "$include" not in value:
        return own
    more_roots = filter(None, os.environ.get("OPENCLAW_INCLUDE_ROOTS", "").split(os.pathsep))
    roots = (chain[0].parent, *(Path(root).expanduser().resolve() for root in more_roots))
    whole = None
    for name in Setting(value["$include"], f"{chain[-1]}: $include").words():
        path, fault = (chain[-1].parent / name).resolve(), ""
        if not any(map(path.is_relative_to, roots)):
            fault = f"lies outside {roots[0]}. Name its folder in OPENCLAW_INCLUDE_ROOTS"
        elif path in chain or len(chain) > _DEEPEST_INCLUDE:
            fault = f"includes itself, or is more than {_DEEPEST_INCLUDE} levels deep"
        elif not path.is_file() or path.stat().st_size > _LARGEST_FILE:
            fault = "is missing, or larger than 2 MB"
        if fault:
            raise InputError(f"{chain[-1]}: $include {name} {fault}.")
        whole = _merged(whole, _resolve_includes(read_json(path), (*chain, path)))
    return _merged(whole, own) if own else whole


class Installation:
    def __init__(self, path: Path, draft: TeamDraft) -> None:
        self.draft, self.report, self.state = draft, draft.report, path.parent
        data = _resolve_includes(read_json(path), (path,))
        if not isinstance(data, dict) or (data and not data.keys() & _ANY_SETTING):
            raise InputError(f"{path}: expected OpenClaw's settings, such as `agents`.")
        env = Setting(data.get("env"), "env")
        inline = {k: v.value for k, v in (env.entries() | env["vars"].entries()).items()}
        draft.variables = {k: v for k, v in inline.items() if isinstance(v, str)} | draft.variables
        self.config = draft.track(expand_variables(data, draft.variables))
        for key, place in self.config.entries().items():
            if key in ("$schema", "meta", "wizard") or key.startswith("_"):
                self.report.left(place, "A comment or OpenClaw's own bookkeeping.")
        if env := self.config["env"]:
            env.take()
            self.report.changed(env, "Only the variables that the team uses are moved to .env.")
        file = self.state / "exec-approvals.json"
        self.approvals = Setting(read_json(file) if file.is_file() else None, f"{file.name}: ")

    def has_plugin(self, name: str) -> bool:
        """Channels and the browser are plugins, and can be switched off as such."""
        plugins = self.config["plugins"]
        switches = [each["enabled"].flag(True) for each in (plugins, plugins["entries"][name])]
        return all(switches) and name not in plugins["deny"].words()

    def path(self, text: str) -> Path:
        """Resolves a path. If the source is a copy of ~/.openclaw, looks in the copy first."""
        _, in_state, rest = f"{text}/".partition(".openclaw/")
        if in_state and (self.state / rest).exists():
            return self.state / rest
        return self.state / re.sub(r"^(~|\$HOME)(?=/|$)", lambda _: str(Path.home()), text)

    def secret(self, place: Setting) -> str:
        """The secret's value, or "" if getting it would mean running a program."""
        if not isinstance(place.value, dict):
            return place.text()
        place.take()
        source, name = place["source"].word(), place["id"].word()
        if source == "env":
            filled: str = expand_variables(f"${{{name}}}", self.draft.variables)
            return filled
        if source != "file":
            note = "This secret's provider is not run or opened; copy it by hand."
            self.report.to_do(place, note)
            return ""
        provider = self.config["secrets"]["providers"][place["provider"].word("default")]
        provider.take()
        if provider["mode"].word() == "singleValue":
            return self.secret_file(provider["path"])
        path = self.path(provider["path"].word())
        found = read_json(path) if path.is_file() else None
        for key in name.split("/")[1:]:
            key = key.replace("~1", "/").replace("~0", "~")
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, str) else ""

    def secret_file(self, place: Setting) -> str:
        path = self.path(place.word())
        return read_text(path).strip() if path.is_file() else ""
