"""A worker's pump in a cluster: rows come from a Redis stream, and the database fills its gaps.

The stream is in order of arrival, which is fair only while every row can start. Under a backlog its
entries merely wake the pump, which chooses from the database as on one node.
"""

import asyncio
import random
from collections.abc import Callable

from gateway.core.cancelling import cancel_all
from gateway.core.cluster.relay import Relay
from gateway.core.dispatcher import Dispatcher, Worker
from store.engine import Store
from store.lanes import Lanes, Only, Ready
from store.signals import Signal

_LONGEST_READ = 0.5
_LOOK_WITHOUT_REDIS = 0.1
_MAX_SKIPPED = 1000


class StreamDispatcher(Dispatcher):
    def __init__(
        self, store: Store, lanes: Lanes, work: Worker, capacity: Callable[[], int], relay: Relay
    ) -> None:
        super().__init__(store, lanes, work, capacity)
        self._relay = relay
        self._reads_stream = False
        self._worker_freed = asyncio.Event()

    async def run(self, only: Only | None = None) -> None:
        if only is not None:
            return await super().run(only)
        self._reads_stream = True
        jobs = [asyncio.create_task(job) for job in (super().run(), self._read_stream())]
        try:
            await asyncio.gather(*jobs)
        finally:
            await cancel_all(jobs)

    async def _read_stream(self) -> None:
        while True:
            self._worker_freed.clear()
            if (places := self._places()) <= 0:
                await self._worker_freed.wait()
                continue
            most = _MAX_SKIPPED if self._has_backlog else places + 1
            offers = await self._relay.take(self.lanes.topic, most, _LONGEST_READ)
            if offers is None:
                await asyncio.sleep(_LOOK_WITHOUT_REDIS)
                self._wake.set()
            elif offers and not self._start_offered(offers):
                self._has_backlog = True
                self._store.announce(self.lanes.topic)  # another node may have room for them

    def _start_offered(self, offers: list[Ready]) -> bool:
        """Whether all of them started."""
        if self._has_backlog or len(offers) > self._places():
            return False
        return self._start_fairly(offers) == len(offers)

    def _in_order(self, rows: list[Ready]) -> list[Ready]:
        """Every node sees the same rows, and in the same order all would claim the same one."""
        return random.sample(rows, len(rows))

    def _on_worker_freed(self) -> None:
        self._worker_freed.set()
        if self._has_backlog or not self._reads_stream:
            self._wake.set()

    def _on_signal(self, signal: Signal) -> None:
        if not (self._reads_stream and signal[1]):  # a row that is named goes by the stream
            super()._on_signal(signal)
