"""Opens or updates the pull request of a branch that has just been pushed."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from agents.repos.mirror import Mirror
from agents.tools.tool import ToolContext, ToolError
from channels.forges.protocol import Forge, ForgeError, Pull
from crewgate.phrases import Language, Phrase
from gateway.pull_requests import cards, updates
from gateway.pull_requests.forges import forge_of, remote_of
from store import kv, pull_requests, tasks
from store.pull_requests import PullRequest
from store.sql import Tx
from store.tasks import RUN, Task

_LONGEST_TITLE, _LONGEST_BODY = 250, 60_000  # within what the forges take
_NOT_OPENED = Phrase(
    "{branch} is pushed, so no commit is lost, but its pull request could not be opened or "
    "updated: {why}. Call pull_request again once that is put right.",
    "{branch} 已推送，提交不会丢失，但无法创建或更新合并请求：{why}。问题解决后请再次调用 pull_request。",
)
_PUSHED = (
    "Pushed {commit} to {branch}. This repository has no forge, so a person merges the branch."
)
_OPEN = (
    "Pull request #{number} is open at {commit}: {url}\nThe chat has its card. A person merges it. "
    "Reviews, failed builds and conflicts will be sent to you, so do not wait for them."
)
_MERGED = "Pull request #{number} has already been merged with this commit: {url}"

# By repository and branch. A pull request is known by its title if a crash lost its number.
_TITLES_SENT = kv.Namespace("pull request titles", list[str], expires=True)


@dataclass(frozen=True, kw_only=True)
class Pushed:
    repo: str  # its name in `repos`
    branch: str
    base: str
    commit: str
    title: str
    body: str
    check: str = ""  # the command that passed
    is_incomplete: bool = False  # the clone lacked submodules or Git LFS files
    mention: str = ""  # a login on the forge

    @property
    def short_title(self) -> str:
        return " ".join(self.title.split())[:_LONGEST_TITLE] or self.branch


_Finder = Callable[[Forge, Mirror, Pushed, PullRequest | None], Awaitable[Pull | None]]


async def open_or_update(context: ToolContext, pushed: Pushed) -> str:
    """Returns what to tell the model. It may be repeated after a crash."""
    if context.config.repos[pushed.repo].forge != "none":
        titles = await context.store.run(_note_title, pushed)
        return await _follow(context, pushed, partial(_open, titles))
    await context.store.run(_record, context.config.language, context.task, pushed, "", None, [])
    return _PUSHED.format(commit=pushed.commit[:7], branch=pushed.branch)


async def note_if_merged(context: ToolContext, pushed: Pushed) -> str:
    """Like `open_or_update`, but it opens nothing, and is empty unless this commit was merged."""
    has_forge = context.config.repos[pushed.repo].forge != "none"
    return await _follow(context, pushed, _find_merged) if has_forge else ""


async def _follow(context: ToolContext, pushed: Pushed, find: _Finder) -> str:
    repo, store = context.config.repos[pushed.repo], context.store
    known = await store.run(pull_requests.of_branch, pushed.repo, pushed.branch)
    mirror = Mirror(context.folder, pushed.repo, repo)
    files: list[str] = []
    try:
        async with forge_of(repo) as forge:
            known = known if known and known.remote == remote_of(repo) else None
            if not (remote := await find(forge, mirror, pushed, known)):
                return ""
            with suppress(ForgeError):  # the next look at the forge fills them in
                files = await forge.files(remote.number)
    except ForgeError as error:
        raise ToolError(_NOT_OPENED.reason(branch=pushed.branch, why=error.reason)) from None
    if not (remote.state == "merged" and known and remote.number <= known.number):  # else followed
        language, task = context.config.language, context.task
        await store.run(_record, language, task, pushed, remote_of(repo), remote, files)
    if remote.state == "merged":
        return _MERGED.format(number=remote.number, url=remote.url)
    return _OPEN.format(number=remote.number, commit=pushed.commit[:7], url=remote.url)


async def _find_merged(
    forge: Forge, mirror: Mirror, pushed: Pushed, known: PullRequest | None
) -> Pull | None:
    if known and await _has_merged(mirror, earlier := await forge.pull(known.number), pushed):
        return earlier
    # A crash may have kept us from noting a pull request, which a person has merged since.
    last = await forge.last_merged(pushed.branch, pushed.base)
    is_unknown = last and not (known and known.number == last.number)
    return last if last and is_unknown and await _has_merged(mirror, last, pushed) else None


async def _has_merged(mirror: Mirror, pull: Pull, pushed: Pushed) -> bool:
    """A person may have added to the branch before the merge, or rebased it."""
    if pull.state != "merged" or pull.commit == pushed.commit:
        return pull.state == "merged"
    with suppress(ToolError):  # a commit that is gone must not bar the branch's name for ever
        await mirror.fetch_commit(pull.commit)
        return await mirror.has_work_of(pull.commit, pushed.commit)
    return False


def _note_title(tx: Tx, pushed: Pushed) -> list[str]:
    """Returns all that were sent for the branch."""
    sent = _TITLES_SENT.within(pushed.repo)
    titles = list(dict.fromkeys([*(sent.get(tx, pushed.branch) or ()), pushed.short_title]))
    sent.put(tx, pushed.branch, titles)
    return titles


async def _open(
    titles: list[str], forge: Forge, mirror: Mirror, pushed: Pushed, known: PullRequest | None
) -> Pull:
    if merged := await _find_merged(forge, mirror, pushed, known):
        return merged
    body = pushed.body.strip()[:_LONGEST_BODY]
    if pushed.mention and (body or not known):
        body += f"\n\ncc @{pushed.mention}"
    send = partial(forge.open_or_update, pushed.branch, pushed.base, pushed.short_title, body)
    pull = await send(only=known.number if known and not known.is_adopted else 0)
    is_unrecorded = not known or known.number != pull.number
    if is_unrecorded and pull.title in titles and pull.title != pushed.short_title:
        return await send(only=pull.number)
    return pull


def _record(
    tx: Tx,
    language: Language,
    task: Task,
    pushed: Pushed,
    where: str,
    remote: Pull | None,
    files: list[str],
) -> None:
    pull_requests.lock(tx)
    number = remote.number if remote else 0
    pull = pull_requests.of_branch(tx, pushed.repo, pushed.branch)
    fresh = PullRequest(
        repo=pushed.repo,
        remote=where,
        branch=pushed.branch,
        base=pushed.base,
        commit=pushed.commit,
        number=number,
        is_adopted=bool(remote and remote.title != pushed.short_title),
        state="pushed",
        agent=task.agent,
        conversation=task.conversation,
        origin=task.origin,
        request=task.request,
        allowance=task.allowance,
    )
    if pull is None or (pull.remote, pull.number) != (where, number):
        pull = fresh
    elif pull.state == "merged":  # while the forge's answer was on its way
        return
    if remote and remote.state == "open" and remote.commit != pushed.commit:
        # The forge has yet to notice the push, so its list of files is another commit's.
        remote, files = replace(remote, commit=pushed.commit, file_count=0), []
    if remote:
        updates.copy_from_forge(pull, remote)
    # A later request in a chat takes the pull request over, but not out of its project.
    origin = replace(task.origin, project=task.origin.project or pull.project)
    pull.agent, pull.conversation, pull.origin = task.agent, task.conversation, origin
    pull.request, pull.allowance = task.request, task.allowance
    pull.title = remote.title if remote else pushed.short_title
    pull.files = files[: cards.MAX_LISTED]
    pull.commit = remote.commit if remote else pushed.commit
    pull.checked_commit, pull.check = pushed.commit, pushed.check
    pull.is_incomplete = pushed.is_incomplete
    updates.save(tx, language, pull)
    pull_requests.look_in(tx, pull.id)
    for run in tasks.waiting_for(tx, "any child") if pull.project else ():
        if (run.kind, run.origin.project) == (RUN, pull.project):
            tasks.resume(tx, run)  # it may have to test and review the new commit
