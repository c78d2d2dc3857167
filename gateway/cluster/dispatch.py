"""A worker's pump in a cluster: rows come from a Redis stream, and the database fills its gaps."""

import asyncio
import time
from collections.abc import Callable

from gateway.cluster.relay import Offer, Relay
from gateway.work.pump import LOOK_SECONDS, Pump, Worker
from store.engine import Store
from store.lanes import Lanes, Only
from store.sql import Signal

_LONGEST_READ = 0.5
_IN_TRANSIT = 0.25  # a row younger than this may be on its way to another worker
_LOOK_WITHOUT_REDIS = 0.1


class StreamPump(Pump):
    def __init__(
        self, store: Store, lanes: Lanes, work: Worker, capacity: Callable[[], int], relay: Relay
    ) -> None:
        super().__init__(store, lanes, work, capacity)
        self._relay = relay
        self._next_look = 0.0
        self._read_to = 0.0  # the stream has given out everything that it held before this time

    async def run(self, only: Only | None = None) -> None:
        if only is not None:
            return await super().run(only)
        while True:
            self._wake.clear()
            if (free := self._places()) <= 0:
                await self._wake.wait()
            elif (pause := self._next_look - time.time()) <= 0:
                await self._start_overlooked()
            else:
                await self._start_offered(free, min(pause, _LONGEST_READ))

    async def _start_offered(self, free: int, seconds: float) -> None:
        offers = await self._relay.take(self.lanes.topic, free, seconds)
        if offers is None:
            await asyncio.sleep(_LOOK_WITHOUT_REDIS)
            self._read_to, self._next_look = time.time(), 0
            return
        self._read_to = (offers[-1].at if len(offers) == free else time.time()) - _IN_TRANSIT
        for offer in offers:
            await self._accept(offer)

    async def _accept(self, offer: Offer) -> None:
        if ending := self.busy.get(offer.row):  # our own worker has just made it ready again
            await asyncio.wait([ending], timeout=_IN_TRANSIT)
        if offer.row not in self.busy:
            self._start(offer.row, offer.room)

    async def _start_overlooked(self) -> None:
        """Retries, claims taken back, and whatever Redis forgot or gave to a worker that died."""
        places, self._next_look = self._places(), time.time() + LOOK_SECONDS
        for row in await self._store.insist(self.lanes.ready, len(self.busy) + places + 1):
            if row.due > self._read_to:
                if row.due > time.time() - _IN_TRANSIT:
                    self._next_look = min(self._next_look, row.due + 1.5 * _IN_TRANSIT)
                return
            if not places:
                self._next_look = 0  # they are older than the stream's rows, so they go first
                return
            if row.id not in self.busy:
                self._start(row.id, row.room)
                places -= 1

    def _on_signal(self, signal: Signal) -> None:
        super()._on_signal(signal)
        if signal == (self.lanes.topic, ""):
            self._next_look = 0
