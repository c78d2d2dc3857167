"""What follows when a task goes wrong: a retry, another agent, or a line in the chat."""

from agents.models.errors import (
    LONGEST_RETRY_AFTER,
    AllowanceSpent,
    CapReached,
    ModelsUnavailable,
    RateLimited,
)
from crewgate.backoff import backoff
from crewgate.errors import RetryLater, TaskFailed
from crewgate.phrases import Phrase, Reason
from orchestration import parking
from orchestration.crew import Crew
from orchestration.workflows.notices import report_pause
from store import allowances, outages, outbox, tasks
from store.outbox import Post
from store.sql import Tx
from store.tasks import Payload, Task, TurnPayload

OUTAGE_PATIENCE = 90.0  # for the database or a platform; work waits longer for a provider
_LONGEST_PAUSE = 8.0

_OUT_OF_MONEY = Phrase(
    "Paused: {reason} (request {request}). Send /continue to allow as much again, or /stop.",
    "已暂停：{reason}（请求 {request}）。发送 /continue 再给同样的额度，或 /stop 结束。",
)
_FAILED = Phrase(
    "{who} could not finish: {reason} (request {request})",
    "{who} 未能完成：{reason}（请求 {request}）",
)


def notify(tx: Tx, task: Task, text: str) -> int:
    """Post a notice from the gateway in the task's chat."""
    return outbox.add(tx, Post(task.origin.address, text), task)


def handle_failure(tx: Tx, crew: Crew, claim: Task, error: RetryLater | TaskFailed) -> None:
    """Retry, pause, park or end a task whose work raised `error`."""
    task = tasks.held(tx, claim)
    reason, attempt = crew.say(error.reason), task.attempt
    if isinstance(error, RateLimited):
        return _retry(tx, task, error.wait or 0, reason)
    if isinstance(error, AllowanceSpent):
        if allowances.pause(tx, task):
            notify(tx, task, crew.say(_OUT_OF_MONEY, reason=reason, request=task.request))
            report_pause(tx, crew, task)
        return None
    if isinstance(error, CapReached):
        tasks.end(tx, task, "failed", reason)
        return None
    if isinstance(error, ModelsUnavailable):
        if not claim.attempt.parked:  # it has got further since it last waited
            attempt.parked = None
        failure = parking.park(tx, crew, task, error)
        return give_up(tx, crew, task, failure) if failure else None
    if isinstance(error, RetryLater):
        since, tries = claim.attempt.outage or (tx.steady, 0)
        if tx.steady - since < OUTAGE_PATIENCE and (error.wait or 0) <= LONGEST_RETRY_AFTER:
            attempt.outage = since, tries + 1
            return _retry(tx, task, error.wait or backoff(tries, _LONGEST_PAUSE), reason)
        error = TaskFailed(error.reason)
    attempt.outage = None
    attempt.failures += 1
    if error.retry and attempt.failures <= Payload.of(task).retries_or(crew.config.limits.retries):
        return _retry(tx, task, min(0.5 * attempt.failures, _LONGEST_PAUSE), reason)
    return give_up(tx, crew, task, error)


def give_up(tx: Tx, crew: Crew, task: Task, error: TaskFailed) -> None:
    """Hand the task to its agent's stand-in, or end it."""
    agent, attempt = crew.config.by_id.get(task.agent), task.attempt
    if attempt.parked:
        attempt.parked = None
        outages.unpark(tx, task)
    attempt.tried += (task.agent,)
    stand_in = agent.fallback_agent if agent and task.kind == tasks.TURN else None
    if stand_in and stand_in not in attempt.tried and not error.final:
        attempt.failures, attempt.afresh = 0, True
        return tasks.reassign(tx, task, stand_in)
    return fail(tx, crew, task, error.reason)


def fail(tx: Tx, crew: Crew, task: Task, why: Reason) -> None:
    """End the task. The chat is told, unless the task was only working for its parent."""
    notice, reason = None, crew.say(why)
    if task.parent is None or TurnPayload.of(task).speaks:
        who, line = crew.config.label_of(task.agent) or "crewgate", " ".join(reason.split())
        notice = notify(tx, task, crew.say(_FAILED, who=who, reason=line, request=task.request))
    tasks.end(tx, task, "failed", reason, notice)


def _retry(tx: Tx, task: Task, delay: float, reason: str) -> None:
    tasks.save(tx, task)
    tasks.lanes.retry(tx, task, delay, reason)
