"""Reads a WebSocket in batches, so that a burst of messages shares a few commits."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import aiohttp

_BATCH, _MAX_WAITING = 256, 2048


@asynccontextmanager
async def batches(
    socket: aiohttp.ClientWebSocketResponse,
) -> AsyncIterator[Callable[[], Awaitable[list[str]]]]:
    """Yields a function that returns the next batch of frames, or [] once the socket is closed."""
    waiting: asyncio.Queue[str | None] = asyncio.Queue(_MAX_WAITING)

    async def read() -> None:  # also while a batch is handled, or pings would go unanswered
        try:
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    await waiting.put(frame.data)
        except (aiohttp.ClientError, OSError):
            pass
        await waiting.put(None)

    async def take() -> list[str]:
        batch = [await waiting.get()]
        batch += (waiting.get_nowait() for _ in range(min(waiting.qsize(), _BATCH - 1)))
        if batch[-1] is None:
            waiting.put_nowait(None)
        return [frame for frame in batch if frame is not None]

    reader = asyncio.create_task(read())
    try:
        yield take
    finally:
        reader.cancel()
        await asyncio.gather(reader, return_exceptions=True)
