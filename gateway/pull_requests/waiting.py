"""The task in which a workflow or a project waits for its pull requests to be merged."""

from crewgate.phrases import Phrase
from orchestration.crew import Crew
from store import pull_requests, tasks
from store.sql import Tx
from store.tasks import Task

_NONE = Phrase("no pull request was opened", "没有创建合并请求")
_CLOSED = Phrase(
    "pull request #{number} of {repo} was closed without being merged",
    "{repo} 的合并请求 #{number} 已关闭，未合并",
)


def begin_waiting(tx: Tx, crew: Crew, task: Task) -> None:
    """A closed pull request does not count if its conversation has opened a later one."""
    project = task.origin.project
    pulls = [p for p in pull_requests.of_project(tx, project) if project and p.state != "pushed"]
    latest = {(each.repo, each.conversation): each for each in pulls}
    if closed := next((each for each in latest.values() if each.state == "closed"), None):
        tasks.end(tx, task, "failed", crew.say(_CLOSED, number=closed.number, repo=closed.repo))
    elif any(each.state == "open" for each in pulls):
        tasks.wait(tx, task, "merge")
    elif merged := [each for each in pulls if each.state == "merged"]:
        tasks.end(tx, task, "done", max(merged, key=lambda each: each.merged_at).merged_commit)
    else:
        tasks.end(tx, task, "failed", crew.say(_NONE))


def wake(tx: Tx, project: str) -> None:
    for task in tasks.waiting_for(tx, "merge"):
        if task.origin.project == project:
            tasks.resume(tx, task)
