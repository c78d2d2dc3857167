"""Finds the tests and reviews of a branch that has changed since, as for a conflict or a comment."""

from orchestration.workflows.graph import reach
from orchestration.workflows.state import Run
from store import pull_requests
from store.pull_requests import PullRequest
from store.sql import Tx

_UNINTERRUPTED = ("run", "rerun", "resolve")  # phases at whose end the run advances anyway


def pushed_commits(tx: Tx, run: Run) -> list[str]:
    return [pull.checked_commit for pull in _pulls(tx, run)]


def first_outdated(tx: Tx, run: Run) -> tuple[str, str] | None:
    """A step that judged an earlier commit and follows no other such step, and the branch."""
    judges = [
        name
        for name, each in run.steps.items()
        if each.judged and each.status in ("completed", "in_progress")
    ]
    if not judges:
        return None
    outdated = {
        name: pull.branch
        for pull in _pulls(tx, run)
        for name in judges
        if pull.checked_commit not in run.steps[name].judged and name in _awaiting(run, pull)
    }
    for name, branch in outdated.items():
        if name not in reach(run.graph.forward, outdated.keys() - {name}) and _may_stop(run, name):
            return name, branch
    return None


def _pulls(tx: Tx, run: Run) -> list[PullRequest]:
    pulls = pull_requests.of_project(tx, run.task.origin.project)
    return [pull for pull in pulls if pull.state != "closed"]


def _awaiting(run: Run, pull: PullRequest) -> set[str]:
    """The steps after its author's, or all if a chat took it over. None once the merge is done."""
    steps = run.graph.steps
    author = {name for name in steps if pull.origin.stage.startswith(f"{run.key}:{name}:")}
    later = reach(run.graph.forward, author or steps) - author
    is_merged = any(steps[n].kind == "merge" and run.steps[n].status == "completed" for n in later)
    return set() if is_merged else later


def _may_stop(run: Run, name: str) -> bool:
    """It and what follows it. An agent that is still judging finishes first."""
    if (run.steps[name].status, run.steps[name].phase) == ("in_progress", "work"):
        return False
    later = (run.steps[each] for each in reach(run.graph.forward, [name]))
    return not any(each.status == "in_progress" and each.phase in _UNINTERRUPTED for each in later)
