"""The gateway's memory while 30 files of 19 MB arrive at once, by each way, until all are answered.

The console sends its files through the API's two calls.
"""

import asyncio
import random
from contextlib import AsyncExitStack

from benchmarks.harness import peak_while, report, run, scratch_site
from tests.simulators.feishu import FakeFeishu
from tests.simulators.telegram import FakeTelegram
from tests.support.documents import pdf
from tests.support.pictures import phone_photo
from tests.support.wire import until

FILES, SIZE = 30, 19_000_000


async def by_api(site, _, user, name, data):
    async def pieces():
        for at in range(0, len(data), 1 << 18):
            yield data[at : at + (1 << 18)]

    saved = await site.http.post(f"/api/v1/uploads?name={name}", content=pieces(), timeout=120)
    await site.api.post("/chat", text="look", chat=user, files=[saved.json()["id"]])


async def by_telegram(_, telegram, user, name, data):
    await telegram.say("look", user=user, **telegram.document(name, data))


async def by_feishu(_, feishu, user, name, data):
    file = {"file_key": feishu.resource("file", data), "file_name": name}
    await feishu.share("file", file, user=user)


async def measure(way, send, simulator, name, data):
    async with scratch_site() as site, AsyncExitStack() as stack:
        platform, channels = None, {}
        if simulator:
            platform = await stack.enter_async_context(simulator())
            channels = {platform.channel: {"main": platform.account(allow_from="*")}}
        site.model.answer = lambda _: "seen"
        await site.configure(channels=channels).spawn()
        await site.chat("hello")

        async def send_all():
            users = (str(10_000 + number) for number in range(FILES))
            await asyncio.gather(*(send(site, platform, user, name, data) for user in users))
            for count in range(1, FILES + 1):
                await until(lambda count=count: len(site.model.asked) > count)

        report(f"{way}: {name}", await peak_while(site, send_all()), "MB", at_most=300)
        assert all(name in a.last and "could not" not in a.last for a in site.model.asked[1:])


async def main():
    files = {
        "a.bin": random.Random(0).randbytes(SIZE),
        "a.csv": b"2027-01-04,Ann,sent\n" * (SIZE // 20),
        # These are read whole, and by processes of their own.
        "a.jpg": phone_photo(80, 0).ljust(SIZE),
        "a.pdf": padded_pdf(),
    }
    for name, data in files.items():
        await measure("API and console", by_api, None, name, data)
        await measure("Telegram", by_telegram, FakeTelegram, name, data)
        await measure("Feishu", by_feishu, FakeFeishu, name, data)


def padded_pdf():
    paper = pdf([["Results"]])
    return paper + b"%" * (SIZE - len(paper)) + b"\n" + paper[paper.rindex(b"startxref") :]


if __name__ == "__main__":
    run(main)
