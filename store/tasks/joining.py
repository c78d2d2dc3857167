"""Messages that join another's turn. Each waits, and `end` ends it as that turn's task ends."""

from collections.abc import Collection
from dataclasses import replace

from store.sql import Tx
from store.tasks.payloads import TurnPayload
from store.tasks.queries import get, joined_to
from store.tasks.records import Task
from store.tasks.transitions import resume, save, wait


def join(tx: Tx, task: Task, leader: Task) -> None:
    task.attempt.joined_to = leader.id
    leader.attempt.joined += (task.id,)
    save(tx, task)
    save(tx, leader)
    wait(tx, task, "joined")


def release_joined(tx: Tx, leader: Task, but: Collection[int]) -> None:
    """Give the messages turns of their own after all."""
    stored = get(tx, leader.id) or leader  # the transition may be run again
    for task in joined_to(tx, stored):
        if task.id in but:
            continue
        task.attempt.joined_to = None
        replace(TurnPayload.of(task), joins=False, steers=False).put_in(task)
        save(tx, task)
        resume(tx, task)
    leader.attempt.joined = tuple(but)
    replace(TurnPayload.of(leader), joins=False).put_in(leader)
    save(tx, leader)
