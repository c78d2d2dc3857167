"""Notices when the wall clock is set, and keeps the steady clock's reading in the store."""

import asyncio
from contextlib import suppress

import structlog

from gateway.core.capability import Capability
from store import clock
from store.engine import Store, StoreUnavailable
from store.signals import CLOCK_SET
from store.steady_clock import TOLERANCE

log = structlog.get_logger()

LOOK_SECONDS = 1.0
_RECORD_SECONDS = 10.0  # work may be this late if the clock is set back after a kill


class Clock(Capability):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._has_run = False

    async def run(self) -> None:
        self._has_run = True
        store, record_at = self._store, 0.0
        while True:
            if (jump := store.clock.unnoted_jump()) or store.clock.now() >= record_at:
                await self._record(jump)
                record_at = store.clock.now() + _RECORD_SECONDS
            await asyncio.sleep(LOOK_SECONDS)

    async def close(self) -> None:
        if self._has_run:
            with suppress(StoreUnavailable):
                await self._record(self._store.clock.unnoted_jump())

    async def _record(self, jump: float) -> None:
        store = self._store
        if (behind := await store.run(clock.record, jump)) > TOLERANCE:
            store.clock.set(store.clock.now() + behind)
        if jump:
            store.clock.mark_noted(jump)
            log.warning("the clock was set", seconds=round(jump))
            store.announce(CLOCK_SET)
