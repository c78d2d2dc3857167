"""Makes symlinks so that a relative path means the same to commands and to the file tools."""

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
from agents.files.view import COPIES_LINK, SKILLS_LINK, WORKSPACE_LINK, Files
from agents.persona import PERSONA_FILES
from agents.tools.tool import ToolError

_WRITTEN_TO = re.compile(
    r"""(?:>|\btee(?: +-[-a-z]+)* ) *(?:"([^"]+)"|'([^']+)'|([^\s;|&<>()]+))"""
)
_MAX_COPIES = 20


def link_home(policy: Policy) -> None:
    """Link the team's folders. A file in the way is renamed, or a check would run it instead."""
    with disk.open_folder(policy.home, create=True) as home:
        for name in {*TEAM_NAMES, *disk.names_in(policy.team)} - {"skills"}:
            if not policy.is_team_name(name):
                continue
            path, way = policy.home / name, Path(os.path.relpath(policy.team / name, policy.home))
            is_taken = os.path.lexists(path) and not (path.is_symlink() and path.readlink() == way)
            if is_taken and policy.reserves(name):
                os.rename(name, f"{name}.{secrets.token_hex(3)}", src_dir_fd=home, dst_dir_fd=home)
            _link(home, name, way)


def link_workspace(policy: Policy) -> set[Path]:
    """Link the workspace's files. The links resolve only in a sandbox with `symlink_arguments`."""
    for skill in policy.skills:
        with suppress(OSError), disk.open_folder(policy.home / "skills", create=True) as skills:
            _link(skills, skill, SKILLS_LINK / skill)
    if (notes := policy.workspace / "memory").is_dir() and policy.access(notes) is PathAccess.READ:
        with suppress(OSError):
            disk.make_folder(policy.home / "memory")  # not a link, so that a command can add to it
    return set(_mirror(policy, Path()))


def copy_before_writing(files: Files, script: str, folder: Path) -> None:
    """As `edit` does, give the agent its own copy of a workspace file that is written to."""
    for name in list(dict.fromkeys(map("".join, _WRITTEN_TO.findall(script))))[:_MAX_COPIES]:
        path = str(folder / name)
        with suppress(ToolError):
            if files.readable(path) != files.writable(path):
                files.write(path, files.read(path))
                link_workspace(files.policy)


def move_replaced_to_copies(policy: Policy, links: set[Path]) -> None:
    """Make private each file that a command put in place of a link, as `perl -i` does.

    Likewise a new persona file, which would otherwise hide each teammate's file of that name.
    """
    for path in filter(os.path.isfile, links.union(policy.home / name for name in PERSONA_FILES)):
        below = path.parent.relative_to(policy.home)
        with (
            suppress(OSError),
            disk.open_folder(path.parent) as home,
            disk.open_folder(policy.copies / below) as copies,
        ):
            if _is(stat.S_ISREG, home, path.name):
                os.rename(path.name, path.name, src_dir_fd=home, dst_dir_fd=copies)


def symlink_arguments(policy: Policy) -> list[str]:
    """Bubblewrap's arguments that create the targets of the workspace links."""
    targets = {COPIES_LINK: policy.copies, WORKSPACE_LINK: policy.workspace}
    targets |= {SKILLS_LINK / n: path for n, path in policy.skills.items()}
    return [word for at, to in targets.items() for word in ("--symlink", str(to), str(at))]


def _mirror(policy: Policy, below: Path) -> Iterator[Path]:
    """Link each name from the conversation's folder to the copies, and from there to the workspace."""
    with (
        suppress(OSError),
        disk.open_folder(policy.home / below) as home,
        disk.open_folder(policy.copies / below, create=True) as copies,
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
            _link(home, name, COPIES_LINK / path)
            if not (_is(stat.S_ISDIR, home, name) and (policy.workspace / path).is_dir()):
                _link(copies, name, WORKSPACE_LINK / path)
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
