"""How long corrections take to reach the model, from the end of the step that they waited for."""

import asyncio
import statistics
import time

from benchmarks.harness import report, run, scratch_site
from tests.simulators.model import call

ROUNDS = 10


async def main():
    async with scratch_site() as site:
        calls = asyncio.Queue()

        async def hold(_):
            calls.put_nowait(answer := asyncio.get_running_loop().create_future())
            return await answer

        async def next_step(chat, corrections):
            await site.api.post("/chat", text="build it", chat=chat)
            answer = await calls.get()
            for number in range(corrections):
                await site.api.post("/chat", text=f"change {number}", chat=chat)
            started = time.perf_counter()
            answer.set_result(call("kv_set", key="a", value="b"))
            answer = await calls.get()
            seconds = time.perf_counter() - started
            assert not corrections or f"change {corrections - 1}" in site.model.asked[-1].last
            answer.set_result("done")
            await site.settled()
            return seconds * 1000

        site.model.answer = hold
        await site.configure().spawn()
        for count in (0, 1, 40):
            times = [await next_step(f"{count}-{n}", count) for n in range(ROUNDS)]
            report(f"a step with {count} corrections", statistics.median(times), "ms", at_most=200)


if __name__ == "__main__":
    run(main)
