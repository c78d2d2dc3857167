"""Agents that an operator has stopped. Their tasks wait, and lose nothing."""

from store import kv, tasks
from store.sql import Tx

STOPPED = kv.Marks("stopped agents")


def is_stopped(tx: Tx, agent: str) -> bool:
    if STOPPED.get(tx, agent) is None:
        return False
    tx.lock(STOPPED.scope)  # or a task could begin to wait just as the others are resumed
    return STOPPED.get(tx, agent) is not None


def stopped_agents(tx: Tx) -> set[str]:
    return set(STOPPED.all(tx))


def stop_agent(tx: Tx, agent: str) -> None:
    STOPPED.once(tx, agent)


def start_agent(tx: Tx, agent: str) -> None:
    tx.lock(STOPPED.scope)
    STOPPED.drop(tx, agent)
    for task in tasks.waiting_for(tx, "agent"):
        if task.agent == agent:
            tasks.resume(tx, task)
