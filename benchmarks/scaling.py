"""What a message costs on each store, how workers add up, and how soon a killed one's work resumes.

Usage: python -m benchmarks.scaling [cost] [ledger] [workers] [resume] [backlog]
"""

import asyncio
import sys
import time
from contextlib import asynccontextmanager
from statistics import fmean

import psutil
import psycopg

from benchmarks.harness import report, run, scratch_site
from tests.simulators.telegram import FakeTelegram
from tests.support.nodes import Cluster, Held
from tests.support.postgres import Postgres
from tests.support.redis import Redis
from tests.support.wire import until

CHATS, ROUNDS = 100, 6
MODEL_SECONDS, CONCURRENCY, WAVES = 2.0, 8, 5


@asynccontextmanager
async def cluster_on(postgres, redis):
    async with (
        scratch_site() as site,
        Cluster(site, postgres.new_database(), redis.url if redis else "") as cluster,
    ):
        yield cluster


def cpu_seconds(pid):
    process = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children()))


async def cost_of_messages(name, site, start, stored_bytes, servers):
    """100 direct chats on Telegram, each writing again when all have been answered."""
    async with FakeTelegram() as telegram:

        async def round_of_messages():
            expected = len(telegram.posted) + CHATS
            await asyncio.gather(*(telegram.say("hi", user=str(1000 + n)) for n in range(CHATS)))
            await until(lambda: len(telegram.posted) == expected)

        site.configure(channels={"telegram": {"main": telegram.account(allow_from="*")}})
        pids = await start() | servers
        await round_of_messages()
        before, size = {part: cpu_seconds(pid) for part, pid in pids.items()}, stored_bytes()
        for _ in range(ROUNDS):
            await round_of_messages()
        for part, pid in pids.items():
            each = 1000 * (cpu_seconds(pid) - before[part]) / (CHATS * ROUNDS)
            report(f"{name}: CPU per message, {part}", each, "ms")
        report(f"{name}: stored per message", (stored_bytes() - size) / CHATS / ROUNDS / 1000, "kB")


async def cost(postgres, redis):
    async with scratch_site() as site:

        async def alone():
            return {"gateway": (await site.spawn()).process.pid}

        def pages():
            return site.rows(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            )[0][0]

        await cost_of_messages("SQLite", site, alone, pages, {})
    await cost_on_postgres("PostgreSQL", postgres, None, ["all"])
    await cost_on_postgres("cluster", postgres, redis, ["ingress", "worker"])


async def cost_on_postgres(name, postgres, redis, roles):
    async with cluster_on(postgres, redis) as cluster:

        async def start():
            nodes = await cluster.spawn(*roles)
            return {"gateway" if not redis else node.role: node.process.pid for node in nodes}

        def size():
            return cluster.rows("SELECT pg_database_size(current_database())")[0][0]

        servers = {"PostgreSQL": postgres.pid}
        servers |= {"Redis": redis.client.info()["process_id"]} if redis else {}
        await cost_of_messages(name, cluster.site, start, size, servers)


async def ledger(postgres, redis):
    """Samples the team-wide lock that capped calls take, with one message at a time."""
    is_held = (
        "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"
        " AND (classid::bigint << 32 | objid::bigint) = hashtextextended('budget|team|', 0)"
    )
    async with cluster_on(postgres, redis) as cluster:
        prices = {"fake/main": {"input": 1, "output": 1}}
        cluster.site.configure(prices=prices, budget={"daily": 1000})
        [node] = await cluster.spawn("all")
        await node.chat("the first call is slow")
        samples, done = [], False

        def sample():
            with psycopg.connect(cluster.database_url, autocommit=True) as connection:
                while not done:
                    samples.append(connection.execute(is_held).fetchone()[0])
                    time.sleep(0.002)

        sampling, started = asyncio.create_task(asyncio.to_thread(sample)), time.monotonic()
        for number in range(2 * CHATS):
            await node.chat("hi", chat=str(number))
        each, done = (time.monotonic() - started) / (2 * CHATS), True
        await sampling
    report("cluster: spend lock held per capped call", 1000 * each * fmean(samples), "ms")


async def workers(postgres, redis):
    async with cluster_on(postgres, redis) as cluster:
        answered = []

        async def slowly(_):
            await asyncio.sleep(MODEL_SECONDS)
            answered.append(time.monotonic())
            return "done"

        async def rate(nodes, waves):
            """Answers a second under a backlog. The first wave only fills the workers."""
            places, started = nodes * CONCURRENCY, time.monotonic()
            answered.clear()
            for wave in range(waves + 1):
                chats = (f"{started}-{wave}-{n}" for n in range(places))
                await asyncio.gather(*(ingress.api.post("/chat", text="hi", chat=c) for c in chats))
            await until(lambda: len(answered) == places * (waves + 1))
            return places * waves / (fmean(answered[-places:]) - fmean(answered[:places]))

        cluster.site.model.answer = slowly
        cluster.site.configure(limits={"concurrency": CONCURRENCY + 2})  # two stay in reserve
        ingress, _ = await cluster.spawn("ingress", "worker")
        one = await rate(1, WAVES)
        await cluster.spawn("worker", "worker", "worker")
        four = await rate(4, WAVES)
    report(f"one worker, {CONCURRENCY} at once, a {MODEL_SECONDS:g} s model", one, "msg/s")
    report("four workers", four, "msg/s")
    report("four workers against one", four / one, "times", at_least=3.6)


async def resume(postgres, redis):
    async with cluster_on(postgres, redis) as cluster:
        model = cluster.site.model
        model.answer = held = Held()
        cluster.site.configure()
        [doomed] = await cluster.spawn("all")
        for number in range(50):
            await doomed.api.post("/chat", text="hi", chat=str(number))
        await until(lambda: held.waiting == 50)
        await cluster.spawn("worker")
        started = time.monotonic()
        await doomed.kill()
        await until(lambda: len(model.asked) == 100)
    taken = time.monotonic() - started
    report("a killed worker's 50 tasks are running elsewhere after", taken, "s", at_most=15)


async def backlog(*_):
    async with scratch_site() as site:
        site.model.answer = Held()
        server = psutil.Process((await site.configure().spawn()).process.pid)

        async def memory_after(first, last):
            for start in range(first, last, 10):
                chats = map(str, range(start, start + 10))
                await asyncio.gather(
                    *(site.api.post("/chat", text="x" * 2000, chat=c) for c in chats)
                )
            return server.memory_info().rss / 1e6

        growth = -await memory_after(0, 1000) + await memory_after(1000, 6000)
    report("memory added by 5,000 waiting messages of 2 kB", growth, "MB", at_most=5)


async def main():
    parts = {each.__name__: each for each in (cost, ledger, workers, resume, backlog)}
    with Postgres(fsync=True) as postgres, Redis() as redis:
        for name in sys.argv[1:] or parts:
            await parts[name](postgres, redis)


if __name__ == "__main__":
    run(main)
