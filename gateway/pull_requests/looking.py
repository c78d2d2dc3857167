"""One look at a pull request: reads the forge, then stores what is new in one commit."""

from dataclasses import dataclass, field

from agents.repos.mirror import Mirror
from agents.tools.tool import ToolError
from channels.forges.protocol import Check, Comment, Forge, ForgeError, Pull
from crewgate.phrases import Reason
from gateway.pull_requests import cards, feedback, updates
from orchestration.crew import Crew
from store import pull_requests
from store.pull_requests import PullRequest
from store.sql import Tx

_MAX_LOGS = 3


@dataclass
class Look:
    remote: Pull
    files: list[str]
    checks: list[Check] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)  # of people who may write
    ignored: list[str] = field(default_factory=list)  # the ids of the other comments
    conflicts: list[str] = field(default_factory=list)
    logs: dict[str, str] = field(default_factory=dict)  # of checks that have newly failed, by name
    trouble: Reason | None = None  # why a part is missing


async def read(forge: Forge, pull: PullRequest, mirror: Mirror) -> Look | None:
    """None while the forge has yet to notice a push.

    A part that the token may not read keeps neither the other parts nor a merge from us.
    """
    remote = await forge.pull(pull.number)
    if remote.state == "open" and remote.commit != pull.commit:
        try:
            await mirror.refresh()
            if await mirror.commit_of(pull.branch) not in ("", remote.commit):
                return None
        except ToolError as error:
            raise ForgeError(error.reason) from None
    look = Look(remote, await forge.files(pull.number))
    for part in (_read_checks, _read_comments):
        try:
            await part(forge, pull, look)
        except ForgeError as error:
            if error.wait is not None:
                raise
            look.trouble = error.reason
    if remote.state == "open" and remote.may_conflict:
        try:
            known = pull.conflicts if pull.commit == remote.commit else []
            look.conflicts = known or await mirror.conflicts(remote.base, pull.branch)
        except ToolError as error:
            look.trouble = error.reason
    return look


async def _read_checks(forge: Forge, pull: PullRequest, look: Look) -> None:
    commit = look.remote.commit
    look.checks = await forge.checks(commit)
    if look.remote.state != "open" or f"build {commit}" in pull.handled:
        return
    for check in [each for each in look.checks if each.outcome == "failed"][:_MAX_LOGS]:
        try:
            log = await forge.log(commit, check)
        except ForgeError as error:
            if error.wait:  # the agent is told only once, so wait out a rate limit
                raise
            log = f"(No log: {error}.)"
        look.logs[check.name] = f"{check.summary[:1000]}\n{log}".strip()


async def _read_comments(forge: Forge, pull: PullRequest, look: Look) -> None:
    """An author's rights are asked for with each new comment, since they may have been taken away."""
    handled, ignored = set(pull.handled), set(pull.ignored)
    writes = {"": False}
    for comment in await forge.comments(pull.number):
        if feedback.is_answer(comment) or comment.id in ignored:
            continue
        if comment.id not in handled and comment.author not in writes:
            writes[comment.author] = await forge.may_write(comment.author)
        if comment.id in handled or writes[comment.author]:
            look.comments.append(comment)
        else:
            look.ignored.append(comment.id)


def store_look(tx: Tx, crew: Crew, before: PullRequest, look: Look) -> None:
    if (pull := _unchanged(tx, before)) is None:
        return pull_requests.look_in(tx, before.id)
    updates.copy_from_forge(pull, look.remote)
    pull.files, pull.conflicts = look.files[: cards.MAX_LISTED], look.conflicts
    pull.ci = [(each.name, each.outcome) for each in look.checks]
    pull.verdicts = {each.author: each.verdict for each in look.comments if each.verdict}
    pull.reviewed = {each.author: each.commit for each in look.comments if each.verdict}
    pull.ignored += look.ignored
    pull.trouble = crew.say(look.trouble) if look.trouble else ""
    if pull.state == "open":
        feedback.send_new(tx, crew, pull, look.comments, look.logs)
    if pull != before:
        updates.save(tx, crew.config.language, pull)
    return None


def store_trouble(tx: Tx, crew: Crew, before: PullRequest, why: Reason, wait: float | None) -> None:
    if (pull := _unchanged(tx, before)) and pull.trouble != crew.say(why):
        pull.trouble = crew.say(why)
        updates.save(tx, crew.config.language, pull)
    if wait:
        pull_requests.look_in(tx, before.id, wait)


def _unchanged(tx: Tx, before: PullRequest) -> PullRequest | None:
    """None if a push or another node has changed the row since the look began."""
    pull_requests.lock(tx)
    pull = pull_requests.get(tx, before.id)
    return pull if pull and pull.revision == before.revision else None
