"""The task in which a workflow or a project waits for its pull requests to be merged."""

from contextlib import suppress
from functools import partial

from channels.forges.protocol import ForgeError, Pull
from crewgate.phrases import Phrase
from gateway.pull_requests import updates
from gateway.pull_requests.forges import forge_of, repository_of
from orchestration.crew import Crew, Work
from store import pull_requests, tasks
from store.engine import Store
from store.pull_requests import PullRequest
from store.sql import Tx
from store.tasks import Task

_NONE = Phrase("no pull request was opened", "没有创建合并请求")
_CLOSED = Phrase(
    "pull request #{number} of {repo} was closed without being merged",
    "{repo} 的合并请求 #{number} 已关闭，未合并",
)


def begin_waiting(tx: Tx, crew: Crew, task: Task) -> Work | None:
    if closed := _closed(_pulls(tx, task)):
        return partial(_look_again, crew, task, closed)
    return _decide(tx, crew, task)


async def _look_again(crew: Crew, claim: Task, closed: list[PullRequest], store: Store) -> None:
    """A closed pull request is not followed, and a person may have reopened it since."""
    found = {}
    for pull in closed:
        with suppress(ForgeError):
            async with forge_of(repository_of(crew.config, pull)) as forge:
                found[pull.id] = await forge.pull(pull.number)
    await store.run(_store_and_decide, crew, claim, found)


def _store_and_decide(tx: Tx, crew: Crew, claim: Task, found: dict[int, Pull]) -> None:
    pull_requests.lock(tx)
    task = tasks.held(tx, claim)
    for pull in _closed(_pulls(tx, task)):
        if (remote := found.get(pull.id)) and remote.state != "closed":
            updates.copy_from_forge(pull, remote)
            updates.save(tx, crew.config.language, pull)
            pull_requests.look_in(tx, pull.id)
    _decide(tx, crew, task)


def _decide(tx: Tx, crew: Crew, task: Task) -> None:
    pulls = _pulls(tx, task)
    if closed := next(iter(_closed(pulls)), None):
        tasks.end(tx, task, "failed", crew.say(_CLOSED, number=closed.number, repo=closed.repo))
    elif any(each.state == "open" for each in pulls):
        tasks.wait(tx, task, "merge")
    elif merged := [each for each in pulls if each.state == "merged"]:
        tasks.end(tx, task, "done", max(merged, key=lambda each: each.merged_at).merged_commit)
    else:
        tasks.end(tx, task, "failed", crew.say(_NONE))


def _pulls(tx: Tx, task: Task) -> list[PullRequest]:
    project = task.origin.project
    return [p for p in pull_requests.of_project(tx, project) if project and p.state != "pushed"]


def _closed(pulls: list[PullRequest]) -> list[PullRequest]:
    """A closed pull request does not count if its conversation has opened a later one."""
    latest = {(each.repo, each.conversation): each for each in pulls}
    return [each for each in latest.values() if each.state == "closed"]
