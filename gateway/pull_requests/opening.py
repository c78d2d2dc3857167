"""Opens or updates the pull request of a branch that has just been pushed."""

from contextlib import suppress
from dataclasses import dataclass, replace

from agents.tools.tool import ToolContext, ToolError
from channels.forges.protocol import Forge, ForgeError, Pull
from crewgate.phrases import Language, Phrase
from gateway.pull_requests import cards, updates
from gateway.pull_requests.forges import forge_of, remote_of
from store import pull_requests
from store.pull_requests import PullRequest
from store.sql import Tx
from store.tasks import Task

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


@dataclass(frozen=True, kw_only=True)
class Pushed:
    repo: str  # its name in `repos`
    branch: str
    base: str
    commit: str
    title: str
    body: str
    check: str = ""  # the command that passed
    mention: str = ""  # a login on the forge


async def open_or_update(context: ToolContext, pushed: Pushed) -> str:
    """Returns what to tell the model. It may be repeated after a crash."""
    repo, store = context.config.repos[pushed.repo], context.store
    title = " ".join(pushed.title.split())[:_LONGEST_TITLE] or pushed.branch
    pushed, commit = replace(pushed, title=title), pushed.commit[:7]
    language, task = context.config.language, context.task
    if repo.forge == "none":
        await store.run(_record, language, task, pushed, "", None, [])
        return _PUSHED.format(commit=commit, branch=pushed.branch)
    known = await store.run(pull_requests.of_branch, pushed.repo, pushed.branch)
    files: list[str] = []
    try:
        async with forge_of(repo) as forge:
            number = known.number if known and known.remote == remote_of(repo) else 0
            remote = await _open(forge, pushed, number)
            with suppress(ForgeError):  # the next look at the forge fills them in
                files = await forge.files(remote.number)
    except ForgeError as error:
        raise ToolError(_NOT_OPENED.reason(branch=pushed.branch, why=error.reason)) from None
    if remote.state != "merged" or remote.number > number:  # else it is being followed already
        await store.run(_record, language, task, pushed, remote_of(repo), remote, files)
    if remote.state == "merged":
        return _MERGED.format(number=remote.number, url=remote.url)
    return _OPEN.format(number=remote.number, commit=commit, url=remote.url)


async def _open(forge: Forge, pushed: Pushed, known_number: int) -> Pull:
    if known_number:
        earlier = await forge.pull(known_number)
        if (earlier.state, earlier.commit) == ("merged", pushed.commit):
            return earlier
    # A crash may have kept us from noting a pull request, which a person has merged since.
    if merged := await forge.find_merged(pushed.branch, pushed.base, pushed.commit):
        return merged
    body = pushed.body[:_LONGEST_BODY] + (f"\n\ncc @{pushed.mention}" if pushed.mention else "")
    return await forge.open_or_update(pushed.branch, pushed.base, pushed.title, body)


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
    if pull.commit != pushed.commit:
        pull.replaced_commit, pull.pushed_at = pull.commit, tx.steady
    if remote:  # the forge may not have noticed the push yet
        updates.copy_from_forge(pull, replace(remote, commit=pushed.commit))
    # A later request in a chat takes the pull request over, but not out of its project.
    origin = replace(task.origin, project=task.origin.project or pull.project)
    pull.agent, pull.conversation, pull.origin = task.agent, task.conversation, origin
    pull.request, pull.allowance = task.request, task.allowance
    pull.title, pull.files = pushed.title, files[: cards.MAX_LISTED]
    pull.commit, pull.checked_commit, pull.check = pushed.commit, pushed.commit, pushed.check
    updates.save(tx, language, pull)
    pull_requests.look_in(tx, pull.id)
