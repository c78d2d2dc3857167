"""The task that waits for the rest of an utterance, in a lane of its own so that nobody else waits."""

from dataclasses import dataclass

from orchestration.crew import Crew
from store import tasks
from store.sql import Tx
from store.tasks import Payload, Task

GATHER = "gather"


@dataclass(frozen=True, kw_only=True)
class GatherPayload(Payload):
    """Stored together with the payload of the kind that the task will become."""

    until: float  # on the steady clock
    next_kind: str
    next_lane: str  # empty for its agent's


def begin_gathering(tx: Tx, crew: Crew, task: Task) -> None:
    if (wait := GatherPayload.of(task).until - tx.steady) > 0:
        return tasks.lanes.retry(tx, task, wait, "")
    return release(tx, task)


def release(tx: Tx, task: Task) -> None:
    payload = GatherPayload.of(task)
    tasks.reassign(tx, task, task.agent, payload.next_kind, payload.next_lane)


def waiting(tx: Tx, request: str) -> list[Task]:
    started = tasks.of_request(tx, request)
    return [task for task in started if task.kind == GATHER and task.state in tasks.OPEN]
