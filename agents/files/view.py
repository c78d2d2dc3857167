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
# The agents in a conversation share its folder, so the links there that lead to a workspace go
# by way of BEHIND, which each sandbox points at its own agent's copies. There a link to ORIGINAL
# stands for each file that the agent has not changed.
BEHIND = Path("/.crewgate-copies")
ORIGINAL = Path("/.crewgate-workspace")
SKILLS = Path("/.crewgate-skills")
# For each running command, the links to its agent's files that no file tool has replaced.
lent: dict[object, set[Path]] = {}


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


def _is_gits(path: Path) -> bool:
    """A hook or a setting put there would run for whoever next uses git, in a sandbox or not."""
    return path.name.lower() == ".git" or (isfile(f"{path}/HEAD") and exists(f"{path}/objects"))


def _unlink_workspace(path: Path) -> None:
    for each in (path, *path.parents):
        if each.is_symlink() and any(map(each.readlink().is_relative_to, (BEHIND, ORIGINAL))):
            disk.remove(each)
            for links in list(lent.values()):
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
            disk.save(path, data)
        return path

    def keep(self, name: str, data: bytes) -> str:
        """A copy that the agent can read and no agent can change, so it is safe to open later."""
        kept = self.kept_name(name, data)
        with as_tool_errors(name):
            disk.save(stored_path(self.policy.team, kept), data)
        return kept

    def kept_name(self, name: str, data: bytes) -> str:
        """As the database holds it, for `stored_path`."""
        own = self.policy.own.relative_to(self.policy.home.parent)
        digest = hashlib.sha256(data).hexdigest()[:12]
        return Path(CONVERSATIONS, own, KEPT, digest, Path(name).name).as_posix()

    def readable(self, name: str) -> Path:
        """Open it through `disk`, or use `read`: by then a command may have put a link there."""
        path, behind = self._locate(name)
        if behind and not exists(path):
            copy = self._copy_of(path)
            if _is_plain_file(copy):
                path = copy
            elif exists(behind):
                path = behind
        if not self.policy.access(path) and not (self.policy.shows(path) and path.is_dir()):
            raise ToolError(f"{name} is closed to you (`paths`).")
        return path

    def writable(self, name: str) -> Path:
        path, behind = self._locate(name)
        if any(map(_is_gits, (path, *path.parents))):
            raise ToolError(f"{name} is git's own. Change a repository with git commands.")
        if behind and not exists(path):
            copy = self._copy_of(path)
            if not _is_plain_file(copy) and self._is_opened(behind, path):
                return behind
            if _is_plain_file(copy) or self._is_private(behind, path):
                return copy
        if (access := self.policy.access(path)) < PathAccess.WRITE:
            raise ToolError(
                f"{name} is {'read-only for' if access else 'closed to'} you (`paths`)."
            )
        return path

    def listing(self, name: str) -> list[str]:
        policy, folder = self.policy, self.readable(name)
        path, behind = self._locate(name)
        folders = [folder, self._copy_of(path), behind] if behind else [folder]
        paths = [each / child for each in folders for child in disk.names_in(each)]
        if folder == policy.home:
            paths += (policy.team / each for each in TEAM_NAMES)
        shown = (p for p in paths if policy.shows(Path(os.path.realpath(p))) and p.exists())
        return sorted({path.name + "/" * path.is_dir() for path in shown})

    def _copy_of(self, path: Path) -> Path:
        return self.policy.copies / path.relative_to(self.policy.home)

    def _is_private(self, behind: Path, path: Path) -> bool:
        """Whether a write makes a copy for this agent alone, since a teammate may have the name too.

        Unconfined commands see only the conversation's folder, so other files go there for them.
        """
        if path.parent == self.policy.home and path.name in PERSONA_FILES:
            return True
        return self.policy.agent.sandbox.mode != "off" and isfile(behind)

    def _is_opened(self, behind: Path, path: Path) -> bool:
        """Whether a write goes through to the workspace. A name that it lacks stays in the chat."""
        policy = self.policy
        if policy.access(behind) < PathAccess.WRITE:
            return False
        top = policy.workspace.joinpath(*path.relative_to(policy.home).parts[:1])
        named = (rule for rule in policy.entries if len(rule.segments) >= len(top.parts))
        return top.exists() or any(rule.covers(behind.parts) for rule in named)

    def _locate(self, name: str) -> tuple[Path, Path | None]:
        """The real path, and for one in the conversation's folder the workspace's behind it."""
        policy = self.policy
        if len(name) > 4096:
            raise ToolError("the path is too long.")
        if name.startswith("~"):
            raise ToolError("write the path without `~`.")
        with as_tool_errors(name):
            given = Path(os.path.normpath(name))
            first, second, *_ = (*given.parts, "", "")
            if first == "skills" and second in policy.skills:
                given = policy.skills[second].joinpath(*given.parts[2:])
            elif first not in ("", "..", given.anchor) and policy.is_teams(first):
                given = policy.team / given
            path = Path(os.path.realpath(policy.home / given))
            for alias in filter(path.is_relative_to, (BEHIND, ORIGINAL, policy.copies)):
                path = policy.home / path.relative_to(alias)
            if not path.is_relative_to(policy.home):
                return path, None
            behind = Path(os.path.realpath(policy.workspace / path.relative_to(policy.home)))
            return path, behind if policy.access(behind) else None
