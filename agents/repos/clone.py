"""One clone. Once an agent can write it, git runs in it only in the sandbox."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from shlex import quote

from pydantic import TypeAdapter

from agents.repos.access import is_in_repos
from agents.repos.git import git, locked
from agents.repos.mirror import Mirror
from agents.repos.places import ORIGINS, SANDBOX_REPOS, clones_folder
from agents.sandbox import shell
from agents.sandbox.shell import CommandResult
from agents.tools.tool import ToolContext, ToolError
from crewgate.atomic import write_whole
from crewgate.phrases import Phrase, Reason

_SETTINGS = """\
[remote "origin"]
\tpushurl = use-the-pull_request-tool
[pull]
\trebase = false
[core]
\teditor = true
\tquotePath = false
[gc]
\tauto = 0
[maintenance]
\tauto = false
[filter "lfs"]
\tprocess =
\trequired = false
"""
_WITHOUT_HOOKS = 'git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor= "$@"; }'
_FAILED = Phrase("git failed in repos/{repo}: {why}", "git 在 repos/{repo} 中出错：{why}")


@dataclass(frozen=True)
class BranchStart:
    """Of a branch that the gateway made for an agent."""

    commit: str = ""
    base: str = ""  # what its pull request is for, if not the repository's base
    mention: str = ""  # a login on the forge, for its pull request


@dataclass
class CloneState:
    """What the gateway knows of a clone. It lies beside it, out of every sandbox's sight."""

    scope: str = ""
    project: str = ""
    stage: str = ""
    task: int = 0  # the last one for which it was brought up to date
    fetched: str = ""  # a digest of the branches that it has
    base_at: str = ""  # the commit at which the gateway last put its base branch
    is_incomplete: bool = False  # the base has submodules or Git LFS files
    installed: bool = False
    setup_failed_in: int | None = None  # a task, whose other commands then do not wait for it
    moved: bool = False  # by the gateway, to a commit that may need other packages
    homes: list[str] = field(default_factory=list)  # the agents that have `setup`'s home
    starts: dict[str, BranchStart] = field(default_factory=dict)  # by branch
    own: list[str] = field(default_factory=list)  # the commits that it made, and so may rewrite
    pushed: dict[str, str] = field(default_factory=dict)  # by branch, latest last
    checked: str = ""  # a digest of the last commit that passed, and of the commands

    def start_of(self, branch: str) -> BranchStart:
        return self.starts.get(branch, BranchStart())


STATE = TypeAdapter(CloneState)


class Clone:
    def __init__(self, context: ToolContext, name: str) -> None:
        self.context, self.name, self.repo = context, name, context.config.repos[name]
        self.mirror = Mirror(context.folder, name, self.repo)
        self.path = clones_folder(context.folder, context.task.origin, context.agent) / name
        self.state_file = self.path.parent.with_name(f"{name}.json")
        self.is_confined = context.agent.sandbox.mode != "off"

    def exists(self) -> bool:
        """An agent that deletes its clone leaves the folder, which is a mount point."""
        with suppress(PermissionError):
            return self.path.exists() and any(self.path.iterdir())
        return True

    def state(self) -> CloneState:
        with suppress(FileNotFoundError):
            return STATE.validate_json(self.state_file.read_bytes())
        origin = self.context.task.origin
        return CloneState(origin.scope, origin.project, origin.stage)

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[CloneState]:
        """Holds the clone's lock, and saves the state at the end."""
        async with locked(self.state_file):
            state = self.state()
            try:
                yield state
            finally:
                write_whole(self.state_file, STATE.dump_json(state), 0o600)

    async def create(
        self, branch: str, *, checkout: bool = True, packs: Path | None = None
    ) -> None:
        """It is made under another name, which no sandbox mounts, and renamed when it is whole."""
        origins = self.path.with_name(ORIGINS)
        origins.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link = origins / self.mirror.path.name
            link.symlink_to(os.path.relpath(self.mirror.path, origins))
        await remove_tree(draft := self.path.with_name(f".{self.name}.new"))
        options = ["--quiet", "--shared", "--template=", f"--branch={branch}"]
        options += [] if checkout else ["--no-checkout"]
        await git(origins, "clone", *options, str(self.mirror.path), str(draft))
        # Relative, so that they hold in a sandbox, and after the team folder has moved.
        origin, objects = f"../{ORIGINS}/{link.name}", draft / ".git/objects"
        await git(draft, "config", "remote.origin.url", origin)
        (objects / "info/alternates").write_text(f"../../{origin}/objects\n")
        with (draft / ".git/config").open("a") as settings:
            settings.write(_SETTINGS)
        if packs:
            await asyncio.to_thread(shutil.copytree, packs, objects / "pack", dirs_exist_ok=True)
        draft.rename(self.path)

    async def run(
        self, script: str, seconds: float | None = None, *, as_agent: bool = False
    ) -> CommandResult:
        """In the sandbox, with the whole clone writable.

        Only `as_agent` has the agent's variables and network: a teammate may have left settings here.
        """
        agent = self.context.agent
        paths = {text: how for text, how in agent.paths.items() if not is_in_repos(agent, text)}
        agent = agent.model_copy(update={"repos": {self.name: "write"}, "paths": paths})
        if not as_agent:
            offline = agent.sandbox.model_copy(update={"network": False})
            agent = agent.model_copy(update={"env": {}, "sandbox": offline})
            script = f"{_WITHOUT_HOOKS}\n{script}"
        folder = SANDBOX_REPOS / self.name if self.is_confined else self.path
        script = f"cd {quote(str(folder))} || exit\n{script}"
        context = replace(self.context, agent=agent)
        return await shell.run_command(context, script, seconds=seconds or self.repo.timeout)

    async def must_run(self, script: str, *, as_agent: bool = False) -> str:
        if (ran := await self.run(script, as_agent=as_agent)).code:
            raise self.error(ran)
        return ran.output

    def error(self, ran: CommandResult) -> ToolError:
        return ToolError(_FAILED.reason(repo=self.name, why=Reason.quoted(ran.output[-1000:])))


async def remove_tree(folder: Path) -> None:
    """Also what a package manager has made read-only. No command may be running in it."""

    def remove() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        for parent, folders, _ in os.walk(folder):
            for path in (Path(parent), *(Path(parent, name) for name in folders)):
                with suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)

    if folder.exists():
        await asyncio.to_thread(remove)
