"""Works out, in the mirror, which commit a step with `repo` stands on."""

from agents.repos.mirror import Mirror
from orchestration.payloads import Branch, Conflict

_AUTHOR = ("-c", "user.name=crewgate", "-c", "user.email=merge@crewgate.invalid")


async def newest(mirror: Mirror, merged: tuple[str, ...]) -> str:
    """The last of these merges, or with none the tip of the base."""
    await mirror.refresh()
    if not merged:
        return await mirror.commit_of(await mirror.base())
    return await mirror.git("rev-list", "--topo-order", "--max-count=1", *merged)


async def combined(mirror: Mirror, start: str, branches: tuple[Branch, ...]) -> str | Conflict:
    """`start` with the branches merged in, as a commit that is on no branch."""
    commit = start
    for index, branch in enumerate(branches):
        if await mirror.contains(commit, branch.commit):
            continue
        if await mirror.contains(branch.commit, commit):
            commit = branch.commit
            continue
        tree, files = await mirror.merge(commit, branch.commit)
        if files:
            if with_base := (await mirror.merge(start, branch.commit))[1]:
                return Conflict(branch, (await mirror.base(),), tuple(with_base))
            return Conflict(branch, tuple(each.name for each in branches[:index]), tuple(files))
        details = ("-p", commit, "-p", branch.commit, "-m", f"Merge {branch.name}")
        commit = await mirror.git(*_AUTHOR, "commit-tree", tree, *details)
    return commit


async def unmerged(
    mirror: Mirror, tip: str, branches: tuple[Branch, ...]
) -> tuple[Branch, ...] | Conflict:
    """Those that would still change the base, so that a squash counts as a merge."""
    found = []
    for branch in branches:
        if isinstance(commit := await combined(mirror, tip, (branch,)), Conflict):
            return commit
        if await mirror.git("diff-tree", tip, commit):
            found.append(branch)
    return tuple(found)
