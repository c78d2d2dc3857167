"""Turns `runtime` into a command line, variables and files. The presets are in `presets.yaml`."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict

from agents.coding.installed import Installed, NotInstalled, find_installed
from agents.coding.launch_plan import LaunchPlan, SessionSetting
from agents.config import Agent
from agents.files.policy import split_entry
from agents.models.providers import SCRIPT
from agents.runtimes import PresetRuntime
from agents.tools.toolbox import is_confirmed, is_denied
from crewgate.errors import TaskFailed
from crewgate.phrases import Phrase, Reason

# Programs start a shell to learn its settings, so an edit of these would run commands unasked.
_SHELL_FILES = (".bashrc", ".bash_profile", ".bash_login", ".profile", ".zshrc", ".zshenv")
_MISSING = Phrase(
    "`{name}` is not installed, or not on the gateway's PATH.{how}",
    "`{name}` 没有安装，或不在网关的 PATH 中。{how}",
)
_HOW = Phrase(
    " Install Node.js 24 or later, then run `npm install -g {package}@{version}`.",
    "请安装 Node.js 24 或更高版本，然后运行 `npm install -g {package}@{version}`。",
)
_WRONG_API = Phrase(
    "{title} cannot use `{model}`: it needs a provider whose `api` is {apis}",
    "{title} 不能使用 `{model}`：它需要 `api` 为 {apis} 的服务商",
)
_SCRIPTED = Reason(
    "a `runtime` needs a provider's model, not a script", "`runtime` 需要服务商的模型，不能用脚本"
)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    arguments: tuple[str, ...] = ()
    env: dict[str, Any] = {}  # a mapping is given as JSON
    files: dict[str, Any] = {}  # a mapping is written as JSON or TOML, by the file's name
    session_meta: dict[str, Any] = {}
    mode: str = ""
    set_aside: tuple[str, ...] = ()
    lists_tools_late: bool = False
    cleared: tuple[str, ...] = ()  # of a guarded agent, which could edit them to remove approvals
    locks: tuple[str, ...] = ()  # that a killed process leaves, and the next would wait for


class Preset(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    title: str
    program: str = ""
    package: str = ""
    version: str = ""  # the one that the contract tests were run on
    provider: str = ""  # whose model `init` gives it, if no other has a key
    settings: Settings = Settings()
    apis: dict[str, Settings]  # those that it speaks, each with what it adds to `settings`
    guarded: Settings = Settings()  # added if `confirm`, `commands` or `deny` names its tools


@cache
def presets() -> dict[str, Preset]:
    entries = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8"))
    return {name: Preset.model_validate(entry) for name, entry in entries.items()}


def preset_of(agent: Agent) -> Preset:
    assert agent.runtime
    return presets()[agent.runtime.name if isinstance(agent.runtime, PresetRuntime) else "acp"]


def find_program(agent: Agent, team: Path) -> Installed:
    """Raises `TaskFailed`, with how to install it."""
    assert agent.runtime
    preset = preset_of(agent)
    folders = [split_entry(team, each)[0] / "bin" for each in agent.sandbox.mounts]
    try:
        return find_installed(
            [preset.program] if preset.program else agent.runtime.acp, team, folders
        )
    except NotInstalled as error:
        how = _HOW.reason(package=preset.package, version=preset.version) if preset.package else ""
        raise TaskFailed(_MISSING.reason(name=error.name, how=how)) from None


def require_api(agent: Agent, api: str) -> None:
    """The proxy does not translate between APIs. Raises `TaskFailed`."""
    preset, model = preset_of(agent), agent.model or ""
    if model.startswith(f"{SCRIPT}/"):
        raise TaskFailed(_SCRIPTED)
    if api not in preset.apis:
        apis = Reason(" or ".join(preset.apis), " 或 ".join(preset.apis))
        raise TaskFailed(_WRONG_API.reason(title=preset.title, model=model, apis=apis))


def is_guarded(agent: Agent) -> bool:
    """Whether the gateway must be asked before the program's own commands or edits."""
    names = ("exec", "edit", "write")
    is_named = any(is_confirmed(agent, name) or is_denied(agent, name) for name in names)
    return is_named or agent.commands is not None


def plan_launch(agent: Agent, setting: SessionSetting, team: Path) -> LaunchPlan:
    """Raises `TaskFailed` if the program is missing, or cannot use the agent's model."""
    require_api(agent, setting.api)
    preset, installed = preset_of(agent), find_program(agent, team)
    merged: dict[str, Any] = {}
    for layer in (preset.settings, preset.apis[setting.api], *[preset.guarded] * is_guarded(agent)):
        merged = _merged(merged, layer.model_dump(exclude_unset=True))
    names = ("url", "token", "model", "home", "cwd", "instructions")
    filled = Settings(**_filled(merged, {name: str(getattr(setting, name)) for name in names}))
    return LaunchPlan(
        (*installed.argv, *filled.arguments),
        {name: _written(name, value) for name, value in filled.env.items()},
        {name: _written(name, value) for name, value in filled.files.items()},
        installed.mounts,
        installed.path,
        filled.session_meta,
        filled.mode,
        has_instructions="$instructions" in str(merged),
        set_aside=filled.set_aside,
        lists_tools_late=filled.lists_tools_late,
        cleared=(*filled.cleared, *_SHELL_FILES) if is_guarded(agent) else (),
        locks=filled.locks,
        has_tools="$url/mcp" in str(merged),
    )


def _merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {name: _merged(base.get(name), value) for name, value in over.items()}


def _filled(value: Any, names: dict[str, str]) -> Any:
    """Filled in before it is written as JSON or TOML, so no value can break out of its string."""
    if isinstance(value, dict):
        return {_filled(key, names): _filled(each, names) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_filled(each, names) for each in value]
    return Template(value).substitute(names) if isinstance(value, str) else value


def _written(name: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    return "".join(_toml_lines(value)) if name.endswith(".toml") else json.dumps(value)


def _toml_lines(table: dict[str, Any], within: str = "") -> Iterator[str]:
    def literal(value: object) -> str:
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")

    for key, value in table.items():
        if isinstance(value, dict):
            yield from _toml_lines(value, f"{within}{literal(key)}.")
        else:
            yield f"{within}{literal(key)} = {literal(value)}\n"
