"""Shows what has been pushed to an agent that may have no commands."""

from agents.repos.access import access_to, entries_in
from agents.repos.clone import Clone
from agents.repos.clones import prepare
from agents.repos.git import split_names
from agents.tools.tool import ToolError

_MOST_BRANCHES = 30


async def describe_branch(clone: Clone, branch: str) -> str:
    """Its commits and diff against the base; without a branch, the list of them."""
    faults = await prepare(clone, commands=False, fetch=True)
    mirror, branch = clone.mirror, branch.removeprefix("origin/")
    base, branches = await mirror.base(), await mirror.branches()
    if branch not in branches:
        listed = f"The latest branches: {', '.join(list(branches)[:_MOST_BRANCHES])}."
        if branch:
            raise ToolError(f"no branch `{branch[:200]}` has been pushed. {listed}")
        return "\n".join((*map(str, faults), listed))
    ours, theirs = branches[base], branches[branch]
    log = await mirror.git("log", "-50", "--format=%h %an: %s", f"{ours}..{theirs}")
    diff = await _diff(clone, f"{ours}...{theirs}") or f"It has no change against {base}."
    parts = (*map(str, faults), await _check_out(clone, branch, theirs), log, diff)
    return "\n\n".join(filter(None, parts))


async def _diff(clone: Clone, between: str) -> str:
    agent, mirror, closed = clone.context.agent, clone.mirror, []
    if entries_in(agent, clone.name):
        files = split_names(await mirror.git("diff", "--name-only", "--no-renames", "-z", between))
        closed = [each for each in files if not access_to(agent, clone.name, each)]
    left_out = (f":(exclude,literal){each}" for each in closed)
    diff = await mirror.git("diff", "--stat", "--patch", between, "--", *left_out)
    return diff + f"\n[{len(closed)} changed file(s) are closed to you.]" * bool(closed)


async def _check_out(clone: Clone, branch: str, commit: str) -> str:
    """Only where no one works: in the clone of a stage whose owner can only read."""
    origin, access = clone.context.task.origin, clone.context.agent.repos[clone.name]
    is_own = origin.project and origin.stage and not origin.depth and clone.is_confined
    if access == "write" or not is_own:
        return ""
    async with clone.changing() as state:
        await clone.must_run(f"git checkout --quiet --force --detach {commit}")
        state.moved = True
    return f"repos/{clone.name} now holds the files of {branch}."
