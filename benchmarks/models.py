"""The gateway's CPU around a model call: under a cap, in a long turn, and while it streams."""

import asyncio
import time

from benchmarks.harness import cpu_seconds, report, run, scratch_site
from tests.simulators.model import call
from tests.simulators.telegram import FakeTelegram
from tests.support.wire import until

CAPPED = {"prices": {"fake/main": {"input": 1, "output": 2}}, "budget": {"daily": 1000}}
PARAGRAPH = "I think **this** is it, with some `code`.\n\n- one thing\n- 另一件事\n\n"
STEPS, TOKEN = 38, 4


async def cpu_ms(site, chats, each):
    """Per message, for `each` more in every one of that many chats."""

    async def talk(chat):
        for _ in range(each):
            await site.chat("How is the build doing today?", agent="main", chat=str(chat))

    before = cpu_seconds(site)
    await asyncio.gather(*map(talk, range(chats)))
    return 1000 * (cpu_seconds(site) - before) / (chats * each)


async def caps():
    for name, config in (("no cap", {}), ("under a cap", CAPPED)):
        async with scratch_site() as site:
            await site.configure(**config).spawn()
            await cpu_ms(site, 10, 5)
            report(f"CPU per message through the API, {name}", await cpu_ms(site, 10, 10), "ms")


async def long_turns():
    def answer(asked):
        site.model.asked.clear()
        steps = sum(message["role"] == "tool" for message in asked.messages)
        return call("read", path="shared/code.txt") if steps < STEPS else "done"

    async with scratch_site() as site:
        site.configure([{"id": "main", "tools": {"allow": "read"}, "paths": {"shared": "read"}}])
        (site.path / "shared").mkdir()
        (site.path / "shared" / "code.txt").write_text("a line of code, 你好 = 1\n" * 200)
        site.model.answer = answer
        await site.spawn()
        report(f"CPU per step, reading 5 kB {STEPS} times", await cpu_ms(site, 10, 1) / STEPS, "ms")


async def streaming(chats, tokens, per_second):
    text = (PARAGRAPH * tokens)[: tokens * TOKEN]

    async def pieces():
        started = time.perf_counter()
        for token in range(tokens):
            yield text[token * TOKEN : (token + 1) * TOKEN]
            if (early := started + token / per_second - time.perf_counter()) > 0:
                await asyncio.sleep(early)

    async with scratch_site() as site, FakeTelegram() as telegram:
        account = telegram.account(allow_from="*", streaming=True)
        await site.configure(channels={"telegram": {"main": account}}).spawn()
        await telegram.say("warm up")
        await telegram.wait_for("warm up")
        site.model.answer = lambda _: {"content": pieces()}
        before, started = cpu_seconds(site), time.perf_counter()
        await asyncio.gather(*(telegram.say("go", user=str(1000 + n)) for n in range(chats)))
        await until(lambda: len({post.chat for post in telegram.posted}) > chats)
        what = f"{tokens:,} tokens in {tokens / per_second:g} s to {chats} chats"
        report(f"{what}: last reply", time.perf_counter() - started, "s")
        report(f"{what}: CPU per token", 1000 * (cpu_seconds(site) - before) / chats / tokens, "ms")


async def main():
    await caps()
    await long_turns()
    await streaming(chats=200, tokens=500, per_second=50)
    await streaming(chats=5, tokens=8000, per_second=1000)


if __name__ == "__main__":
    run(main)
