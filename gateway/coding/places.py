"""Limits how many programs run on this node, and shares the places fairly among sources.

A turn that finds no place gives its worker back and stays at the head of its lane. The queue here
only decides whom to wake: after a restart each turn comes back by itself.
"""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from agents.coding.idle import IdlePrograms
from crewgate.errors import TaskFailed
from crewgate.phrases import Phrase
from gateway.core.cancelling import cancel_all
from gateway.core.cluster.leases import exclusively
from gateway.core.fair_share import FairShare
from orchestration.crew import Crew, MakeTurn
from orchestration.wait_notices import tell_of_wait
from store import coding_sessions, leases, tasks
from store.coding_sessions import PLACE
from store.engine import Store, StoreUnavailable
from store.lanes import Ready
from store.signals import STOP_TASK, Signal
from store.sql import Tx
from store.stops import STOPS, is_stopped_by
from store.tasks import Payload, Task
from store.tasks.records import source_of

RECHECK_SECONDS = 15.0
_OFFER_SECONDS = 5.0  # a woken turn that has not come by then has ended, or runs on another node
_STAND_BACK_SECONDS = 1.0
_QUEUED = Phrase(
    "{who} is waiting for a place: other coding agents are at work (limits.coding_agents; "
    "request {request}).",
    "{who} 正在排队：其他编程成员还在工作（limits.coding_agents；请求 {request}）。",
)
_AGAIN = Phrase(
    "{who} is starting again: {reason} (request {request})",
    "{who} 正在重新启动：{reason}（请求 {request}）",
)
_STAND_IN = Phrase(
    "{who} could not go on: {reason} (request {request})",
    "{who} 无法继续：{reason}（请求 {request}）",
)


class Places:
    def __init__(self, store: Store, node: str) -> None:
        self._store, self._node, self._limit = store, node, 1
        self._idle, self._shares = IdlePrograms(), FairShare(lambda: self._limit)
        self._running: list[Task] = []
        self._queue: dict[int, Ready] = {}
        self._offers: dict[int, asyncio.TimerHandle] = {}
        self._jobs: set[asyncio.Task[None]] = set()
        self._has_lease = False
        store.listen(self._on_signal, *STOPS)

    def adopt(self, limit: int) -> None:
        """Idle programs end, since their sandboxes were made from the old settings."""
        self._limit = limit
        self._idle.end(lambda _: True)
        self._offer_places()

    async def close(self) -> None:
        self._queue.clear()
        self._idle.end(lambda _: True)
        await self._idle.ended()
        await cancel_all(list(self._jobs))

    @asynccontextmanager
    async def turn(self, crew: Crew, task: Task) -> AsyncIterator[MakeTurn | None]:
        """Holds a place. None if the task has been put back, to run later or elsewhere."""
        from agents.coding.program import ProgramFailed
        from agents.coding.turn import CodingTurn

        if await self._leave_to_its_node(task) or not await self._admit(crew, task):
            yield None
            return
        try:
            if task.waits_for == PLACE:
                await self._store.run_retrying(coding_sessions.stop_waiting, task)
            self._idle.make_room(
                self._limit - len(self._running), {each.history for each in self._running}
            )
            yield partial(CodingTurn, idle=self._idle, node=self._node)
        except ProgramFailed as error:
            await self._store.run_retrying(_tell_of_failure, crew, task, error)
            raise
        finally:
            self._running.remove(task)
            self._shares.give_back(source_of(task.origin))
            self._offer_places()

    async def _leave_to_its_node(self, task: Task) -> bool:
        store = self._store
        if not store.shared:
            return False
        if not self._has_lease:
            lease = coding_sessions.lease_of(self._node)
            await store.run_retrying(leases.take, lease, self._node)
            if not self._has_lease:
                self._has_lease = True
                self._spawn(exclusively(store, lease, self._node, _stay))
        if not await store.run_retrying(coding_sessions.is_on_another_node, task, self._node):
            return False
        self._forget(task.id)
        await store.run_retrying(tasks.put_back, task, 0, task.waits_for)
        # For as long as this worker lasts, our dispatcher leaves the row to the other nodes.
        await asyncio.sleep(_STAND_BACK_SECONDS)
        return True

    async def _admit(self, crew: Crew, task: Task) -> bool:
        self._queue[task.id] = Ready(task.id, task.room, source_of(task.origin), 0)
        if offer := self._offers.pop(task.id, None):
            offer.cancel()
        if any(row.id == task.id for row in self._next_in_line()):
            self._running.append(task)
            self._shares.take(self._queue.pop(task.id).source)
            return True
        try:
            await self._store.run_retrying(_wait_for_place, crew, task)
        except BaseException:
            self._forget(task.id)
            raise
        if offer := self._offers.pop(task.id, None):  # made before it could be woken
            offer.cancel()
        self._offer_places()
        return False

    def _next_in_line(self) -> list[Ready]:
        shares, chosen = self._shares.snapshot(), []
        for row in shares.in_turn(sorted(self._queue.values())):
            shares.take(row.source)
            chosen.append(row)
        return chosen

    def _offer_places(self) -> None:
        for row in self._next_in_line():
            if row.id not in self._offers:
                loop = asyncio.get_running_loop()
                self._offers[row.id] = loop.call_later(_OFFER_SECONDS, self._forget, row.id)
                self._spawn(self._wake(row))

    async def _wake(self, row: Ready) -> None:
        with suppress(StoreUnavailable):
            await self._store.run(coding_sessions.wake, row.id, row.room)

    def _forget(self, task: int) -> None:
        if offer := self._offers.pop(task, None):
            offer.cancel()
        if self._queue.pop(task, None):
            self._offer_places()

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        self._jobs.add(job := asyncio.create_task(work))
        job.add_done_callback(self._jobs.discard)

    def _on_signal(self, signal: Signal) -> None:
        """An idle program may have left commands running, which a stop must end too."""
        self._idle.end(lambda context: is_stopped_by(signal, context.task))
        if task := STOP_TASK.key_in(signal):
            self._forget(task)


async def _stay() -> None:
    """The lease has no job: it only shows the other nodes that this one lives."""
    await asyncio.Event().wait()


def _wait_for_place(tx: Tx, crew: Crew, task: Task) -> None:
    tasks.put_back(tx, task, RECHECK_SECONDS, PLACE)
    if task.waits_for != PLACE and task.origin.sender:
        who = crew.config.label_of(task.agent)
        tell_of_wait(tx, task, crew.say(_QUEUED, who=who, request=task.request))


def _tell_of_failure(tx: Tx, crew: Crew, task: Task, error: TaskFailed) -> None:
    """A failure that ends the task is reported like any other. These would pass unseen."""
    tasks.lanes.hold(tx, task)
    agent, attempt = crew.config.by_id[task.agent], task.attempt
    retries = Payload.of(task).retries_or(crew.config.limits.retries)
    if error.retry and attempt.failures < retries:
        phrase = None if attempt.failures else _AGAIN
    else:
        has_stand_in = agent.fallback_agent not in (None, agent.id, *attempt.tried)
        phrase = _STAND_IN if has_stand_in else None
    if phrase:
        text = crew.say(phrase, who=agent.label, reason=error.reason, request=task.request)
        tell_of_wait(tx, task, text)
