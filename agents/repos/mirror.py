"""The gateway's bare copy of a repository. Sandboxes may read it, so it holds no address or token."""

import asyncio
import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from agents.repos.config import Repository
from agents.repos.git import git, locked, run_git, split_names
from agents.repos.places import mirror_folder
from agents.repos.remote import Remote
from agents.tools.tool import ToolError
from crewgate.folders import state_folder
from crewgate.phrases import Phrase

WAIT_SECONDS = 120.0  # for a download, which then goes on in the background

# Clones borrow the mirror's objects, so none is ever pruned.
_SETTINGS = "[gc]\n\tpruneExpire = never\n\tautoDetach = false\n[fetch]\n\tunpackLimit = 1\n"
_STALE_SECONDS = 300  # git holds a lock for a moment
_FETCH = ("fetch", "--quiet", "--no-write-fetch-head")
_DOWNLOADING = Phrase(
    "`{repo}` is large or its remote is slow. The download goes on; try again in a few minutes.",
    "`{repo}` 很大或远程仓库很慢，下载仍在继续，请几分钟后再试。",
)
_NO_BASE = Phrase(
    "`{repo}` has no branch `{base}`. Push a first commit to it, or set the repository's `base`.",
    "`{repo}` 没有 `{base}` 分支。请先向它推送一个提交，或设置仓库的 `base`。",
)
_NO_COMMIT = Phrase("`{commit}` is not a commit's full id.", "`{commit}` 不是完整的提交编号。")

_downloads: dict[asyncio.Task[None], Path] = {}  # and their team folders
_fetched_at: dict[Path, float] = {}  # when each mirror's last good fetch began


class Mirror:
    """Every method raises `ToolError`."""

    def __init__(self, team: Path, name: str, repo: Repository) -> None:
        self.team, self.name, self.repo = team, name, repo
        self.path, self.remote = mirror_folder(team, name), Remote(team, name, repo)

    async def git(self, *arguments: str) -> str:
        return await git(self.path, *arguments)

    async def refresh(self) -> None:
        """Bring it up to date with the remote as of now."""
        download = asyncio.create_task(self._fetch(time.monotonic()))
        _downloads[download] = self.team
        download.add_done_callback(_forget)
        if not (await asyncio.wait([download], timeout=WAIT_SECONDS))[0]:
            raise ToolError(_DOWNLOADING.reason(repo=self.name))
        download.result()

    async def fetch_commit(self, commit: str) -> None:
        """For one that may be on no branch, such as a fork's."""
        if not re.fullmatch(r"[0-9a-f]{40}", commit):
            raise ToolError(_NO_COMMIT.reason(commit=commit[:80]))
        await self.refresh()
        if (await run_git(self.path, "cat-file", "-e", f"{commit}^{{commit}}")).code:
            async with locked(self.path):
                wanted = f"{commit}:refs/commits/{commit}"
                await self.remote.git(self.path, *_FETCH, self.remote.url, wanted)

    async def branches(self) -> dict[str, str]:
        """Each branch's commit, latest first."""
        shape = "--format=%(refname:lstrip=2) %(objectname)"
        lines = await self.git("for-each-ref", shape, "--sort=-committerdate", "refs/heads")
        return {line[:-41]: line[-40:] for line in lines.split("\n") if line}

    async def commit_of(self, branch: str) -> str:
        """Empty if there is no such branch."""
        return (await self.branches()).get(branch, "")

    async def default_branch(self) -> str:
        return (await self.git("symbolic-ref", "HEAD")).removeprefix("refs/heads/")

    async def base(self) -> str:
        base = self.repo.base or await self.default_branch()
        if not await self.commit_of(base):
            raise ToolError(_NO_BASE.reason(repo=self.name, base=base))
        return base

    async def contains(self, commit: str, ancestor: str) -> bool:
        return not (await run_git(self.path, "merge-base", "--is-ancestor", ancestor, commit)).code

    async def has_work_of(self, commit: str, other: str) -> bool:
        """Whether it holds each commit of `other`, if only in rebased form."""
        options = ("--cherry-pick", "--right-only", "--max-count=1")
        return not await self.git("rev-list", *options, f"{commit}...{other}")

    async def merge(self, one: str, other: str) -> tuple[str, list[str]]:
        return await merge_in(self.path, one, other)

    async def conflicts(self, base: str, branch: str) -> list[str]:
        """The files that keep a pushed branch from merging, as of now."""
        await self.refresh()
        return (await self.merge(f"refs/heads/{base}", f"refs/heads/{branch}"))[1]

    async def _fetch(self, asked_at: float) -> None:
        state_folder(self.team)
        async with locked(self.path):
            if _fetched_at.get(self.path, 0) > asked_at:
                return
            began = time.monotonic()
            if self.path.exists():
                await self._download(self.path)
            else:
                shutil.rmtree(draft := self.path.with_suffix(".new"), ignore_errors=True)
                await git(draft.parent, "init", "--bare", "--template=", "-b", "main", str(draft))
                with (draft / "config").open("a") as settings:
                    settings.write(_SETTINGS)
                await self._download(draft)
                draft.rename(self.path)
            _fetched_at[self.path] = began

    async def _download(self, folder: Path) -> None:
        """Listing is enough when nothing has changed, and it tells the remote's HEAD."""
        remote, refs = self.remote, ("refs/heads/*", "refs/tags/*")
        listed = await remote.git(folder, "ls-remote", "--symref", remote.url, "HEAD", *refs)
        theirs = re.findall(r"^\w+\trefs/(?:heads|tags)/[^^\n]+$", listed, re.M)
        shape = "--format=%(objectname)\t%(refname)"
        ours = await git(folder, "for-each-ref", shape, "refs/heads", "refs/tags")
        if set(theirs) != set(ours.split("\n")):
            await asyncio.to_thread(_remove_stale_locks, folder)
            wanted = (f"+{each}:{each}" for each in refs)
            await remote.git(folder, *_FETCH, "--prune", remote.url, *wanted)
        head = re.search(r"^ref: (refs/heads/.+)\tHEAD$", listed, re.M)
        if head and (folder / "HEAD").read_text(errors="replace") != f"ref: {head[1]}\n":
            await git(folder, "symbolic-ref", "HEAD", head[1])


async def merge_in(folder: Path, one: str, other: str) -> tuple[str, list[str]]:
    """The merged tree, and the files that conflict in it. No branch moves."""
    options = ("--write-tree", "--name-only", "--no-messages", "-z")
    ran = await run_git(folder, "merge-tree", *options, one, other)
    tree, *files = split_names(ran.out if ran.code == 1 and ran.out else ran.checked())
    return tree, [os.fsencode(each).decode(errors="replace") for each in files]  # to be stored


def _remove_stale_locks(mirror: Path) -> None:
    """A power cut can leave one, and git would then never move that branch again."""
    for lock in (*mirror.glob("*.lock"), *mirror.glob("refs/**/*.lock")):
        with suppress(OSError):
            if lock.stat().st_mtime < time.time() - _STALE_SECONDS:
                lock.unlink()


def _forget(download: asyncio.Task[None]) -> None:
    del _downloads[download]
    if not download.cancelled():
        download.exception()  # nobody may be waiting any more


async def end_downloads(team: Path) -> None:
    running = [each for each, folder in _downloads.items() if folder == team]
    for download in running:
        download.cancel()
    await asyncio.gather(*running, return_exceptions=True)
