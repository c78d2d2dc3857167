"""Feishu: messages a second and the wait for an acknowledgement, by socket and by webhook."""

import asyncio
import statistics
import time

from benchmarks.harness import report, run, scratch_site
from tests.simulators.feishu import FakeFeishu
from tests.support.wire import until

BURST, IN_FLIGHT = 1000, 32


async def burst(feishu, in_flight):
    """Each message is acknowledged, put to a model and answered. Returns the waits, in ms."""
    numbers, waits, before = iter(range(BURST)), [], len(feishu.posted)

    async def push():
        for number in numbers:
            pushed = time.perf_counter()
            await feishu.say("hello", user=f"on_{before + number}")
            waits.append(1000 * (time.perf_counter() - pushed))

    await asyncio.gather(*(push() for _ in range(in_flight)))
    await until(lambda: len(feishu.posted) == before + BURST)
    return waits


async def paced_burst(feishu, seconds):
    """Spread evenly over that time, with no sender waiting for another."""
    before, started = len(feishu.posted), time.perf_counter()

    async def push(number):
        await asyncio.sleep((due := started + seconds * number / BURST) - time.perf_counter())
        await feishu.say("hello", user=f"on_{before + number}")
        return 1000 * (time.perf_counter() - due)

    waits = await asyncio.gather(*map(push, range(BURST)))
    await until(lambda: len(feishu.posted) == before + BURST)
    return waits


def p99(waits):
    return statistics.quantiles(waits, n=100)[98]


async def bursts(mode):
    async with scratch_site() as site, FakeFeishu() as feishu:
        feishu.pusher.retry_seconds = 30
        account = feishu.account(mode=mode, allow_from="*")
        await site.configure(channels={"feishu": {"main": account}}).spawn()
        feishu.gateway_url = site.url
        await feishu.say("warm up")
        await feishu.wait_for("warm up")
        await site.http.get("/healthz")  # building the HTTP interface, once, takes 0.2 s

        started = time.perf_counter()
        waits = await burst(feishu, IN_FLIGHT)
        report(f"{mode}: answered, instant model", BURST / (time.perf_counter() - started), "msg/s")
        report(f"{mode}: ack p99, {IN_FLIGHT} in flight, instant model", p99(waits), "ms")

        site.model.answer = lambda _: asyncio.sleep(1, "ok")
        waits = await burst(feishu, IN_FLIGHT)
        report(f"{mode}: ack p99, {IN_FLIGHT} in flight, 1 s model", p99(waits), "ms", at_most=100)
        waits = await paced_burst(feishu, 1)
        report(f"{mode}: ack p99, {BURST} in one second, 1 s model", p99(waits), "ms", at_most=100)
        waits = await paced_burst(feishu, 0)
        report(f"{mode}: last ack, all {BURST} at once, 1 s model", max(waits), "ms", at_most=3000)


async def main():
    for mode in ("websocket", "webhook"):
        await bursts(mode)


if __name__ == "__main__":
    run(main)
