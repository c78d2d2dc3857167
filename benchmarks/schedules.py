"""Schedules made in chats: adding and listing one among many, and firing a crowd of them."""

import time
from functools import partial
from itertools import count

from benchmarks.harness import copy_rows, execute, median_ms, report, run, scratch_site
from tests.simulators.model import call
from tests.support.wire import until

STORED, DUE = 20_000, 2000


async def measure(site, among):
    await site.spawn()
    chats = count()
    taken = await median_ms(lambda: site.chat("remind me", chat=f"{among}-{next(chats)}"), 5)
    report(f"a message that adds a schedule, among {among}", taken, "ms", at_most=100)
    taken = await median_ms(partial(site.chat, "/schedules"))
    report(f"/schedules, among {among}", taken, "ms", at_most=100)
    await site.stop()


async def main():
    async with scratch_site() as site:
        add = call("schedule", action="add", text="stand up", cron="0 9 1 1 *")
        site.model.answer = lambda asked: "Done." if asked.results else add
        await measure(site.configure(), "a few")
        copy_rows(site, "chat_schedules", STORED, owner="'owner' || n", chat="'chat' || n")
        await measure(site, f"{STORED:,}")

        execute(site, f"UPDATE chat_schedules SET due = {time.time()} WHERE id <= {DUE}")
        await site.spawn()
        fired = "SELECT min(at), max(at), count(*) FROM messages WHERE text LIKE '⏰%'"
        await until(lambda: site.rows(fired)[0][2] == DUE)
        [(first, last, _)] = site.rows(fired)
        report(f"fire {DUE:,} reminders that are due at once", last - first, "s", at_most=3)


if __name__ == "__main__":
    run(main)
