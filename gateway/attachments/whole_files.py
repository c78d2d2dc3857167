"""Pictures, documents and voice are read whole. Large ones take turns, so that memory is bounded."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import IO, Literal, TypeVar

T = TypeVar("T")

_SMALL = 1 << 20  # these never wait
_LARGE = 8 << 20

# The allocator keeps what each thread has freed for that thread, so only one reads.
_reader = ThreadPoolExecutor(1, "attachment")


class WholeFiles:
    """Each kind has its own queues, so that a slow document holds up no photo."""

    def __init__(self) -> None:
        self._middling = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(4))
        self._large = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(1))

    async def use(
        self,
        kind: Literal["picture", "document", "voice"],
        file: IO[bytes],
        work: Callable[[bytes], Awaitable[T]],
    ) -> T:
        size = file.seek(0, os.SEEK_END)
        queues = self._large if size > _LARGE else self._middling
        async with queues[kind] if size > _SMALL else nullcontext():
            file.seek(0)
            return await work(await asyncio.wrap_future(_reader.submit(file.read)))
