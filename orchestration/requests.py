"""Stop, retry and continue a request, for the API and the chat commands alike."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from crewgate.errors import CrewgateError
from crewgate.phrases import Reason
from orchestration.crew import Crew
from store import allowances, tasks
from store.signals import STOP_REQUEST
from store.sql import Tx
from store.tasks import Payload, Task


def stop(tx: Tx, request: str, rooms: Collection[str] | None = None) -> int:
    """End its tasks, or those that are in `rooms`. Returns how many were open."""
    found = [task for task in _locked_tasks(tx, request) if rooms is None or task.room in rooms]
    tx.signal(STOP_REQUEST, request)  # for background processes, whose turns may be over
    return stop_tasks(tx, found)


def stop_tasks(tx: Tx, stopping: Sequence[Task]) -> int:
    """Returns how many were still open."""
    current = filter(None, (tasks.get(tx, each) for each in {task.id for task in stopping}))
    count = sum(task.state in tasks.OPEN for task in current)
    for task in stopping:
        tasks.stop(tx, task)
    return count


def retry(tx: Tx, crew: Crew, request: str) -> str:
    """Ask again what failed or was stopped. Returns the new request, the same one every time."""
    roots = [task for task in _locked_tasks(tx, request) if task.parent is None]
    unfinished = [t for t in roots if t.state in ("failed", "stopped") and t.agent]
    if not unfinished:
        raise CrewgateError(
            Reason(
                "Only a message or event that failed or was stopped can be retried.",
                "只有失败或已停止的消息或事件才能重试。",
            )
        )
    again = tasks.new_id()
    leaders = {each.id: each for each in (_asked_with(tx, task) for task in unfinished)}
    for task in (t for each in leaders.values() for t in (each, *tasks.joined_to(tx, each))):
        if task.attempt.retried_as:
            again = task.attempt.retried_as
            continue
        asked = Payload.of(task)
        asked = replace(asked, earlier_attempts=(*asked.earlier_attempts, task.id))
        tasks.start(
            tx,
            task.origin,
            turns=crew.config.limits.turns_per_request,
            request=again,
            kind=task.kind,
            payload=asked.added_to(task.payload),
            agent=(*task.attempt.tried, task.agent)[0],  # the first agent, not its stand-in
            input=task.input,
            conversation=task.conversation,
            message=task.message,
        )
        task.attempt.retried_as = again
        tasks.save(tx, task)
    return again


def _asked_with(tx: Tx, task: Task) -> Task:
    """Its leader, unless that is part of other work, such as a stage, which has its own retry."""
    leader = tasks.leader_of(tx, task)
    return leader if leader.parent is None else task


def continue_request(tx: Tx, crew: Crew, request: str) -> None:
    paused = [task for task in _locked_tasks(tx, request) if task.waits_for == "allowance"]
    if not paused:
        raise CrewgateError(
            Reason(f"Request {request} is not paused.", f"请求 {request} 没有暂停。")
        )
    continue_tasks(tx, crew, paused)


def continue_tasks(tx: Tx, crew: Crew, paused: list[Task]) -> int:
    """Give them a fresh allowance of turns and money. Returns the number of turns."""
    allowances.refill(tx, paused, turns := crew.config.limits.turns_per_request)
    return turns


def _locked_tasks(tx: Tx, request: str) -> list[Task]:
    """Read again under their room's lock, so that none is added or changed meanwhile."""
    for task in tasks.of_request(tx, request)[:1]:
        tx.lock(task.room)
    return tasks.of_request(tx, request)
