"""Takes commits out of a clone as data, into a repository that only the gateway can write."""

import asyncio
import os
import re
import secrets
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from shutil import copyfileobj

from agents.files import disk
from agents.repos.clone import Clone, remove_tree
from agents.repos.git import git, run_git
from agents.repos.unfetched import LIST_STRAYS
from agents.scopes import agent_folder
from agents.tools.tool import ToolError
from crewgate.folders import state_folder

LARGEST = 1 << 30

_DETACHED, _MERGING, _NOTHING = 11, 12, 13
_REFUSALS = {
    _DETACHED: "the clone is on no branch. Finish any rebase, or run `git switch -c NAME`.",
    _MERGING: "a merge is not finished. Resolve its conflicts, `git add` the files and commit.",
    _NOTHING: "the branch has no commit that the base lacks. Commit your changes first.",
}
_BUNDLE = f"""branch=$(git symbolic-ref -q HEAD) || exit {_DETACHED}
[ -e .git/MERGE_HEAD ] && exit {_MERGING}
git merge-base --is-ancestor HEAD {{base}} && exit {_NOTHING}
git bundle create --quiet --version=2 ~/{{file}} "$branch" ^{{base}} || exit
(git status --short; {{list_strays}}) | head -n 20"""
_HEAD = re.compile(rb"([0-9a-f]{40}) refs/heads/(.+)\n")


@dataclass(frozen=True, slots=True)
class Received:
    folder: Path  # a bare repository with the commits, and all of the mirror's
    branch: str
    commit: str
    uncommitted: str  # as `git status` lists them


@asynccontextmanager
async def receive(clone: Clone, base_commit: str) -> AsyncIterator[Received]:
    """The clone's current branch. The agent may have forged the bundle, so git checks it strictly."""
    context, file = clone.context, f".{secrets.token_hex(8)}.bundle"
    home = agent_folder(context.folder, context.task.origin.scope, context.agent.id) / "home"
    folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=state_folder(context.folder)))
    try:
        script = _BUNDLE.format(base=quote(base_commit), file=file, list_strays=LIST_STRAYS)
        ran = await clone.run(script)
        if ran.code:
            raise ToolError(_REFUSALS[ran.code]) if ran.code in _REFUSALS else clone.error(ran)
        await git(folder, "init", "--bare", "--template=")
        (folder / "objects/info/alternates").write_text(f"{clone.mirror.path}/objects\n")
        commit, branch = await asyncio.to_thread(_split, home / file, folder / "incoming")
        with (folder / "incoming").open("rb") as pack:
            options = ("--stdin", "--fix-thin", "--strict")
            (await run_git(folder, "index-pack", *options, stdin=pack)).checked()
        await git(folder, "check-ref-format", f"refs/heads/{branch}")
        await git(folder, "update-ref", "refs/heads/incoming", commit)  # takes only a commit
        yield Received(folder, branch, commit, ran.output)
    finally:
        with suppress(OSError):
            disk.remove(home / file)
        await remove_tree(folder)


def _split(bundle: Path, pack: Path) -> tuple[str, str]:
    """Copies out the pack. Returns the commit and the branch that the header names."""
    heads = []
    with suppress(OSError, UnicodeDecodeError), disk.reading(bundle) as given:
        if (size := os.fstat(given.fileno()).st_size) > LARGEST:
            raise ToolError(
                f"the commits take {size >> 20} MB, and at most {LARGEST >> 20} MB can be pushed. "
                "Take large files out of them."
            )
        while (line := given.readline(4096)) not in (b"\n", b""):
            if head := _HEAD.fullmatch(line):
                heads.append((head[1].decode(), head[2].decode()))
        with pack.open("wb") as kept:
            copyfileobj(given, kept)
        if len(heads) == 1 and heads[0][1].isprintable():
            return heads[0]
    raise ToolError("the branch could not be read from the clone.")
