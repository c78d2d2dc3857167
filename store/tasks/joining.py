"""Messages that join another's turn. Each waits, and `end` ends it as that turn's task ends."""

from store.sql import Tx
from store.tasks.queries import get, joined_to
from store.tasks.records import Task
from store.tasks.transitions import resume, save, wait


def join(tx: Tx, task: Task, leader: Task) -> None:
    task.data["joined_to"] = leader.id
    leader.data["joined"] = [*leader.data.get("joined", ()), task.id]
    save(tx, task)
    save(tx, leader)
    wait(tx, task, "joined")


def release_joined(tx: Tx, leader: Task) -> None:
    """Give each of the messages a turn of its own after all."""
    stored = get(tx, leader.id) or leader  # the transition may be run again
    for task in joined_to(tx, stored):
        del task.data["joined_to"]
        task.data["joins"] = False
        save(tx, task)
        resume(tx, task)
    leader.data.update(joined=[], joins=False)
    save(tx, leader)
