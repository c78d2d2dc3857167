"""A copy of a team, in a temporary folder, whose settings let nothing be changed outside it."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from agents.budget.config import TeamBudget
from agents.config import Agent
from agents.files.policy import split_entry
from agents.repos.config import Repository
from agents.tools.tool import ToolError
from crewgate.errors import CrewgateError
from crewgate.folders import ENV_NAME, STATE_NAME
from gateway.team.config import TeamConfig
from gateway.team.loading import Team
from orchestration.workflows.runners import Runner

_LEFT_OUT = (STATE_NAME, ENV_NAME, ".git", "projects")  # history, secrets, and work under way
_LINKED = (".venv", "node_modules")  # large, and an MCP server may need them


async def download_repositories(team: Team, into: Path) -> None:
    """Bare copies, which stand in for the remotes."""
    from agents.repos.remote import Remote

    into.mkdir(exist_ok=True)
    for name, repo in team.config.repos.items():
        remote = Remote(team.folder.path, name, repo)
        try:
            await remote.git(into, "clone", "--bare", "--no-hardlinks", "--", remote.url, name)
        except ToolError as error:
            raise CrewgateError(error.reason) from None


@dataclass(frozen=True)
class Scratch:
    original: Path
    root: Path  # a temporary folder

    @property
    def path(self) -> Path:
        return self.root / "team"

    @property
    def remotes(self) -> Path:
        return self.root / "remotes"

    def copy_files(self) -> None:
        self.path.mkdir()
        for source in self.original.iterdir():
            if source.name == "memory" and source.is_dir():  # it is written to, even if a link
                self._copy_folder(source, self.path / source.name)
            elif source.name not in _LEFT_OUT and not source.name.startswith(f"{ENV_NAME}."):
                self._copy(source, self.path / source.name)

    def _copy_folder(self, source: Path, target: Path) -> None:
        target.mkdir()
        for each in source.iterdir():
            self._copy(each, target / each.name)

    def _copy(self, source: Path, target: Path) -> None:
        """A link stays a link: an agent may have made it, to something that it cannot read."""
        if source.is_symlink():
            target.symlink_to(self._moved(Path(os.path.realpath(source))))
        elif source.name in _LINKED:
            target.symlink_to(source)
        elif not os.access(source, os.R_OK):
            return  # no agent could read it either
        elif source.is_dir() and source != self.root:
            self._copy_folder(source, target)
        elif source.is_file():
            shutil.copy2(source, target)

    def _moved(self, path: Path) -> Path:
        is_inside = path.is_relative_to(self.original)
        return self.path / path.relative_to(self.original) if is_inside else path

    def config(self, config: TeamConfig, budget: TeamBudget) -> TeamConfig:
        """Call it after `copy_files`."""
        fields = {name: getattr(config, name) for name in TeamConfig.model_fields}
        fields |= {
            "budget": budget,
            "agents": tuple(map(self._agent, config.agents)),
            "runners": {
                name: runner.model_copy(update=self._confined(runner))
                for name, runner in config.runners.items()
            },
            "repos": {name: self._repository(name, repo) for name, repo in config.repos.items()},
        }
        # Not `model_copy`, which would keep the cached `by_id`.
        return TeamConfig.model_construct(config.model_fields_set, **fields)

    def _repository(self, name: str, repo: Repository) -> Repository:
        local = {"url": str(self.remotes / name), "forge": "none", "token": None, "base_url": None}
        return repo.model_copy(update=local)

    def _agent(self, agent: Agent) -> Agent:
        workspace = self._entry(agent.folder)
        return agent.model_copy(update={"workspace": workspace, **self._confined(agent, workspace)})

    def _confined(self, owner: Agent | Runner, *also_reads: str) -> Mapping[str, object]:
        """Commands are sandboxed and offline, and whatever lies outside is only read."""
        paths: dict[str, str] = {}
        for text, access in owner.paths.items():
            place = self._place(entry := self._entry(text))
            if _is_channel(place):
                access = "none"
            elif access == "write" and not place.is_relative_to(self.path):
                access = "read"
            paths[entry] = access
        entries = map(self._entry, owner.sandbox.mounts)
        mounts = tuple(each for each in entries if not _is_channel(self._place(each)))
        places = map(self._place, (*paths, *mounts, *also_reads))
        if any(map(self.original.is_relative_to, places)):
            paths[str(self.original)] = "none"  # with its secrets, it is now just another folder
        offline = {"mode": "all", "network": False, "mounts": mounts}
        return {"paths": paths, "sandbox": owner.sandbox.model_copy(update=offline)}

    def _entry(self, text: str) -> str:
        """A path of crewgate.yaml, as it must be written in the copy."""
        base, rest = split_entry(self.original, text)
        base = base if base.is_relative_to(self.original) else Path(os.path.realpath(base))
        moved = self._moved(base)
        is_right = split_entry(self.path, text)[0] == moved
        return text if is_right else str(moved.joinpath(*rest))

    def _place(self, entry: str) -> Path:
        return Path(os.path.realpath(split_entry(self.path, entry)[0]))


def _is_channel(path: Path) -> bool:
    """A socket, pipe or device takes orders even when it is mounted read-only."""
    return path.exists() and not (path.is_dir() or path.is_file())
