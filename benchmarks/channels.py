"""Slack, Discord and WhatsApp beside Telegram: start-up, a burst of messages, and a long reply."""

import asyncio
import statistics
import sys
import time

import psutil

from benchmarks.harness import cpu_seconds, report, run, scratch_site
from tests.simulators.discord import FakeDiscord
from tests.simulators.slack import FakeSlack
from tests.simulators.telegram import FakeTelegram
from tests.simulators.whatsapp import FakeWhatsApp
from tests.support.wire import until

CHATS, TURNS = 200, 4
PARAGRAPH = (
    "## Plan\n\n- **one** `step`\n- 第二步 [docs](https://example.com)\n\n```py\nx = 1\n```\n\n"
)


async def burst(platform):
    """All chats write at once and are answered. Returns the waits for acknowledgement, in ms.

    Discord has none, so there it is the wait for a heartbeat that carries the message's number.
    """

    async def say(user):
        started = time.perf_counter()
        await platform.say("ping, and a few more words", user=str(user))
        return 1000 * (time.perf_counter() - started)

    expected = len(platform.posted) + CHATS
    waits = await asyncio.gather(*map(say, range(10_000, 10_000 + CHATS)))
    await until(lambda: len(platform.posted) >= expected)
    return waits


async def measure(simulator):
    async with scratch_site() as site, simulator() as platform:
        name, site.model.answer = platform.channel, lambda _: "ok"
        site.configure(channels={name: {"main": platform.account(allow_from="*")}})
        started = time.perf_counter()
        platform.gateway_url = (await site.spawn()).url
        await platform.say("hello")
        await platform.wait_for("ok")
        report(f"{name}: start to first reply", time.perf_counter() - started, "s")
        report(f"{name}: memory", psutil.Process(site.process.pid).memory_info().rss / 2**20, "MB")

        await burst(platform)
        before, started = cpu_seconds(site), time.perf_counter()
        waits = [wait for _ in range(TURNS) for wait in await burst(platform)]
        report(f"{name}: answered", len(waits) / (time.perf_counter() - started), "msg/s")
        report(f"{name}: CPU per message", 1000 * (cpu_seconds(site) - before) / len(waits), "ms")
        p99 = statistics.quantiles(waits, n=100)[98]
        report(f"{name}: ack p99, {CHATS} at once", p99, "ms", at_most=3000)

        answer = PARAGRAPH * 1250 + "The end"
        site.model.answer, before = lambda _: answer, cpu_seconds(site)
        await platform.say("at length")
        await platform.wait_for("The end")
        spent = 1000 * (cpu_seconds(site) - before)
        report(f"{name}: CPU for a reply of {len(answer):,} characters", spent, "ms")


async def main():
    for simulator in (FakeTelegram, FakeSlack, FakeDiscord, FakeWhatsApp):
        if simulator.channel in sys.argv or not sys.argv[1:]:
            await measure(simulator)


if __name__ == "__main__":
    run(main)
