"""A program's $HOME, in which it keeps one conversation's session."""

import hashlib
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from agents.coding.launch_plan import LaunchPlan
from agents.files import disk
from agents.scopes import SESSIONS, agent_folder
from agents.tools.tool import ToolContext

# Programs keep their sessions and settings in these, so each session needs its own.
_NOT_LINKED = (".cache", ".config", ".local", ".local/share", ".local/state")


def _agent_folder(context: ToolContext) -> Path:
    return agent_folder(context.folder, context.task.origin.scope, context.agent.id)


def session_home(context: ToolContext) -> Path:
    name = hashlib.sha256(context.task.conversation.encode()).hexdigest()[:20]
    return _agent_folder(context) / SESSIONS / name


def furnish(context: ToolContext, plan: LaunchPlan) -> None:
    """Before each start, when none of the session's processes runs."""
    disk.make_folder(home := session_home(context))
    os.utime(home)  # retention counts from here
    for name, text in plan.files.items():
        _delete(home / name)  # the program may have made it a link
        disk.save(home / name, text.encode(errors="replace"))
    if context.agent.repos:
        _link(_agent_folder(context) / "home", home)
    for name in plan.cleared:
        _delete(home / name)
    for lock in [each for pattern in plan.locks for each in home.glob(pattern)]:
        _delete(lock)


def _link(usual: Path, home: Path, below: Path = Path()) -> None:
    """`setup` puts packages in the agent's usual home, and the program's commands need them."""
    for name in disk.names_in(usual / below):
        if str(entry := below / name) in _NOT_LINKED:
            _link(usual, home, entry)
            continue
        way = os.path.relpath(usual / entry, home / below)
        with (
            suppress(FileExistsError, NotADirectoryError),
            disk.open_folder(home / below, create=True) as folder,
        ):
            os.symlink(way, name, dir_fd=folder)


def _delete(path: Path) -> None:
    with suppress(FileNotFoundError), disk.open_folder(path.parent) as parent:
        if stat.S_ISDIR(os.lstat(path.name, dir_fd=parent).st_mode):
            shutil.rmtree(path.name, dir_fd=parent)
        else:
            os.unlink(path.name, dir_fd=parent)
