"""Deletes idle clones whose work is all pushed, and installations that nobody has used."""

from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from agents.config import Agent, AgentsConfig
from agents.repos.clone import STATE, Clone, remove_tree
from agents.repos.git import locked
from agents.repos.places import SETUPS, UNCONFINED
from agents.repos.unfetched import LIST_STRAYS
from agents.sandbox.shell import live_processes
from agents.scopes import CONVERSATIONS
from agents.tools.config import Sandbox
from agents.tools.tool import ToolContext, ToolError
from crewgate.folders import STATE_NAME
from crewgate.message import INTERNAL, Address
from store.engine import Store
from store.tasks import Origin, Task

_ALL_PUSHED = """changes=$(git status --porcelain -unormal) && [ -z "$changes$({list_strays})" ] &&
! git rev-parse -q --verify refs/stash &&
own=$(git rev-list -1 --ignore-missing HEAD --branches --tags --not --alternate-refs {pushed}) &&
[ -z "$own" ]"""


async def expire(config: AgentsConfig, team: Path, store: Store, cutoff: float) -> None:
    for file in list((team / CONVERSATIONS).glob("*.repos/*/*.json")):
        with suppress(OSError, ValueError, ToolError):  # what cannot be judged is kept
            if file.stem in config.repos and file.stat().st_mtime < cutoff:
                await _expire_clone(_clone_of(config, team, store, file), cutoff)
    for used in list((team / STATE_NAME / SETUPS).glob("*/commit")):
        async with locked(used.parent):
            with suppress(OSError):
                if used.stat().st_mtime < cutoff:
                    await remove_tree(used.parent)


async def _expire_clone(clone: Clone, cutoff: float) -> None:
    """Its state stays, so that the next clone here starts on the branch that was pushed."""
    scope = clone.context.task.origin.scope
    if not clone.path.exists() or live_processes(lambda each: each.task.origin.scope == scope):
        return
    async with clone.changing() as state:  # which also puts off the next look by a period
        script = _ALL_PUSHED.format(pushed=" ".join(state.pushed.values()), list_strays=LIST_STRAYS)
        if clone.state_file.stat().st_mtime < cutoff and not (await clone.run(script)).code:
            await remove_tree(old := clone.path.with_name(f".{clone.name}.old"))
            await remove_tree(clone.path.rename(old))


def _clone_of(config: AgentsConfig, team: Path, store: Store, file: Path) -> Clone:
    state = STATE.validate_json(file.read_bytes())
    address = Address(INTERNAL, "gateway", "retention")
    origin = Origin(address, state.scope, project=state.project, stage=state.stage)
    blank: dict[str, Any] = {each.name: "" for each in fields(Task)}
    sandbox = Sandbox(mode="off" if file.parent.name == UNCONFINED else "all")
    agent = Agent(id="-retention", sandbox=sandbox)
    task = replace(Task(**blank), origin=origin)
    return Clone(ToolContext(config, team, agent, task, store), file.stem)
