"""Ending tasks for certain."""

import asyncio
from collections.abc import Iterable

_AGAIN_SECONDS = 2.0


async def cancel_all(tasks: Iterable[asyncio.Task[object]]) -> None:
    """Returns once they have ended.

    One request is not enough: Python 3.11's `wait_for`, which redis-py writes through, drops a
    cancellation that comes just as its wait ends.
    """
    running = everything = set(tasks)
    while running:
        for each in running:
            each.cancel()
        _, running = await asyncio.wait(running, timeout=_AGAIN_SECONDS)
    await asyncio.gather(*everything, return_exceptions=True)
