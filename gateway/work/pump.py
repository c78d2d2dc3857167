"""Hands the ready rows of a queue to workers. It wakes by signal or when a retry is due."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import structlog

from gateway.work.cancelling import cancel_all
from store.engine import Store
from store.lanes import Lanes, Only, Superseded
from store.sql import Signal

log = structlog.get_logger()

# Claims a row, by id and room, and does it.
Worker = Callable[[int, str], Coroutine[Any, Any, None]]

# Work starts in slices, thin ones during a burst, so that acknowledgements do not queue behind it.
_SLICE, _THIN_SLICE = 16, 2
LOOK_SECONDS = 1.0  # how often a shared store is searched for work that no signal announced


class Pump:
    def __init__(
        self, store: Store, lanes: Lanes, work: Worker, capacity: Callable[[], int]
    ) -> None:
        self.busy: dict[int, asyncio.Task[None]] = {}
        self.lanes = lanes
        self._store, self._work, self._capacity = store, work, capacity
        self.is_crowded: Callable[[], bool] = lambda: False
        self._wake, self._has_worked = asyncio.Event(), False
        store.listeners.append(self._on_signal)

    async def run(self, only: Only | None = None) -> None:
        """Until cancelled; with `only`, one room's or one request's rows."""
        while True:
            self._wake.clear()
            pause = await self._start_ready(only)
            if self._store.shared:
                pause = min(pause or LOOK_SECONDS, LOOK_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._wake.wait()

    async def drain(self, seconds: float, owner: str) -> None:
        """After `run` is cancelled: let the workers finish, and hand back what they do not."""
        if self.busy:
            await asyncio.wait(self.busy.values(), timeout=seconds)
        await cancel_all(self.busy.values())
        if self._has_worked:
            await self._store.run(self.lanes.release, owner)

    def cancel(self, row: int) -> None:
        if worker := self.busy.get(row):
            worker.cancel()

    async def _start_ready(self, only: Only | None) -> float | None:
        """Returns how long until the next row is due, if one is waiting for its time."""
        if (places := self._places()) <= 0:
            return None
        # A busy row is still ready until its worker has claimed it.
        rows = await self._store.insist(self.lanes.ready, len(self.busy) + places + 1, only)
        for row in rows:
            if (pause := row.due - time.time()) > 0:
                return float(pause)
            if not places:
                self._wake.set()
                break
            if row.id not in self.busy:
                self._start(row.id, row.room)
                places -= 1
        return None

    def _places(self) -> int:
        """How many rows may start now."""
        return min(self._capacity() - len(self.busy), _THIN_SLICE if self.is_crowded() else _SLICE)

    def _start(self, row: int, room: str) -> None:
        def done(worker: asyncio.Task[None]) -> None:
            del self.busy[row]
            error = None if worker.cancelled() else worker.exception()
            if error and not isinstance(error, Superseded):
                log.error("worker failed", queue=self.lanes.topic, row=row, exc_info=error)
                # Its row may still be ready, and would fail again at once.
                worker.get_loop().call_later(LOOK_SECONDS, self._wake.set)
            else:
                self._wake.set()

        self._has_worked = True
        self.busy[row] = asyncio.create_task(self._work(row, room))
        self.busy[row].add_done_callback(done)

    def _on_signal(self, signal: Signal) -> None:
        if signal[0] == self.lanes.topic:
            self._wake.set()
