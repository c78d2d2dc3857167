"""The gateway's memory when eight chats, each with eight earlier 3 MB photos, ask at once."""

import asyncio
import time

from benchmarks.harness import megabytes, peak_while, report, run, scratch_site
from tests.support.pictures import phone_photo, sent_to

CHATS = PHOTOS = 8


async def main():
    photos = [phone_photo(80, seed) for seed in range(PHOTOS)]
    async with scratch_site() as site:
        site.model.answer = lambda _: "seen"
        await site.configure().spawn()

        async def send_photos(chat):
            saved = [await site.http.post("/api/v1/uploads?name=a.jpg", content=p) for p in photos]
            await site.api.post("/chat", text="", chat=chat, files=[s.json()["id"] for s in saved])
            await site.settled()

        async def slowly(_):
            await asyncio.sleep(1)
            return "seen"

        chats, started = [f"c{number}" for number in range(CHATS)], time.perf_counter()
        arriving = await peak_while(site, asyncio.gather(*map(send_photos, chats)))
        report("64 photos arrive, to the last reply", time.perf_counter() - started, "s")
        report("  memory, at the peak", arriving, "MB", at_most=600)
        await site.stop()
        await site.spawn()
        await site.chat("hello")
        report("memory after a restart", megabytes(site), "MB")
        site.model.answer = slowly
        asking = asyncio.gather(*(site.chat("and?", chat=chat) for chat in chats))
        report("  eight chats ask, at the peak", await peak_while(site, asking), "MB", at_most=400)
        last = site.model.asked[-1]
        assert len(sent_to(last)) == PHOTOS
        report("  one request to the model", last.size / 2**20, "MB")


if __name__ == "__main__":
    run(main)
