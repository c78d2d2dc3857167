"""Indexes messages in batches, so that none waits for it. A search reads the newest directly."""

import asyncio

from gateway.core.capability import Capability, Routers
from store.engine import Store
from store.signals import ROOM_CHANGED, Signal

BACKLOG = 100  # so many messages start a batch
_BATCH = 2000
_GATHER_SECONDS = 1.0  # under load, a larger batch rewrites each term's bitmap less often
# On PostgreSQL a message can commit after one with a higher id, but not this long after.
SETTLE_SECONDS = 10.0


class SearchIndexing(Capability):
    def __init__(self, store: Store) -> None:
        self._store, self._added, self._due = store, 0, asyncio.Event()
        store.own_listeners.append(self._count)

    def _count(self, signal: Signal) -> None:
        if signal[0] is ROOM_CHANGED:
            self._added += 1
            if self._added >= BACKLOG:
                self._due.set()

    async def run(self) -> None:
        from store import search_index as index

        store = self._store
        self._added = await store.read(lambda tx: index.last_message(tx) - index.indexed_until(tx))
        while True:
            if self._added < BACKLOG:
                await self._due.wait()
            self._added = 0
            self._due.clear()
            last = await store.read(index.last_message)
            await asyncio.sleep(SETTLE_SECONDS if store.shared else _GATHER_SECONDS)
            await self.index(last)

    async def index(self, last: int) -> None:
        """Bring the index up to this message."""
        from store import search_index as index

        while batch := await self._store.read(index.next_batch, last, _BATCH):
            for change in batch.changes:
                await self._store.retry_idempotent(index.apply, change)
            await self._store.retry_idempotent(index.finish, batch)

    def routes(self) -> Routers:
        from gateway.search import routes

        return [routes.router]

    def pages(self) -> Routers:
        from gateway.search import pages

        return [pages.router]
