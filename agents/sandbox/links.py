"""Links in the conversation's folder, so that a command's relative paths are the file tools'."""

import os
import re
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from agents.files import disk
from agents.files.policy import TEAM_NAMES, Policy
from agents.files.rules import PathAccess
from agents.files.view import BEHIND, ORIGINAL, SKILLS, Files
from agents.persona import PERSONA_FILES
from agents.tools.tool import ToolError

_WRITTEN_TO = re.compile(
    r"""(?:>|\btee(?: +-[-a-z]+)* ) *(?:"([^"]+)"|'([^']+)'|([^\s;|&<>()]+))"""
)
_MOST_COPIES = 20


def link_home(policy: Policy) -> None:
    """What stands in a team folder's place is set aside, or a check would run it as the team's."""
    with disk.inside(policy.home, create=True) as home:
        for name in {*TEAM_NAMES, *disk.names_in(policy.team)} - {"skills"}:
            if not policy.is_teams(name):
                continue
            path, way = policy.home / name, Path(os.path.relpath(policy.team / name, policy.home))
            is_taken = os.path.lexists(path) and not (path.is_symlink() and path.readlink() == way)
            if is_taken and policy.reserves(name):
                os.rename(name, f"{name}.{secrets.token_hex(3)}", src_dir_fd=home, dst_dir_fd=home)
            _link(home, name, way)


def link_workspace(policy: Policy) -> set[Path]:
    """These links lead somewhere only in a sandbox that has the `aliases`."""
    for skill in policy.skills:
        with suppress(OSError), disk.inside(policy.home / "skills", create=True) as skills:
            _link(skills, skill, SKILLS / skill)
    if (notes := policy.workspace / "memory").is_dir() and policy.access(notes) is PathAccess.READ:
        with suppress(OSError):
            disk.make_folder(policy.home / "memory")  # not a link, so that a command can add to it
    return set(_mirror(policy, Path()))


def copy_before_writing(files: Files, script: str, folder: Path) -> None:
    """As `edit` does, give the agent its own copy of a workspace file that is written to."""
    for name in list(dict.fromkeys(map("".join, _WRITTEN_TO.findall(script))))[:_MOST_COPIES]:
        path = str(folder / name)
        with suppress(ToolError):
            if files.readable(path) != files.writable(path):
                files.write(path, files.read(path))
                link_workspace(files.policy)


def claim(policy: Policy, links: set[Path]) -> None:
    """A file that a command put in a link's place, as `perl -i` does, is still the agent's own.

    So is a persona file that it made, which would hide the teammates' own.
    """
    for path in filter(os.path.isfile, links.union(policy.home / name for name in PERSONA_FILES)):
        below = path.parent.relative_to(policy.home)
        with (
            suppress(OSError),
            disk.inside(path.parent) as home,
            disk.inside(policy.copies / below) as copies,
        ):
            if _is(stat.S_ISREG, home, path.name):
                os.rename(path.name, path.name, src_dir_fd=home, dst_dir_fd=copies)


def aliases(policy: Policy) -> list[str]:
    """Bubblewrap's arguments for what those links lead to."""
    targets = {BEHIND: policy.copies, ORIGINAL: policy.workspace}
    targets |= {SKILLS / n: path for n, path in policy.skills.items()}
    return [word for at, to in targets.items() for word in ("--symlink", str(to), str(at))]


def _mirror(policy: Policy, below: Path) -> Iterator[Path]:
    """Link each name from the conversation's folder to the copies, and from there to the workspace."""
    with (
        suppress(OSError),
        disk.inside(policy.home / below) as home,
        disk.inside(policy.copies / below, create=True) as copies,
    ):
        for name in {
            *disk.names_in(policy.workspace / below),
            *disk.names_in(policy.copies / below),
        }:
            path = below / name
            if (
                name == ".git"
                or path == Path("skills")
                or not policy.access(policy.workspace / path)
            ):
                continue
            _link(home, name, BEHIND / path)
            if not (_is(stat.S_ISDIR, home, name) and (policy.workspace / path).is_dir()):
                _link(copies, name, ORIGINAL / path)
                if _is(stat.S_ISLNK, home, name):
                    yield policy.home / path
                continue
            if _is(stat.S_ISLNK, copies, name):
                os.unlink(name, dir_fd=copies)
            yield from _mirror(policy, path)


def _is(kind: Callable[[int], bool], folder: int, name: str) -> bool:
    try:
        return kind(os.lstat(name, dir_fd=folder).st_mode)
    except FileNotFoundError:
        return False


def _link(folder: int, name: str, target: Path) -> None:
    with suppress(FileExistsError):
        os.symlink(target, name, dir_fd=folder)
