"""File tools, commands and skills."""

import shutil
from collections.abc import Callable, Iterable, Iterator

from agents.config import Agent
from agents.files.policy import ALWAYS_CLOSED, split_entry
from agents.files.tools import BoardWriter, FileTools
from agents.sandbox import shell
from agents.sandbox.commands import pattern_of
from agents.sandbox.running import STOPPED
from agents.sandbox.tools import CommandTools
from agents.skills import available_skills, description_of, skill_folders, skill_index
from agents.tools.tool import ToolContext, Toolset
from agents.tools.toolbox import GROUPS, allows, is_denied, is_known
from crewgate.phrases import Reason
from crewgate.schema import Invalid, KeyPath, nearest
from gateway.core.capability import Capability
from gateway.team.loading import Team
from orchestration.crew import Crew
from store.engine import Store
from store.signals import Signal
from store.stops import STOPS, is_stopped_by

_MANY_SKILLS = 8
_WRITERS = ("edit", "apply_patch")
_NAMES = [*GROUPS, *(name for names in GROUPS.values() for name in names)]


def _skill_indexes(crew: Crew) -> dict[str, str]:
    return {each.id: skill_index(skill_folders(crew.folder, each)) for each in crew.config.agents}


def _unknown_tools(agent: Agent) -> Iterator[tuple[tuple[str, ...], str]]:
    lists = {
        ("tools", "allow"): agent.tools.allow or (),
        ("tools", "deny"): agent.tools.deny,
        ("confirm",): agent.confirm,
    }
    return ((key, name) for key, names in lists.items() for name in names if not is_known(name))


def _wrong(team: Team, index: int, key: tuple[str, ...], message: Reason) -> Invalid:
    own, default = team.config.agents[index], team.config.defaults
    for name in key:
        own, default = getattr(own, name), getattr(default, name)
    at: KeyPath = ("defaults", *key) if own is default else ("agents", index, *key)
    return Invalid(message, *at)


class FileAndShellTools(Capability):
    def __init__(self, store: Store, board_writer: Callable[[Crew], BoardWriter]) -> None:
        self._store, self._board_writer = store, board_writer
        self._store.listen(self._on_signal, *STOPS)

    @classmethod
    def load(cls, team: Team) -> None:
        team.crew.part(_skill_indexes)
        for index, agent in enumerate(team.config.agents):
            for key, name in _unknown_tools(agent):
                # An MCP server's tools are not known until it runs.
                if name.startswith("group:") or not team.config.mcp:
                    message = Reason(
                        f"no tool or group is called `{name}`. {nearest(name, _NAMES)}",
                        f"没有名为 `{name}` 的工具或工具组。{nearest(name, _NAMES).zh}",
                    )
                    raise _wrong(team, index, key, message)

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        for agent in team.config.agents:
            warnings = (
                *_lint_tools(team, agent),
                *_lint_skills(team, agent),
                *_lint_commands(team, agent),
            )
            yield from (f"{agent.id}: {warning}" for warning in warnings)

    def adopt(self, team: Team) -> None:
        """Ends the processes of agents whose permissions have changed."""

        def outdated(context: ToolContext) -> bool:
            now, then = team.config.by_id.get(context.agent.id), context.agent
            keys = ("tools", "paths", "commands", "sandbox", "env", "workspace")
            changed = not now or any(getattr(now, key) != getattr(then, key) for key in keys)
            return context.store is self._store and changed

        shell.end_processes(outdated, Reason("your permissions changed", "权限已变更"))

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        return [FileTools(crew.part(_skill_indexes), self._board_writer(crew)), CommandTools()]

    async def close(self) -> None:
        for running in shell.end_processes(
            lambda c: c.store is self._store, Reason("shut down", "网关已关闭")
        ):
            await running.wait()

    def _on_signal(self, signal: Signal) -> None:
        """Ends what was started for a stopped task, request, person or room."""

        def is_stopped(context: ToolContext) -> bool:
            return context.store is self._store and is_stopped_by(signal, context.task)

        shell.end_processes(is_stopped, STOPPED)


def _lint_tools(team: Team, agent: Agent) -> Iterator[str]:
    for key, name in _unknown_tools(agent):
        if (
            not any(server.lower() in name.lower() for server in team.config.mcp)
            and "*" not in name
        ):
            yield f"{'.'.join(key)} names `{name}`, which is no known tool. {nearest(name, _NAMES)}"
    if is_denied(agent, "write") and (others := [n for n in _WRITERS if allows(agent, n)]):
        yield f"is denied `write`, but can still change files with {', '.join(others)}."
    folder = team.crew.folder
    closed = [folder / name for name in ALWAYS_CLOSED]
    for entry, access in agent.paths.items():
        if access != "none" and any(map(split_entry(folder, entry)[0].is_relative_to, closed)):
            yield f"`paths` names {entry}, which is closed to every agent and stays so."


def _lint_skills(team: Team, agent: Agent) -> Iterator[str]:
    skills = skill_folders(team.crew.folder, agent)
    for name in sorted(set(agent.skills or ()) - skills.keys()):
        known = available_skills(team.crew.folder, agent)
        yield f"there is no skills/{name}/SKILL.md. {nearest(name, known)}"
    if len(skills) >= _MANY_SKILLS:
        yield f"has {len(skills)} skills. Models choose badly among many; list a few under `skills`."
    if agent.skills and not allows(agent, "read"):
        yield "has skills, but not the `read` tool that opens them."
    for name, folder in skills.items():
        if not description_of(folder):
            yield f"the skill {name} has no `description` in its front matter, so it is hard to find."


def _lint_commands(team: Team, agent: Agent) -> Iterator[str]:
    if not allows(agent, "exec") and not allows(agent, "process"):
        return
    if agent.sandbox.mode == "off":
        yield "runs commands unconfined (`sandbox.mode` is off), so `paths` does not bind them."
    elif not shutil.which("bwrap"):
        yield "may run commands, but bubblewrap is not installed, so each will be refused."
    for mount in agent.sandbox.mounts:
        if not split_entry(team.crew.folder, mount)[0].exists():
            yield f"`sandbox.mounts` names {mount}, which does not exist."
    for entry in agent.commands or ():
        if "*" in entry and pattern_of(entry) is None:
            yield f"`{entry}` is not one plain command, so it only matches letter for letter."
