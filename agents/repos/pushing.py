"""Decides whether a clone's branch may be pushed, checks it, and pushes that very commit."""

from contextlib import suppress
from dataclasses import dataclass
from shlex import quote

from agents.files.rules import PathAccess
from agents.repos.access import access_to, entries_in
from agents.repos.bundles import Received, receive
from agents.repos.clone import Clone
from agents.repos.clones import fetch_into
from agents.repos.config import as_script
from agents.repos.fresh import fresh_clone
from agents.repos.git import git, run_git, split_names
from agents.repos.mirror import merge_in
from agents.repos.places import digest
from agents.repos.unfetched import broken_pointers
from agents.sandbox.shell import may_run
from agents.tools.tool import ToolError
from crewgate.phrases import Reason

_MOST_NAMES = 30
_PROTECTED = Reason(
    "the remote declined the push: the branch is protected. Rename yours with `git branch -m`.",
    "远程仓库拒绝了推送：该分支受保护。请用 `git branch -m` 改名。",
)
_DECLINED = Reason(
    "the remote declined the push. Unless its reason is in your commits, an admin must check the "
    "repository's rules and what its `token` may do.",
    "远程仓库拒绝了推送。如果原因不在你的提交，需要管理员检查仓库的规则和 `token` 的权限。",
)


@dataclass(frozen=True, slots=True)
class PushResult:
    branch: str
    base: str
    commit: str
    notes: tuple[str, ...]  # for the agent


async def push(clone: Clone) -> PushResult:
    """It can be repeated. A `ToolError` says what to do; the clone's commits stay as they are."""
    await clone.mirror.refresh()
    await fetch_into(clone)
    base, branches = await clone.mirror.base(), await clone.mirror.branches()
    async with receive(clone, branches[base]) as received:
        await _require_allowed(clone, received.branch, base)
        if (chosen := clone.state().start_of(received.branch).base) in branches:
            base = chosen
        return await _Push(clone, received, base, branches).run()


async def last_push(clone: Clone) -> PushResult | None:
    """If the clone's current branch is just as it was pushed."""
    if not (state := clone.state()).pushed:
        return None
    ran = await clone.run("git rev-parse HEAD --symbolic-full-name HEAD")
    commit, _, branch = ran.output.strip().partition("\nrefs/heads/")
    if state.pushed.get(branch) != commit:
        return None
    return PushResult(branch, state.start_of(branch).base or await clone.mirror.base(), commit, ())


async def _require_allowed(clone: Clone, branch: str, base: str) -> None:
    repo = clone.repo
    bases = (base, await clone.mirror.default_branch(), clone.state().start_of(branch).base)
    if branch.casefold() in map(str.casefold, bases):
        why = f"`{branch}` is the base, which only a person's merge may change"
    elif not repo.allows_branch(branch):
        why = f"`{branch}` is not a branch that may be pushed"
    else:
        return
    raise ToolError(
        f"{why}. Your commits are kept: run `git switch -c NAME`, with a name like "
        f"{', '.join(repo.branches) or '(none is allowed)'}, and call this again."
    )


class _Push:
    def __init__(
        self, clone: Clone, received: Received, base: str, branches: dict[str, str]
    ) -> None:
        self._clone, self._received, self._base = clone, received, base
        self._folder, self._branch, self._commit = received.folder, received.branch, received.commit
        self._base_commit, self._theirs = branches[base], branches.get(received.branch, "")

    async def run(self) -> PushResult:
        if (await run_git(self._folder, "merge-base", self._base_commit, self._commit)).code:
            raise ToolError(f"the branch shares no history with origin/{self._base}.")
        await self._require_no_commit_lost()
        await self._require_own_paths()
        await self._require_no_broken_pointer()
        await self._require_no_conflict()
        await self._check()
        if self._theirs != self._commit:
            await self._send()
        async with self._clone.changing() as state:
            state.pushed.pop(self._branch, None)
            state.pushed[self._branch] = self._commit
        with suppress(ToolError):  # it is pushed, and the next fetch will show that
            await self._clone.mirror.refresh()
            await fetch_into(self._clone)
        return PushResult(self._branch, self._base, self._commit, await self._notes())

    async def _commits(self, *which: str) -> list[str]:
        return (await git(self._folder, "rev-list", *which)).split()

    async def _changed(self, between: str) -> list[str]:
        options = ("--name-only", "--no-renames", "-z")
        return split_names(await git(self._folder, "diff", *options, between))

    async def _require_no_commit_lost(self) -> None:
        """A push may replace this clone's own commits, and those that it has rebased unchanged."""
        if not self._theirs:
            return
        between = f"{self._commit}...{self._theirs}"
        gone = await self._commits(
            "--cherry-pick", "--right-only", between, f"^{self._base_commit}"
        )
        own = set(self._clone.state().own)
        if others := [each for each in gone if each not in own]:
            listed = await git(self._folder, "show", "-s", "--format=%h %an: %s", *others[:10])
            raise ToolError(
                f"nothing was pushed: someone else has pushed to `{self._branch}`.\n{listed}\n"
                f"{await self._how_to_merge(self._branch)} If that branch is other work, rename "
                "yours with `git branch -m` instead."
            )

    async def _require_own_paths(self) -> None:
        """Git can commit a file that the sandbox would not let the agent write."""
        agent, name = self._clone.context.agent, self._clone.name
        if not entries_in(agent, name):
            return
        changed = await self._changed(f"{self._base_commit}...{self._commit}")
        if before := self._theirs or self._clone.state().start_of(self._branch).commit:
            changed = sorted({*changed} & {*await self._changed(f"{before}..{self._commit}")})
        if closed := [each for each in changed if access_to(agent, name, each) < PathAccess.WRITE]:
            raise ToolError(
                f"nothing was pushed: `paths` does not let you change {_listed(closed)}."
            )

    async def _require_no_broken_pointer(self) -> None:
        if files := await broken_pointers(self._folder, self._commit):
            raise ToolError(
                "nothing was pushed: the content of a submodule, a nested repository or a Git LFS "
                f"file cannot be sent, and your commits add or change {_listed(files)}. Take that "
                "out of them, and say in your answer what a person must change there."
            )

    async def _require_no_conflict(self) -> None:
        _, files = await merge_in(self._folder, self._base_commit, self._commit)
        if files:
            raise ToolError(
                f"nothing was pushed: `{self._base}` has moved, and conflicts with your branch in "
                f"{_listed(files)}. {await self._how_to_merge(self._base)}"
            )

    async def _how_to_merge(self, branch: str) -> str:
        """The gateway starts a merge that `commands` or `paths` would keep the agent from."""
        clone, command = self._clone, f"git merge {quote(f'origin/{branch}')}"
        agent, rest = clone.context.agent, "resolve any conflict, commit, and call this again."
        if (agent.runtime or may_run(agent, command)) and not entries_in(agent, clone.name):
            return f"In repos/{clone.name}, run `{command}`, {rest}"
        ran = await clone.run(command)
        return f"`{command}` was run for you:\n{ran.output[-2000:]}\nNow {rest}"

    async def _check(self) -> None:
        clone, repo = self._clone, self._clone.repo
        subject = digest(self._commit, repo.setup, repo.check)
        if not repo.check or clone.state().checked == subject:
            return
        packs = self._folder / "objects/pack"
        try:
            async with fresh_clone(clone.context, clone.name, self._commit, packs) as fresh:
                ran = await fresh.run(as_script(repo.check))
        except ToolError as error:
            raise ToolError(f"nothing was pushed: {error}") from None
        if ran.code:
            raise ToolError(
                f"nothing was pushed: `{repo.check}` failed with exit code {ran.code} on a fresh "
                f"clone of {self._commit[:10]}. Fix the cause, commit, and call this again.\n"
                f"{ran.output}{self._left_out()}"
            )
        async with clone.changing() as state:
            state.checked = subject

    async def _send(self) -> None:
        mirror, ref = self._clone.mirror, f"refs/heads/{self._branch}"
        # Noted first, since a crash may come between the push and any later note of it.
        known = filter(None, (self._base_commit, self._theirs))
        made = await self._commits(self._commit, "--not", "--alternate-refs", *known)
        async with self._clone.changing() as state:
            state.own = sorted({*state.own, *made})
        options = ("--porcelain", "--no-follow-tags", f"--force-with-lease={ref}:{self._theirs}")
        remote = mirror.remote
        ran = await remote.run(self._folder, "push", *options, remote.url, f"{self._commit}:{ref}")
        if not ran.code:
            return
        refusals = [line.split("\t")[-1] for line in ran.out.splitlines() if line.startswith("!")]
        if refusals and refusals[0].startswith("[rejected]"):
            raise ToolError(
                f"nothing was pushed: someone changed `{self._branch}` meanwhile. Call this again."
            )
        why = _PROTECTED if "protected" in ran.err.lower() else _DECLINED
        error = remote.error(ran, why) if refusals else remote.error(ran)
        raise ToolError(" ".join((str(error), *refusals, "Your commits are kept in the clone.")))

    async def _notes(self) -> tuple[str, ...]:
        behind = len(await self._commits(f"{self._commit}..{self._base_commit}"))
        moved = f"`{self._base}` has moved on by {behind} commit(s), with no conflict."
        return tuple(filter(None, (moved if behind else "", self._left_out().strip())))

    def _left_out(self) -> str:
        files = self._received.uncommitted
        return f"\nNot committed, and so left out:\n{files}" if files else ""


def _listed(files: list[str]) -> str:
    more = len(files) - _MOST_NAMES
    return ", ".join(files[:_MOST_NAMES]) + (f" and {more} more" if more > 0 else "")
