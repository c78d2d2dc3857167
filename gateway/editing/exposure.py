"""Refuses edits that would bring a secret to where it could be read."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agents.config import Agent
from agents.files.policy import split_entry
from agents.tools.toolbox import allows
from crewgate.errors import InputError
from crewgate.files import YamlFile
from crewgate.phrases import Phrase
from crewgate.variables import variables_in
from gateway.team.config import TeamConfig
from gateway.team.folder import ConfigDraft
from orchestration.workflows.graph import Graph
from orchestration.workflows.runners import Runner

Place = tuple[str, ...]  # the keys that lead to a value, without the indexes of lists

_SECRET_KEY = re.compile("(^|_)(key|token|secret)$")
_NEW_REFERENCE = Phrase(
    "{place}: `${{{name}}}` could show a secret, so it can only be added in crewgate.yaml itself. "
    "For the text itself, write `$${{{name}}}`.",
    "{place}：`${{{name}}}` 可能会泄露密钥，只能直接在 crewgate.yaml 中添加。"
    "如果要的是这段文字本身，请写 `$${{{name}}}`。",
)
_COULD_READ = Phrase(
    "Commands of `{who}` could read secrets, since it has `env` or no sandbox. "
    "So this can only be changed in the file itself.",
    "`{who}` 设置了 `env` 或关闭了沙箱，它的命令能读到密钥，因此只能直接在文件中修改。",
)
_COULD_PLANT = Phrase(
    "paths: the gateway itself reads or runs what is in `{path}`, so an agent that writes there "
    "could reach secrets. This can only be given in crewgate.yaml itself.",
    "paths：网关自己会读取或运行 `{path}` 中的内容，能在那里写入的成员就可能拿到密钥，"
    "因此只能直接在 crewgate.yaml 中授予。",
)
# A link or a workflow put in one of these is opened with the gateway's own rights.
_READ_BY_GATEWAY = ("agents", "skills", "workflows", "memory", ".git")
_SOURCE = Path(__file__).parents[2]


def references(value: Any, at: Place = ()) -> Iterator[tuple[str, Place]]:
    """Each variable that the data names, and where."""
    if isinstance(value, str):
        yield from ((name, at) for name in variables_in(value))
    elif isinstance(value, list):
        for item in value:
            yield from references(item, at)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from references(item, (*at, key))


def holds_a_secret(place: Place) -> bool:
    """As opposed to an address or a name, which could redirect a secret or show it."""
    return bool(_SECRET_KEY.search(place[-1])) or place[-2:-1] in (("env",), ("headers",))


def refuse_new_references(before: Any, draft: ConfigDraft) -> None:
    """A draft may name a variable in a new place only if it brings that variable's value."""
    known = set(references(before))
    for name, place in references(YamlFile(Path(), draft.text).data()):
        if (name, place) not in known and not (name in draft.secrets and holds_a_secret(place)):
            raise InputError(_NEW_REFERENCE.reason(place=".".join(place), name=name))


def _reaches_secrets(owner: Agent | Runner) -> bool:
    return bool(owner.env) or owner.sandbox.mode == "off"


def _runs_commands(agent: Agent) -> bool:
    return bool(agent.runtime) or allows(agent, "exec") or allows(agent, "process")


def refuse_new_commands(old: TeamConfig, new: TeamConfig) -> None:
    for agent in new.agents:
        was = old.by_id.get(agent.id)
        could = was and _runs_commands(was) and was.commands == agent.commands
        if _reaches_secrets(agent) and _runs_commands(agent) and not could:
            raise InputError(_COULD_READ.reason(who=agent.id))


def refuse_new_writing(folder: Path, old: TeamConfig, new: TeamConfig) -> None:
    code = [Path(sys.prefix), *(each.parent for each in _SOURCE.glob("*/__init__.py"))]
    guarded = [each.resolve() for each in (*(folder / name for name in _READ_BY_GATEWAY), *code)]
    for agent in new.agents:
        had = (old.by_id.get(agent.id) or old.defaults).paths
        for text in (text for text, how in agent.paths.items() if how == "write" != had.get(text)):
            base = split_entry(folder, text)[0].resolve()
            if any(base.is_relative_to(each) or each.is_relative_to(base) for each in guarded):
                raise InputError(_COULD_PLANT.reason(path=text))


def refuse_new_steps(config: TeamConfig, old: Graph | None, new: Graph) -> None:
    def exposed(graph: Graph) -> Iterator[tuple[str | None, ...]]:
        for step in graph.workflow.steps:
            before = graph.sandbox_agent(step) or config.default_agent.id
            owners: dict[str, Agent | Runner] = {
                name: config.by_id[name] for name in (*step.agent, before)
            }
            if step.runner:
                owners = (owners if step.agent else {}) | {step.runner: config.runners[step.runner]}
            for name, owner in owners.items():
                if (step.check or step.run) and _reaches_secrets(owner):
                    yield name, step.check, step.run, step.repo

    for name, *_ in set(exposed(new)) - set(exposed(old) if old else ()):
        raise InputError(_COULD_READ.reason(who=name))
