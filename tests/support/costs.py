"""Many requests at once, and what they cost."""

import asyncio

from store import tasks
from tests.support.wire import until


async def crowd(site, size=100):
    asking = (site.api.post("/chat", text="hello", chat=f"chat {n}") for n in range(size))
    await asyncio.gather(*asking)


async def all_ended(site):
    async def idle():
        return not await site.gateway.store.read(tasks.load_by_agent)

    await until(idle)
    return await site.api.get("/costs")
