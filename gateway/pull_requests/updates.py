"""Stores what has changed about a pull request, and acts on its end."""

from channels.forges.protocol import Pull
from crewgate.phrases import Language
from gateway.pull_requests import cards
from store import pull_requests, tasks
from store.pull_requests import PullRequest
from store.sql import Tx


def copy_from_forge(pull: PullRequest, remote: Pull) -> None:
    if remote.commit != pull.commit:
        pull.ci, pull.conflicts = [], []
    pull.url, pull.title, pull.state = remote.url, remote.title, remote.state
    pull.commit, pull.base, pull.trouble = remote.commit, remote.base, ""
    pull.file_count, pull.additions = remote.file_count, remote.additions
    pull.deletions, pull.merged_commit = remote.deletions, remote.merged_commit
    pull.merged_by, pull.merged_at = remote.merged_by, remote.merged_at


def save(tx: Tx, language: Language, pull: PullRequest) -> None:
    tx.lock(pull.origin.address.room)
    if not pull.id:
        pull_requests.save(tx, pull)  # its card is named by its id
    cards.show(tx, language, pull)
    pull_requests.save(tx, pull)
    if pull.state in ("merged", "closed"):
        for task in tasks.waiting_for(tx, "merge"):
            if task.origin.project == pull.project:
                tasks.resume(tx, task)
        feedback = tasks.get(tx, pull.feedback_task)
        if feedback and not any(turn.turn for turn in tasks.children(tx, feedback)):
            tasks.stop(tx, feedback)  # the agent has not begun, and now need not
