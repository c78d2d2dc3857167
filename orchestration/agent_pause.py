"""Agents that an operator has stopped. Their tasks wait, and lose nothing."""

from store import kv, tasks
from store.sql import Tx

_STOPPED = kv.Marks("stopped agents")


def is_stopped(tx: Tx, agent: str) -> bool:
    if _STOPPED.get(tx, agent) is None:
        return False
    tx.lock(_STOPPED.scope)  # or a task could begin to wait just as the others are resumed
    return _STOPPED.get(tx, agent) is not None


def stopped_agents(tx: Tx) -> set[str]:
    return set(_STOPPED.all(tx))


def stop_agent(tx: Tx, agent: str) -> None:
    _STOPPED.once(tx, agent)


def start_agent(tx: Tx, agent: str) -> None:
    tx.lock(_STOPPED.scope)
    _STOPPED.drop(tx, agent)
    for task in tasks.waiting_for(tx, "agent"):
        if task.agent == agent:
            tasks.resume(tx, task)
