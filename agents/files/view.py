"""The files as one agent sees them in one conversation. Every failure is a `ToolError`."""

# ruff: noqa: PTH110, PTH113

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from os.path import exists, isfile  # unlike Path's, they never raise
from pathlib import Path

from agents.files import disk
from agents.files.policy import TEAM_NAMES, Policy
from agents.files.rules import PathAccess
from agents.persona import PERSONA_FILES
from agents.scopes import CONVERSATIONS, KEPT
from agents.tools.tool import ToolContext, ToolError
from crewgate.folders import stored_path

LARGEST = 20 << 20
# Agents share a conversation's folder, but each has its own workspace. So a link to a workspace
# file points into COPIES_LINK, which each sandbox maps to its own agent's copies. Among the
# copies, a file that the agent has not changed is a link into WORKSPACE_LINK.
COPIES_LINK = Path("/.crewgate-copies")
WORKSPACE_LINK = Path("/.crewgate-workspace")
SKILLS_LINK = Path("/.crewgate-skills")
# For each running command, the links to its agent's files that no file tool has replaced.
links_by_command: dict[object, set[Path]] = {}


@contextmanager
def as_tool_errors(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{name[:200]}: {error.strerror}.") from None
    except ValueError:
        raise ToolError("the path or the text holds a character that cannot be stored.") from None


def _is_plain_file(path: Path) -> bool:
    return os.path.realpath(path) == str(path) and isfile(path)


def _is_git_internal(path: Path) -> bool:
    """A hook or setting written there would run for the next user of git, even unconfined."""
    return path.name.lower() == ".git" or (isfile(f"{path}/HEAD") and exists(f"{path}/objects"))


def _unlink_workspace(path: Path) -> None:
    for each in (path, *path.parents):
        if each.is_symlink() and any(
            map(each.readlink().is_relative_to, (COPIES_LINK, WORKSPACE_LINK))
        ):
            disk.remove(each)
            for links in list(links_by_command.values()):
                links.discard(each)


class Files:
    def __init__(self, context: ToolContext) -> None:
        self.policy = Policy(context)

    def read(self, name: str, most: int = LARGEST) -> bytes:
        with as_tool_errors(name), disk.reading(self.readable(name)) as file:
            if os.fstat(file.fileno()).st_size > most:
                raise ToolError(f"{name} is larger than {most / (1 << 20):g} MB.")
            return file.read(most)

    def write(self, name: str, data: bytes) -> Path:
        path = self.writable(name)
        if self.policy.board_of(path):
            raise ToolError(f"{name} is kept by the gateway. Use project_update.")
        with as_tool_errors(name):
            if path.is_relative_to(self.policy.copies):
                folder = self.policy.home / path.parent.relative_to(self.policy.copies)
                _unlink_workspace(folder)
                disk.make_folder(folder)  # so that a command that starts in it finds the copy
            _unlink_workspace(path)
            self.put(path, data)
        return path

    def put(self, path: Path, data: bytes) -> None:
        """For a path that `writable` gave."""
        (disk.save if self.policy.may_be_mounted(path) else disk.replace)(path, data)

    def keep(self, name: str, data: bytes) -> str:
        """Saves a copy that this agent can read and none can change, so it is safe to open later."""
        kept = self.kept_name(name, data)
        with as_tool_errors(name):
            disk.save(stored_path(self.policy.team, kept), data)
        return kept

    def kept_name(self, name: str, data: bytes) -> str:
        """The copy's name as it is stored in the database, for `stored_path`."""
        own = self.policy.own.relative_to(self.policy.home.parent)
        digest = hashlib.sha256(data).hexdigest()[:12]
        return Path(CONVERSATIONS, own, KEPT, digest, Path(name).name).as_posix()

    def readable(self, name: str) -> Path:
        """Open it through `disk`, or use `read`: by then a command may have put a link there."""
        path, in_workspace = self._locate(name)
        if in_workspace and not exists(path):
            copy = self._copy_of(path)
            if _is_plain_file(copy):
                path = copy
            elif exists(in_workspace):
                path = in_workspace
        if not self.policy.access(path) and not (self.policy.shows(path) and path.is_dir()):
            raise self._refusal(name, path)
        return path

    def writable(self, name: str) -> Path:
        path, in_workspace = self._locate(name)
        if any(map(_is_git_internal, (path, *path.parents))):
            raise ToolError(f"{name} is git's own. Change a repository with git commands.")
        if in_workspace and not exists(path):
            copy = self._copy_of(path)
            if not _is_plain_file(copy) and self._writes_to_workspace(in_workspace, path):
                return in_workspace
            if _is_plain_file(copy) or self._needs_own_copy(in_workspace, path):
                return copy
        if self.policy.access(path) < PathAccess.WRITE:
            raise self._refusal(name, path)
        return path

    def is_conversations_own(self, real: Path) -> bool:
        """Whether it lies where only this conversation sees it."""
        return any(map(real.is_relative_to, (self.policy.home, self.policy.own)))

    def listing(self, name: str) -> list[str]:
        policy, folder = self.policy, self.readable(name)
        path, in_workspace = self._locate(name)
        folders = [folder, self._copy_of(path), in_workspace] if in_workspace else [folder]
        paths = [each / child for each in folders for child in disk.names_in(each)]
        if folder == policy.home:
            paths += (policy.team / each for each in TEAM_NAMES)
            paths += [policy.clones] if policy.agent.repos else []
        shown = (p for p in paths if policy.shows(Path(os.path.realpath(p))) and p.exists())
        return sorted({path.name + "/" * path.is_dir() for path in shown})

    def _copy_of(self, path: Path) -> Path:
        return self.policy.copies / path.relative_to(self.policy.home)

    def _needs_own_copy(self, in_workspace: Path, path: Path) -> bool:
        """Whether a write makes a private copy, since a teammate may have a file of that name.

        Unconfined commands see only the conversation's folder, so other files go there for them.
        """
        if path.parent == self.policy.home and path.name in PERSONA_FILES:
            return True
        return self.policy.agent.sandbox.mode != "off" and isfile(in_workspace)

    def _writes_to_workspace(self, in_workspace: Path, path: Path) -> bool:
        """Whether a write goes to the workspace. A new name goes to the conversation's folder."""
        policy = self.policy
        if policy.access(in_workspace) < PathAccess.WRITE:
            return False
        top = policy.workspace.joinpath(*path.relative_to(policy.home).parts[:1])
        named = (rule for rule in policy.entries if len(rule.segments) >= len(top.parts))
        return top.exists() or any(rule.covers(in_workspace.parts) for rule in named)

    def _refusal(self, name: str, path: Path) -> ToolError:
        policy = self.policy
        for repo in policy.agent.repos:
            if path.is_relative_to(clone := policy.clones / repo) and not exists(clone):
                return ToolError(f"repos/{repo} has not been cloned.")
        how = "read-only for" if policy.access(path) else "closed to"
        return ToolError(f"{name} is {how} you (`paths`).")

    def _locate(self, name: str) -> tuple[Path, Path | None]:
        """The real path and, if it is in the conversation's folder, its twin in the workspace."""
        policy = self.policy
        if len(name) > 4096:
            raise ToolError("the path is too long.")
        if name.startswith("~"):
            raise ToolError("write the path without `~`.")
        with as_tool_errors(name):
            requested = Path(os.path.normpath(name))
            first, second, *_ = (*requested.parts, "", "")
            if first == "skills" and second in policy.skills:
                requested = policy.skills[second].joinpath(*requested.parts[2:])
            elif first not in ("", "..", requested.anchor) and policy.is_team_name(first):
                requested = policy.team / requested
            path = policy.on_disk(policy.home / requested)
            for alias in filter(path.is_relative_to, (COPIES_LINK, WORKSPACE_LINK, policy.copies)):
                path = policy.home / path.relative_to(alias)
            if not path.is_relative_to(policy.home):
                return path, None
            in_workspace = Path(os.path.realpath(policy.workspace / path.relative_to(policy.home)))
            return path, in_workspace if policy.access(in_workspace) else None
