"""/v1, uploads, /metrics, the event stream and the Python client: `python -m benchmarks.api`."""

import asyncio
import json
import time
from contextlib import AsyncExitStack

import aiohttp

from benchmarks.harness import cpu_seconds, median_ms, report, run, scratch_site
from crewgate import AgentPool, SharedMemory
from tests.support.gateways import TOKEN

SENTENCE = "The quarterly figures are in, and 这是一段中文。 "
JSON = {"content-type": "application/json"}


async def measure(site, what, action, times):
    before = cpu_seconds(site)
    report(what, await median_ms(action, times), "ms")
    report(f"{what}: the gateway's CPU", 1000 * (cpu_seconds(site) - before) / (times + 1), "ms")


async def first_visits(site):
    """How long other callers wait while something is loaded."""
    for path in ("/api/v1/requests", "/", "/openapi.json", "/metrics"):
        visit, longest = asyncio.create_task(site.http.get(path)), 0.0
        while not visit.done():
            started = time.perf_counter()
            await site.http.get("/healthz")
            longest = max(longest, time.perf_counter() - started)
        visit.result().raise_for_status()
        report(f"longest wait of others during the first GET {path}", 1000 * longest, "ms")


async def completions(site):
    for count, times in ((0, 50), (200, 20), (9000, 5)):
        earlier = [
            {"role": ("user", "assistant")[n % 2], "content": f"{n} {SENTENCE * 2}"}
            for n in range(count)
        ]
        for stream in (False, True):
            messages = [*earlier, {"role": "user", "content": "And now?"}]
            body = json.dumps({"model": "main", "messages": messages, "stream": stream})

            async def ask(body=body):
                answer = await site.http.post("/v1/chat/completions", content=body, headers=JSON)
                assert "echo:" in answer.text, answer.text

            manner = "streamed" if stream else "whole"
            await measure(site, f"/v1, {count:,} earlier messages, {manner}", ask, times)
            site.model.asked.clear()

    messages = []

    async def go_on():
        messages.append({"role": "user", "content": SENTENCE})
        body = {"model": "main", "messages": messages}
        answer = await site.http.post("/v1/chat/completions", json=body)
        messages.append(answer.json()["choices"][0]["message"])

    await measure(site, "/v1, a conversation of 100 turns, each", go_on, 100)


async def uploads(site):
    for name, size, times in (("10 KB", 10_000, 50), ("20 MB", 20_000_000, 3)):

        async def send(data=bytes(size)):
            (await site.http.post("/api/v1/uploads?name=a.bin", content=data)).raise_for_status()

        await measure(site, f"an upload of {name}", send, times)


async def events(site):
    async def read(stream):
        async for _ in stream.content.iter_any():
            pass

    for listeners in (0, 10, 500):
        async with AsyncExitStack() as stack:
            http = aiohttp.ClientSession(
                site.url,
                headers={"authorization": f"Bearer {TOKEN}"},
                connector=aiohttp.TCPConnector(limit=0),
            )
            await stack.enter_async_context(http)
            for _ in range(listeners):
                stream = await stack.enter_async_context(http.get("/api/v1/events"))
                stack.callback(asyncio.create_task(read(stream)).cancel)

            async def chat(name=str(listeners)):
                await site.chat("Hello", chat=name)

            await measure(site, f"a message with {listeners} listeners", chat, 20)


async def client(site):
    pool, memory = AgentPool(dir=site.path), SharedMemory("notes", dir=site.path)
    await measure(site, "AgentPool.run", lambda: pool.run("main", "Go"), 50)
    await measure(site, "SharedMemory.set", lambda: memory.set("key", SENTENCE), 50)
    started = time.perf_counter()
    await asyncio.gather(*(pool.run("main", "Go") for _ in range(500)))
    report("500 of AgentPool.run at once", time.perf_counter() - started, "s")


async def main():
    async with scratch_site() as site:
        await site.configure().spawn()
        await site.chat("Hello")
        await first_visits(site)
        await completions(site)
        await uploads(site)
        await events(site)
        await client(site)
        await measure(site, "/metrics", lambda: site.http.get("/metrics"), 20)


if __name__ == "__main__":
    run(main)
