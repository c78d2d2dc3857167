"""Agents that an operator has stopped. Their tasks wait, and lose nothing."""

from store import kv, tasks
from store.sql import Tx

_STOPPED = "stopped agents"


def is_stopped(tx: Tx, agent: str) -> bool:
    if kv.get(tx, _STOPPED, agent) is None:
        return False
    tx.lock(_STOPPED)  # or a task could begin to wait just as the others are resumed
    return kv.get(tx, _STOPPED, agent) is not None


def stopped_agents(tx: Tx) -> set[str]:
    return set(kv.in_scope(tx, _STOPPED))


def stop_agent(tx: Tx, agent: str) -> None:
    kv.put(tx, _STOPPED, agent, str(tx.now))


def start_agent(tx: Tx, agent: str) -> None:
    tx.lock(_STOPPED)
    kv.drop(tx, _STOPPED, agent)
    for task in tasks.waiting_for(tx, "agent"):
        if task.agent == agent:
            tasks.resume(tx, task)
