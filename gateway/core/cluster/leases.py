"""On a shared store: keep this node's leases, and take over from nodes that let theirs run out."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

import structlog

from gateway.core.cancelling import cancel_all
from gateway.core.dispatcher import Dispatcher
from store import crashes, leases
from store.engine import Store, StoreUnavailable

log = structlog.get_logger()

_BEATS_PER_LEASE = 10
_BEATS_BEFORE_REAPING = 3


async def keep_leases(store: Store, node: str, pumps: Sequence[Dispatcher]) -> None:
    steady, last = 0, 0.0
    while True:
        try:
            for pump in pumps:
                if workers := dict(pump.busy):
                    for row in await store.run_urgently(pump.lanes.renew, node, list(workers)):
                        if not workers[row].cancelling():  # else it is tidying up already
                            workers[row].cancel()
            # After an outage, or when the database's clock is set, every lease has run out.
            # Living nodes get time to renew theirs.
            now = await store.run_urgently(leases.now)
            in_touch = abs(now - last) < leases.LEASE_SECONDS / 2
            steady, last = steady + 1 if in_touch else 0, now
            if steady > _BEATS_BEFORE_REAPING and (count := await store.run_urgently(crashes.reap)):
                log.warning("took back a lost worker's claims", count=count)
        except StoreUnavailable as outage:
            if steady:
                log.warning("database is away", reason=str(outage))
            steady = 0
        await asyncio.sleep(leases.LEASE_SECONDS / _BEATS_PER_LEASE)


async def exclusively(
    store: Store, name: str, node: str, job: Callable[[], Coroutine[Any, Any, None]]
) -> None:
    """Until cancelled, run `job` whenever this node holds the lease `name`."""
    beat = leases.LEASE_SECONDS / _BEATS_PER_LEASE

    async def is_ours() -> bool:
        with suppress(StoreUnavailable, TimeoutError):
            async with asyncio.timeout(leases.LEASE_SECONDS / 2):
                return await store.run_urgently(leases.take, name, node)
        return False

    try:
        while True:
            if await is_ours():
                running = asyncio.create_task(job())
                try:
                    while await is_ours():
                        await asyncio.sleep(beat)
                finally:
                    await cancel_all([running])
            await asyncio.sleep(beat)
    finally:
        with suppress(StoreUnavailable):
            await store.run_urgently(leases.give_up, name, node)
