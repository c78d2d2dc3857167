"""Runs `setup` once for each commit of the base, and gives every clone a copy of the result.

It runs on a fresh clone, so nothing from one conversation gets into another's copy.
"""

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path
from shlex import quote

from agents.files import disk
from agents.repos.clone import Clone, CloneState
from agents.repos.config import as_script
from agents.repos.fresh import HOME_ARCHIVE, fresh_clone, require_setup, unpack
from agents.repos.git import locked
from agents.repos.places import setup_folder
from crewgate.atomic import replacing, write_whole

_TREE_ARCHIVE = "tree.tar"
_UNTRACKED = "git -c core.quotePath=false ls-files --others --directory --exclude-standard"
_BEFORE = ".git/before-setup"  # what was untracked then, which is the agent's own work
# Hides what `setup` installed from `git add`, whatever .gitignore says.
_HIDE = rf"""set -e; mkdir -p .git/info; touch {_BEFORE}
{_UNTRACKED} | grep -avxFf {_BEFORE} | sed 's/[][*?\\]/\\&/g; s,^,/,' >.git/installed
cat .git/installed >>.git/info/exclude"""
_PACK = r"""
{{ printf '.git/info/exclude\0'; git ls-files -z --others --directory; }} |
  tar --null -T - -cf {folder}/{tree}
tar -C ~ -cf {folder}/{home} ."""


def needs_setup(clone: Clone, state: CloneState) -> bool:
    is_done = state.installed and not state.moved and clone.context.agent.id in state.homes
    return bool(clone.repo.setup) and not is_done


async def set_up(clone: Clone, state: CloneState) -> None:
    """Raises `ToolError` if `setup` fails."""
    # A copy fits only the base, and only in a sandbox, where every clone has the same path.
    in_place = state.moved or not (clone.is_confined or state.installed)
    if clone.is_confined:
        copies = [unpack(clone.name, HOME_ARCHIVE, "~")]
        if not (in_place or state.installed):
            await _build(clone)
            copies.append(unpack(clone.name, _TREE_ARCHIVE, "."))
        await clone.must_run(" && ".join(copies), as_agent=True)
    if in_place:
        await clone.must_run(f"{_UNTRACKED} >{_BEFORE}")
        ran = await clone.run(as_script(clone.repo.setup), as_agent=True)
        await clone.must_run(_HIDE)
        require_setup(clone, ran)
    state.installed, state.moved = True, False
    state.homes = sorted({*state.homes, clone.context.agent.id})


async def _build(clone: Clone) -> None:
    context, mirror = clone.context, clone.mirror
    folder = setup_folder(context.folder, clone.name, clone.repo.setup, context.agent)
    async with locked(folder):
        commit, made_at = await mirror.commit_of(await mirror.base()), folder / "commit"
        with suppress(FileNotFoundError):
            if made_at.read_text() == commit:
                return made_at.touch()
        async with fresh_clone(context, clone.name, commit) as fresh:
            home = fresh.clone.context.home
            script = _PACK.format(folder=quote(str(home)), tree=_TREE_ARCHIVE, home=HOME_ARCHIVE)
            await fresh.clone.must_run(_HIDE + script)
            folder.mkdir(exist_ok=True)
            for name in (_TREE_ARCHIVE, HOME_ARCHIVE):
                await asyncio.to_thread(_copy, home / name, folder / name)
        return write_whole(made_at, commit.encode(), 0o600)


def _copy(source: Path, target: Path) -> None:
    with disk.reading(source) as given, replacing(target) as draft, draft.open("wb") as kept:
        shutil.copyfileobj(given, kept, 1 << 20)
