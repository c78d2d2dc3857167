"""`/merge`, which the card's button sends: it merges one commit, for a person who may."""

import re
from dataclasses import dataclass
from functools import partial

from channels.forges.protocol import Forge, ForgeError, Pull
from crewgate.errors import RetryLater
from crewgate.literal_markdown import inline_code
from crewgate.phrases import Phrase, Reason
from gateway.core.intake.arrivals import Arrival
from gateway.pull_requests import updates
from gateway.pull_requests.forges import forge_of, repository_of
from orchestration.crew import Crew, Work
from store import outbox, pull_requests, tasks
from store.engine import Store
from store.outbox import Post
from store.pull_requests import MERGE_NOW, PullRequest
from store.sql import Tx
from store.tasks import Payload, Task

_ARGUMENTS = re.compile(r"#?([0-9]{1,9})\s+([0-9a-f]{7,64})")
_USAGE = Phrase(
    "Give the number and the commit that the card shows, as in `/merge 12 3f2a1bc`.",
    "请写上卡片中的编号和提交，例如 `/merge 12 3f2a1bc`。",
)
_UNKNOWN = Phrase(
    "This chat has no open pull request #{number}.", "这个会话中没有未关闭的合并请求 #{number}。"
)
_MERGED = Phrase("Merged #{number} into {base}.", "已把 #{number} 合并到 {base}。")
_ALREADY = Phrase("#{number} has been merged already.", "#{number} 已经合并。")
_NOT_MERGED = Phrase("#{number} was not merged: {why}", "#{number} 未合并：{why}")
_UNSURE = Phrase(
    "it is not known whether #{number} was merged: {why}", "无法确定 #{number} 是否已合并：{why}"
)
_MAY_NOT = Reason(
    "only an admin may merge here, or a person whose login in `people` may write to the repository.",
    "只有管理员，或在 `people` 中登记了账号且对仓库有写权限的人，才能在这里合并。",
)
_MOVED = Phrase(
    "its latest commit is `{now}`, not `{shown}`. Look at the change again.",
    "它的最新提交是 `{now}`，而不是 `{shown}`。请重新查看改动。",
)
_DIFFERS = Phrase(
    "the forge has `{now}` as its latest commit, not `{shown}`. Look at the change again in a moment.",
    "代码托管平台上它的最新提交是 `{now}`，而不是 `{shown}`。请稍后重新查看改动。",
)
_OTHER_BASE = Reason(
    "it now goes into another branch. Look at the change again.",
    "它的目标分支已变，请重新查看改动。",
)
_CLOSED = Reason("it is closed.", "它已关闭。")


@dataclass(frozen=True, kw_only=True)
class MergePayload(Payload):
    pull: int
    commit: str
    base: str
    logins: tuple[str, ...] = ()  # unless an admin asks, one of these must have write access


def merge_command(tx: Tx, arrival: Arrival, rest: str) -> str:
    crew = arrival.team.crew
    if not (given := _ARGUMENTS.fullmatch(rest.strip().lower())):
        return crew.say(_USAGE)
    number, commit = int(given[1]), given[2]
    chats = {each.chat_key for each in arrival.inbound.addresses}
    here = [
        pull
        for repo in crew.config.repos
        for pull in pull_requests.open_in(tx, repo)
        if pull.number == number and pull.origin.address.chat_key in chats
    ]
    if not here:
        return crew.say(_UNKNOWN, number=number)
    if not (pull := next((each for each in here if each.commit.startswith(commit)), None)):
        moved = _MOVED.reason(now=here[0].commit[:7], shown=commit[:7])
        return crew.say(_NOT_MERGED, number=number, why=moved)
    person, forge = arrival.person, crew.config.repos[pull.repo].forge
    logins = tuple(person.ids.get(forge, ())) if person else ()
    if not (arrival.access.admin or logins):
        return crew.say(_NOT_MERGED, number=number, why=_MAY_NOT)
    tasks.start(
        tx,
        arrival.origin,
        turns=0,
        request=arrival.request,
        kind=MERGE_NOW,
        lane=f"{MERGE_NOW}|{arrival.address.room}",
        input=f"/merge {number} {commit[:7]}",
        payload=MergePayload(pull=pull.id, commit=pull.commit, base=pull.base, logins=logins),
    )
    return ""


def begin_merge(tx: Tx, crew: Crew, task: Task) -> Work:
    pull = pull_requests.get(tx, MergePayload.of(task).pull)
    assert pull
    return partial(_merge, crew, task, pull)


async def _merge(crew: Crew, task: Task, pull: PullRequest, store: Store) -> None:
    """It asks first how things stand, so that it can be repeated after a crash."""
    number, asked, sent = pull.number, MergePayload.of(task), False
    try:
        repo = repository_of(crew.config, pull)
        async with forge_of(repo) as forge:
            if (remote := await forge.pull(number)).state == "merged":
                return await store.run(_finish, crew, task, _ALREADY.reason(number=number))
            await _require_mergeable(forge, task, remote)
            sent = True
            await forge.merge(number, asked.commit, repo.merge_method)
            remote = await forge.pull(number)
    except ForgeError as error:
        if error.wait is not None and (sent or task.attempts):
            raise RetryLater(_UNSURE.reason(number=number, why=error.reason), error.wait) from None
        why = Reason.quoted(inline_code(crew.say(error.reason).replace("`", "")))
        refusal = _NOT_MERGED.reason(number=number, why=why if error.status else error.reason)
        return await store.run(_finish, crew, task, refusal)
    if remote.state != "merged":
        raise RetryLater(_UNSURE.reason(number=number, why=remote.url))
    return await store.run(_record_merge, crew, task, remote)


async def _require_mergeable(forge: Forge, task: Task, remote: Pull) -> None:
    asked = MergePayload.of(task)
    if not (task.origin.admin or any([await forge.may_write(each) for each in asked.logins])):
        raise ForgeError(_MAY_NOT)
    if remote.state == "closed":
        raise ForgeError(_CLOSED)
    if remote.commit != asked.commit:
        raise ForgeError(_DIFFERS.reason(now=remote.commit[:7], shown=asked.commit[:7]))
    if remote.base != asked.base:
        raise ForgeError(_OTHER_BASE)


def _record_merge(tx: Tx, crew: Crew, task: Task, remote: Pull) -> None:
    pull_requests.lock(tx)
    pull = pull_requests.get(tx, MergePayload.of(task).pull)
    assert pull and task.origin.sender
    updates.copy_from_forge(pull, remote)
    pull.merged_by = task.origin.sender.name  # the forge knows only the token's owner
    updates.save(tx, crew.config.language, pull)
    _finish(tx, crew, task, _MERGED.reason(number=pull.number, base=inline_code(pull.base)))


def _finish(tx: Tx, crew: Crew, claim: Task, outcome: Reason) -> None:
    pull_requests.lock(tx)
    task, text = tasks.held(tx, claim), crew.say(outcome)
    pull_requests.look_in(tx, MergePayload.of(task).pull)
    post = Post(task.origin.address, text, reply_to=task.origin.asked_in)
    tasks.end(tx, task, "done", text, outbox.add(tx, post, task))
