"""Each way in and out that has no benchmark of its own: webhooks, hand-offs, the API."""

import asyncio
import itertools
import time

from benchmarks.harness import median_ms, report, run, scratch_site
from channels.github.logs import LogCutter
from tests.simulators.github import FakeGitHub, deliver
from tests.simulators.telegram import FakeTelegram

LOG_LINE = b"2027-01-01T00:00:00.0000000Z [ 41%] Building CXX object lib/CMakeFiles/part.cpp.o\n"
NUMBERS = itertools.count(1)


def failed_run():
    number = next(NUMBERS)
    run = {"id": number, "conclusion": "failure", "head_branch": f"b{number}", "workflow_id": 1}
    return {
        "action": "completed",
        "workflow_run": run,
        "repository": {"full_name": "octo-org/octo-repo"},
    }


async def until_posted(telegram, action, posts=1):
    expected = len(telegram.posted) + posts
    await action
    while len(telegram.posted) < expected:
        await asyncio.sleep(0.001)


async def events(site, telegram, github):
    async def failure():
        await until_posted(telegram, deliver(site, failed_run()))

    report("GitHub: failure to card, a 100 B log", await median_ms(failure), "ms")
    github.log = LOG_LINE * 125_000 + github.log
    report("GitHub: failure to card, a 10 MB log", await median_ms(failure, 5), "ms")
    for size in (100, 900_000):

        async def alert(body=b"x" * size):
            headers = {"Authorization": "Bearer s"}
            await until_posted(
                telegram, site.http.post("/channels/webhook/a", content=body, headers=headers)
            )

        report(f"Webhook: {size:,} B to its answer in the chat", await median_ms(alert), "ms")


def log_cutting():
    for what, line in (
        ("quiet", LOG_LINE),
        ("all errors", LOG_LINE[:29] + b"ValueError: again and again\n"),
    ):
        cutter, block, started = LogCutter(), line * (250_000 // len(line)), time.perf_counter()
        for _ in range(400):
            cutter.feed(block)
        cutter.excerpt()
        report(f"Cutting a 100 MB log, {what}", time.perf_counter() - started, "s")


async def hand_offs(site):
    for width in (1, 15):
        ask = " ".join(f"@w{n}" for n in range(width))
        site.model.answer = lambda a, ask=ask: (
            ask if a.agent == "lead" and "[Answers" not in a.last else "done"
        )
        taken = await median_ms(lambda: site.chat("go", chat=str(next(NUMBERS))))
        report(f"Hand-off to {width} and back, through the API", taken, "ms")


async def api(site):
    for size in (10, 100_000):
        site.model.answer = lambda _, size=size: "word " * (size // 5)
        taken = await median_ms(lambda size=size: site.chat("x" * size, "w0", str(next(NUMBERS))))
        report(f"API: a message and a reply of {size:,} characters", taken, "ms")


async def main():
    log_cutting()
    async with scratch_site() as site, FakeTelegram() as telegram, FakeGitHub() as github:
        to = {"channel": "telegram", "chat": telegram.ANN}
        channels = {
            "telegram": {"main": telegram.account()},
            "github": {"ci": github.account(deliver_to=to)},
            "webhook": {"a": {"secret": "s", "deliver_to": to}},
        }
        agents = [{"id": "lead", "talks_to": "*"}, *({"id": f"w{n}"} for n in range(15))]
        site.model.answer = lambda _: "ok"
        await site.configure(agents, channels=channels).spawn()
        await events(site, telegram, github)
        await hand_offs(site)
        await api(site)


if __name__ == "__main__":
    run(main)
