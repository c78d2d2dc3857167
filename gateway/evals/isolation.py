"""A gateway on a scratch copy of a team. It has no platform, and a database of its own."""

import shutil
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final

from agents.budget.config import TeamBudget
from agents.tools.tool import Call, Result, Tool, ToolContext, Toolset
from gateway.app import open_team
from gateway.core.capability import Capability
from gateway.core.runtime import Gateway
from gateway.evals.scratch import Scratch
from gateway.team.folder import Folder
from gateway.team.loading import Team, team_of
from gateway.team.settings import ProcessSettings
from orchestration.crew import Crew, Kind, Work
from orchestration.payloads import JobPayload
from orchestration.turns import begin_turn
from orchestration.workflows.jobs import COMMAND
from store import tasks
from store.sql import Tx
from store.tasks import TURN, Payload, Task

# Those that only read, or change only the copy. A tool that is not listed here is never run.
_HARMLESS_GROUPS = "fs runtime sessions memory web media projects messaging schedule repo"
_HARMLESS = {f"group:{name}" for name in _HARMLESS_GROUPS.split()}
HELD: Final = "workflow"  # what a step waits for, where workflows are not run
_NOT_RUN = (
    "Not run: this is a trial, in which `{tool}` reaches nothing. Do not call it again, and do "
    "not invent its result. Go on with the rest."
)


class _StandIns(Toolset):
    def __init__(self, results: Mapping[str, str]) -> None:
        self._results = results

    async def run_call(
        self, context: ToolContext, tool: Tool, arguments: dict[str, Any], run: Call
    ) -> Result:
        if tool.name in self._results:
            return self._results[tool.name]
        return await run() if tool.group in _HARMLESS else _NOT_RUN.format(tool=tool.name)


def _skip_command(tx: Tx, crew: Crew, task: Task) -> None:
    replace(JobPayload.of(task), output="", exit_code=0).put_in(task)
    tasks.save(tx, task)
    tasks.end(tx, task, "done", "not run: this is a trial")


def _hold_steps(tx: Tx, crew: Crew, task: Task) -> Work | None:
    if not Payload.of(task).step:
        return begin_turn(tx, crew, task)
    tasks.wait(tx, task, HELD)
    return None


@dataclass
class Isolation(Capability):
    """It comes last, so that its kinds of task replace the others' and it wraps every tool."""

    results: Mapping[str, str] = field(default_factory=dict)
    runs_workflows: bool = False

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        return [_StandIns(self.results)]

    def kinds(self) -> Mapping[str, Kind]:
        return {COMMAND: _skip_command} | ({} if self.runs_workflows else {TURN: _hold_steps})


@asynccontextmanager
async def scratch_gateway(
    team: Team, isolation: Isolation, budget: TeamBudget, remotes: Path | None = None
) -> AsyncIterator[Gateway]:
    """It does no work until told to. `remotes` is what `download_repositories` made."""
    with TemporaryDirectory(prefix="crewgate-trial-") as root:
        scratch = Scratch(team.folder.path.resolve(), Path(root).resolve())
        scratch.copy_files()
        if remotes:
            shutil.copytree(remotes, scratch.remotes)
        config, folder = scratch.config(team.config, budget), Folder(scratch.path)
        async with open_team(
            lambda hooks, _: team_of(config, team.file, folder, team.crew.variables, hooks),
            ProcessSettings.model_construct(),  # the environment may name the real database
            extra=[isolation],
        ) as gateway:
            # The accounts stay in the settings, so that agents are offered the same tools.
            await gateway.accounts.close()
            gateway.accounts.lines.clear()
            yield gateway
