"""Searching few and many notes, and the Python client."""

import asyncio
import random
import time
from functools import partial

from agents.memory import notes
from agents.memory.digest import digest
from agents.memory.search import search
from benchmarks.harness import median_ms, report, run, scratch_site
from crewgate import AgentPool, SharedMemory

WORDS = ["客户", "发布", "预算", "会议", "deploy", "invoice", "review", "server", "budget", "login"]
QUERIES = {
    "a rare word": "ticket7",
    "common words": "review the login server",
    "a Chinese question": "客户的预算是多少",
}


def fill(tx, space, numbers):
    choose = random.Random(numbers[0])
    for number in numbers:
        notes.save(tx, space, f"ticket{number} {' '.join(choose.sample(WORDS, 4))}")


async def main():
    async with scratch_site() as site:
        await site.configure().start()
        store = site.gateway.store
        for count in (10, 100_000):
            space = str(count)
            for start in range(0, count, 5000):
                await store.run(fill, space, range(start, min(start + 5000, count)))
            for what, query in QUERIES.items():
                taken = await median_ms(partial(store.read, search, (space,), {}, query))
                report(f"search {count:,} notes for {what}", taken, "ms", at_most=50)
            scope = notes.NoteScope((space,), (), "", False)
            agent = site.gateway.team.config.default_agent
            taken = await median_ms(partial(store.read, digest, site.path, agent, scope, []))
            report(f"digest of {count:,} notes", taken, "ms", at_most=5)

        pool, memory = AgentPool(dir=site.path), SharedMemory("bench", dir=site.path)
        report("client: one run", await median_ms(partial(pool.run, "main", "hi")), "ms")
        started = time.perf_counter()
        await asyncio.gather(*(pool.run("main", "hi") for _ in range(200)))
        report("client: 200 runs at once", 200 / (time.perf_counter() - started), "runs/s")
        for size in (10, 900_000):
            taken = await median_ms(partial(memory.set, "key", "x" * size))
            report(f"client: set a value of {size:,} characters", taken, "ms")


if __name__ == "__main__":
    run(main)
