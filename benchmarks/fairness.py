"""A person's reply beside a flood of 10,000 events or runs, and 200 chats at once.

Usage: python -m benchmarks.fairness [size of the flood]
"""

import asyncio
import sys
import time

from benchmarks.harness import median_ms, report, run, scratch_site
from tests.simulators.telegram import FakeTelegram
from tests.support.nodes import Held
from tests.support.webhooks import ACCOUNTS, SECRET, send_events
from tests.support.wire import until
from tests.support.workflows import write_flow

FLOOD = int(sys.argv[1]) if sys.argv[1:] else 10_000
CHATS, SENDERS = 200, 10


async def events(site):
    senders = ACCOUNTS * (SENDERS // len(ACCOUNTS))
    await asyncio.gather(*(send_events(site, account, FLOOD // SENDERS) for account in senders))


async def runs(site):
    async def start_some():
        for _ in range(FLOOD // SENDERS):
            await site.api.post("/workflows/flow/runs")

    await asyncio.gather(*(start_some() for _ in range(SENDERS)))


async def beside(flood):
    async with scratch_site() as site:
        held = Held()

        async def answer(asked):
            if asked.agent == "slow":
                await held(asked)
                await asyncio.sleep(1)
            return "done"

        async def reply_ms():
            return await median_ms(lambda: site.chat("hello", "quick"))

        site.model.answer = answer
        write_flow(site, [{"id": "a", "agent": "slow"}])
        channels = {"webhook": {name: {"secret": SECRET} for name in ACCOUNTS}}
        await site.configure([{"id": "slow"}, {"id": "quick"}], channels=channels).spawn()
        quiet, name = await reply_ms(), f"{FLOOD:,} {flood.__name__}"
        report("a reply, quiet", quiet, "ms")
        flooding = asyncio.create_task(flood(site))
        await until(lambda: held.waiting > CHATS or flooding.done())
        report(f"longer while {name} arrive", await reply_ms() - quiet, "ms", at_most=100)
        await flooding
        report(f"longer while {name} hang", await reply_ms() - quiet, "ms", at_most=100)
        held.release()
        await asyncio.sleep(2)
        report(f"longer while {name} take 1 s each", await reply_ms() - quiet, "ms", at_most=100)


async def at_once(people):
    async with scratch_site() as site, FakeTelegram() as telegram:
        site.model.answer = held = Held()
        bot = telegram.account(allow_from="*")
        await site.configure(channels={"telegram": {"main": bot}}).spawn()
        started = time.perf_counter()
        if people == 1:
            said = (site.api.post("/chat", text="hi", chat=str(n)) for n in range(CHATS))
        else:
            said = (telegram.say("hi", user=str(1000 + n)) for n in range(people))
        await asyncio.gather(*said)
        await until(lambda: held.waiting == CHATS)
        report(f"{CHATS} chats of {people} all at the model", time.perf_counter() - started, "s")
        held.release()


async def main():
    for flood in (events, runs):
        await beside(flood)
    for people in (CHATS, 1):
        await at_once(people)


run(main)
