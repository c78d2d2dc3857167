"""Makes an agent's clones when they are first needed, and keeps them up to date."""

from shlex import quote

from agents.repos.clone import BranchStart, Clone, CloneState
from agents.repos.fresh import SetupFailed
from agents.repos.git import run_git
from agents.repos.places import digest
from agents.repos.setups import needs_setup, set_up
from agents.repos.unfetched import what_clones_lack
from agents.sandbox import host_requests
from agents.tools.tool import ToolContext, ToolError
from crewgate.phrases import Phrase, Reason
from store.tasks import TURN

_NOT_REACHED = Phrase(
    "`origin` in repos/{repo} may be out of date. {why}",
    "repos/{repo} 中的 `origin` 可能不是最新的。{why}",
)
_RUN_IT_YOURSELF = Phrase(
    "{why}\nIt is not tried again in this turn. Once the cause is gone, run it in repos/{repo}.",
    "{why}\n本轮不会再试。排除原因后，请在 repos/{repo} 中运行它。",
)
_INCOMPLETE = Phrase(  # it names no file, since `paths` may hide some
    "repos/{repo} is incomplete: any submodule is an empty folder, and any Git LFS file only a "
    "pointer. You cannot push a change to one. If your work needs one, say so.",
    "repos/{repo} 不完整：子模块是空文件夹，Git LFS 文件只是指针，对它们的改动无法推送。"
    "如果工作需要它们，请说明。",
)
_FETCH = "git fetch --quiet --prune origin"
_MOVED = 10
# A base that was rewritten is followed too, if the clone has no commit of its own on it.
_FOLLOW_BASE = """[ "$(git symbolic-ref -q HEAD)" = refs/heads/{base} ] || exit 0
head=$(git rev-parse HEAD); [ "$head" = {commit} ] && exit 0
[ "$head" = "{before}" ] || git merge-base --is-ancestor HEAD {commit} || exit 0
[ -z "$(git status --porcelain -uno)" ] && git reset --quiet --keep {commit} && exit {moved}
exit 0"""


async def prepare_clones(
    context: ToolContext, commands: bool = True, *, fetch: bool = False
) -> list[Reason]:
    """Returns what went wrong. `commands` need `setup`; `fetch` asks the remote again in a task."""
    faults = []
    for name in context.agent.repos:
        try:
            faults += await prepare(Clone(context, name), commands=commands, fetch=fetch)
        except ToolError as error:
            faults.append(error.reason)
    return faults


async def require_clones(context: ToolContext) -> None:
    """For a command that must not run on old or unprepared files."""
    if faults := await prepare_clones(context, fetch=True):
        raise ToolError(Reason.join(faults, "\n"))


async def prepare(clone: Clone, *, commands: bool, fetch: bool = False) -> list[Reason]:
    """Raises `ToolError` if there is no clone. Returns the faults with which it is still of use."""
    task, faults = clone.context.task.id, []
    async with clone.changing() as state:
        if fetch or state.task != task or not clone.exists():
            try:
                await clone.mirror.refresh()
            except ToolError as error:
                if not clone.mirror.path.exists():
                    raise
                faults.append(_NOT_REACHED.reason(repo=clone.name, why=error.reason))
            await _update(clone, state, follow_base=state.task != task)
            if state.is_incomplete and state.task != task and clone.context.task.kind == TURN:
                faults.append(_INCOMPLETE.reason(repo=clone.name))
            state.task = task
        if commands and needs_setup(clone, state) and state.setup_failed_in != task:
            try:
                await set_up(clone, state)
            except ToolError as error:
                is_step = clone.context.task.kind != TURN  # whose command fails with it
                if is_step or await _an_admin_may_mend(clone.context, error):
                    return [*faults, error.reason]
                state.setup_failed_in = task
                faults.append(_RUN_IT_YOURSELF.reason(repo=clone.name, why=error.reason))
    return faults


async def _an_admin_may_mend(context: ToolContext, error: ToolError) -> bool:
    """By allowing a host. `setup` must then be tried again, also within the same turn."""
    for host in error.refused_hosts if isinstance(error, SetupFailed) else ():
        if await context.store.run(host_requests.state_of, context.task, host) != "rejected":
            return True
    return False


async def fetch_into(clone: Clone) -> None:
    """From the mirror as it is."""
    async with clone.changing() as state:
        await _update(clone, state, follow_base=False)


async def start_at(
    context: ToolContext, name: str, commit: str, branch: str, base: str = "", mention: str = ""
) -> None:
    """Put the clone on a new branch at that commit. Doing it again loses no work."""
    clone = Clone(context, name)
    await clone.mirror.fetch_commit(commit)
    (await run_git(clone.mirror.path, "check-ref-format", "--branch", branch)).checked()
    async with clone.changing() as state:
        await _update(clone, state, follow_base=False)
        if state.start_of(branch).commit != commit:
            switch = f"git switch --quiet --no-guess {quote(branch)} 2>/dev/null"
            await clone.must_run(f"{switch} || git switch --quiet -c {quote(branch)} {commit}")
            state.moved |= commit != await clone.mirror.commit_of(await clone.mirror.base())
            state.starts[branch] = BranchStart(commit, base, mention)


async def _update(clone: Clone, state: CloneState, *, follow_base: bool) -> None:
    base, branches = await clone.mirror.base(), await clone.mirror.branches()
    seen = digest(sorted(branches.items()))
    if not clone.exists():  # one that has expired goes on where it was
        branch = next((each for each in reversed(state.pushed) if each in branches), base)
        await clone.create(branch)
        state.installed, state.moved, state.homes = False, branch != base, []
        state.base_at = branches[base]
    elif follow_base or state.fetched != seen:
        follow = _FOLLOW_BASE.format(
            base=quote(base), commit=branches[base], before=state.base_at, moved=_MOVED
        )
        ran = await clone.run(f"{_FETCH} || exit\n{follow if follow_base else ''}")
        if ran.code not in (0, _MOVED):
            raise clone.error(ran)
        if ran.code == _MOVED:
            state.moved, state.base_at = state.moved or state.installed, branches[base]
    if state.fetched != seen:
        lacks = await what_clones_lack(clone.mirror.path, branches[base], clone.name)
        state.fetched, state.is_incomplete = seen, bool(lacks)
