"""Claims a task and runs it as its kind says. Whatever goes wrong, the task moves on."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import structlog

from crewgate.errors import CrewgateError, RetryLater, TaskFailed, internal_error
from crewgate.phrases import Phrase, Reason
from gateway.core.capability import Capability
from gateway.team.loading import CurrentTeam
from orchestration.crew import Crew, Kind, Work
from orchestration.failures import fail, handle_failure
from store import crashes, tasks
from store.engine import Store, StoreUnavailable
from store.lanes import Superseded
from store.sql import Tx
from store.tasks import Task

log = structlog.get_logger()

_SET_ASIDE = Phrase(
    "it crashed its worker {times} times, and was set aside",
    "该任务已 {times} 次导致进程崩溃，已被搁置",
)


def _as_failure(error: Exception) -> RetryLater | TaskFailed:
    if isinstance(error, RetryLater | TaskFailed):
        return error
    if isinstance(error, StoreUnavailable):
        return RetryLater(Reason("the database was away", "数据库暂时不可用"))
    if isinstance(error, CrewgateError):
        return TaskFailed(error.reason)
    log.error("task crashed", exc_info=error)
    return TaskFailed(internal_error(error), retry=True)


class Workers:
    def __init__(
        self, store: Store, current: CurrentTeam, capabilities: Sequence[Capability], node: str
    ) -> None:
        self._store, self._current = store, current
        self._capabilities, self._node = capabilities, node

    @cached_property
    def kinds(self) -> Mapping[str, Kind]:
        return {name: kind for each in self._capabilities for name, kind in each.kinds().items()}

    async def work(self, row: int, room: str) -> None:
        store, crew = self._store, self._current.team.crew
        try:
            claimed = await store.retry_idempotent(self._begin, crew, row, room)
        except Exception as error:
            return await store.retry_idempotent(
                self._refuse, crew, row, room, _as_failure(error).reason
            )
        if claimed is None:
            return None
        task, work = claimed
        structlog.contextvars.bind_contextvars(request=task.request, agent=task.agent)
        try:
            await work(store)
        except Superseded:
            raise
        except Exception as error:
            failure = _as_failure(error)
            log.warning("task did not finish", reason=str(failure))
            await store.retry_idempotent(handle_failure, crew, task, failure)
        else:
            log.info("task ran", task=task.id, kind=task.kind)
        return None

    def _begin(self, tx: Tx, crew: Crew, row: int, room: str) -> tuple[Task, Work] | None:
        if (task := tasks.claim(tx, row, room, self._node)) is None:
            return None
        if task.crashes and crashes.has_crashed_too_often(tx, task):
            log.error("task set aside", request=task.request, task=task.id)
            fail(tx, crew, task, _SET_ASIDE.reason(times=crashes.STRIKES))
            return None
        work = self.kinds[task.kind](tx, crew, task)
        return (task, work) if work else None

    def _refuse(self, tx: Tx, crew: Crew, row: int, room: str, reason: Reason) -> None:
        """A task that cannot even begin must not block its lane."""
        if task := tasks.claim(tx, row, room, self._node):
            fail(tx, crew, task, reason)
