"""The server's CPU per message as the team, the chat, the backlog and the database grow."""

import asyncio
import time
from contextlib import asynccontextmanager

from benchmarks.harness import copy_rows, cpu_seconds, execute, megabytes, report, run, scratch_site
from tests.simulators.telegram import FakeTelegram
from tests.support.wire import until

CHATS, TURNS = 50, 8


@asynccontextmanager
async def running(agents=5, bindings=(), **config):
    async with scratch_site() as site, FakeTelegram() as telegram:
        team = [
            {"id": f"a{n}", "model": "fake/m", "talks_to": f"a{(n + 1) % agents}"}
            for n in range(agents)
        ]
        channels = {"telegram": {"main": telegram.account(allow_from="*")}}
        site.configure(team, channels=channels, bindings=list(bindings), **config)
        site.model.answer = lambda _: site.model.asked.clear() or "pong"
        started = time.perf_counter()
        await site.spawn()
        site.start_seconds = time.perf_counter() - started
        yield site, telegram


async def cost(site, telegram, chats=CHATS, turns=TURNS, first=1000):
    """Milliseconds of CPU per message, with each chat waiting for its answer."""

    async def round_():
        expected = len(telegram.posted) + chats
        await asyncio.gather(
            *(telegram.say("ping, and a few more words", user=str(first + n)) for n in range(chats))
        )
        await until(lambda: len(telegram.posted) >= expected)

    await round_()
    before = cpu_seconds(site)
    for _ in range(turns):
        await round_()
    return 1000 * (cpu_seconds(site) - before) / (chats * turns)


async def teams(small):
    peers = [{"agent": "a1", "match": {"peer": 10**6 + n}} for n in range(10_000)]
    words = [{"agent": "a1", "match": {"contains": f"word{n}"}} for n in range(10_000)]
    for what, team in {
        "10,000 peer bindings": {"bindings": peers},
        "10,000 keyword bindings": {"bindings": words},
        "500 agents": {"agents": 500},
    }.items():
        async with running(**team) as (site, telegram):
            report(what, await cost(site, telegram), "ms", at_most=2 * small)
            report(f"{what}: start", site.start_seconds, "s")


async def long_chat():
    async with running() as (site, telegram):
        short = await cost(site, telegram, turns=4)
        report("A chat of 10 messages", short, "ms")
        await cost(site, telegram, chats=10, turns=100)
        await site.stop()
        for table, key in (("messages", "room"), ("journal", "history")):
            firsts = f"id IN (SELECT min(id) FROM {table} GROUP BY {key} HAVING count(*) > 100)"
            copy_rows(site, table, 100_000, firsts, id="-(t.id * 100000 + n)")  # in its past
        await site.spawn()
        long = await cost(site, telegram, 10, 100)
        report("A chat of 100,000 messages", long, "ms", at_most=2 * short)


async def stored(small):
    async with running() as (site, telegram):
        await cost(site, telegram, turns=1)
        await site.stop()
        request = "printf('%012x', n * 2654435761 % 281474976710597)"
        room = "'telegram:main:old' || (n % 5000)"
        old = {"room": room, "request": request}
        copy_rows(site, "messages", 1_000_000, **old)
        copy_rows(site, "receipts", 500_000, platform_id="'old' || n", message="n + 1000", **old)
        copy_rows(site, "tasks", 500_000, lane=room, **old)
        copy_rows(site, "calls", 500_000, request=request)
        copy_rows(site, "journal", 1_000_000, history=room, task="n + 1000")
        await site.spawn()
        report(
            "A database of 1,000,000 messages", await cost(site, telegram), "ms", at_most=2 * small
        )


async def backlog(small):
    async with running() as (site, telegram):
        await cost(site, telegram, turns=1)
        await site.stop()
        own = "'telegram:main:waiting' || n"
        fresh = {"state": "'ready'", "turn": "0", "mid_turn": "0", "message": "NULL"}
        apart = {"room": own, "lane": own, "conversation": own, "request": "'r' || n"}
        copy_rows(site, "tasks", 100_000, allowance="'backlog'", **fresh, **apart)
        execute(site, "INSERT INTO allowances VALUES ('backlog', 100000, 0)")
        await site.spawn()

        def done():
            return site.rows("SELECT 100000 - turns FROM allowances WHERE id = 'backlog'")[0][0]

        await until(lambda: done() > 500)
        before, started = cpu_seconds(site), done()
        await until(lambda: done() > 3000)
        spent = 1000 * (cpu_seconds(site) - before) / (done() - started)
        report("A backlog of 100,000 tasks", spent, "ms", at_most=2 * small)
        report("A backlog of 100,000 tasks: memory", megabytes(site), "MB")


async def main():
    few = [{"agent": "a1", "match": {"peer": n}} for n in range(10)]
    async with running(bindings=few) as (site, telegram):
        report(
            "5 agents, 10 bindings, an empty database", small := await cost(site, telegram), "ms"
        )
    await teams(small)
    await long_chat()
    await stored(small)
    await backlog(small)


if __name__ == "__main__":
    run(main)
