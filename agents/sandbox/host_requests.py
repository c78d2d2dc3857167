"""Hosts that commands were refused, and what admins said. gateway/tools/hosts.py asks them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from agents.tools.tool import Defer, ToolContext
from store import kv, tasks
from store.sql import Tx
from store.tasks import Payload, Task

HOST_REQUEST = "host request"  # the kind of task
TRIAL = "trial"  # the kind under which `check --online` runs commands, with no admin to ask

_MAX_OPEN = 5  # for one agent in one chat
_ANSWER_SECONDS = 24 * 3600


@dataclass(frozen=True, kw_only=True)
class HostPayload(Payload):
    host: str  # as an entry of `sandbox.network`
    refused_task: int


@dataclass
class _Answer:
    allowed: bool
    until: float
    request: str = ""  # the one request that it allows: the first to use it


_ANSWERS = kv.Namespace("host answers", _Answer, expires=True)  # within a room and an agent


def _answer(tx: Tx, task: Task, host: str) -> _Answer | None:
    found = _ANSWERS.within(task.room, task.agent).get(tx, host)
    return found if found and found.until > tx.steady else None


def record(tx: Tx, task: Task, host: str, *, allowed: bool) -> None:
    answer = _Answer(allowed, tx.steady + _ANSWER_SECONDS)
    _ANSWERS.within(task.room, task.agent).put(tx, host, answer)


def use_permission(tx: Tx, task: Task, host: str) -> bool:
    tx.lock(task.room)
    if not ((answer := _answer(tx, task, host)) and answer.allowed):
        return False
    if not answer.request:
        answer.request = task.request
        _ANSWERS.within(task.room, task.agent).put(tx, host, answer)
    return answer.request == task.request


def state_of(tx: Tx, task: Task, host: str) -> Literal["asked", "rejected", "not asked"]:
    if (answer := _answer(tx, task, host)) and not answer.allowed:
        return "rejected"
    return "asked" if host in _open_hosts(tx, task) else "not asked"


def _open_hosts(tx: Tx, task: Task) -> list[str]:
    here = tasks.open_in(tx, task.room)
    ours = (each for each in here if each.kind == HOST_REQUEST and each.agent == task.agent)
    return [HostPayload.of(each).host for each in ours]


def ask(tx: Tx, task: Task, host: str) -> None:
    """In a request of its own, so that the task need not wait for the answer."""
    tx.lock(task.room)
    is_new = task.kind != TRIAL and state_of(tx, task, host) == "not asked"
    if is_new and len(_open_hosts(tx, task)) < _MAX_OPEN:
        payload = HostPayload(host=host, refused_task=task.id)
        tasks.start(
            tx,
            task.origin,
            turns=0,
            kind=HOST_REQUEST,
            agent=task.agent,
            input=host,
            payload=payload,
        )


def collecting(context: ToolContext) -> ToolContext:
    """Work for a workflow or a teammate waits for the admin: once ended, it could not be taken up."""
    return replace(context, refused_hosts=[]) if context.task.parent else context


async def ask_collected(context: ToolContext, failure: str = "") -> Defer | None:
    """After a `failure`, the call should return the `Defer`, and so wait for the answer."""
    task, store = context.task, context.store
    for host in context.refused_hosts or ():
        if failure and await store.run(state_of, task, host) != "rejected":
            return Defer(partial(_ask_and_wait, task=task, host=host, output=failure))
        await store.run(ask, task, host)
    return None


def wait_for_admin(tx: Tx, claim: Task, hosts: list[str]) -> bool:
    """For a failed task that can simply run again. False if there is nothing new to ask."""
    task = tasks.held(tx, claim)
    asked = {HostPayload.of(each).host for each in tasks.children(tx, task)}
    new = [
        h for h in dict.fromkeys(hosts) if h not in asked and state_of(tx, task, h) != "rejected"
    ]
    for host in new[:_MAX_OPEN]:
        _ask_and_wait(tx, task, host, "")
    if new:
        tasks.wait(tx, task, "children")
    return bool(new)


def _ask_and_wait(tx: Tx, task: Task, host: str, output: str) -> Task:
    """A child whose result is the command's `output`, and then the admin's answer."""
    payload = HostPayload(host=host, refused_task=task.id)
    return tasks.spawn(tx, task, kind=HOST_REQUEST, agent=task.agent, input=output, payload=payload)
