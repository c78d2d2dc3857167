"""Every page and list call, with a million stored messages: `python -m benchmarks.console [N]`.

A real scene is played once, and its finished requests are then copied over 90 days and 500 rooms.
"""

import asyncio
import logging
import sqlite3
import sys
import time
from contextlib import closing

from benchmarks.harness import median_ms, report, run, scratch_site
from gateway.observability.logs import set_up_logging
from store.calls import SLOT_SECONDS
from tests.gateway.web import scene
from tests.simulators.telegram import FakeTelegram

SPAN = 90 * 86400
STRIDE = 1000  # between the ids of two copies
LISTS = [
    *("/requests", "/requests?state=failed", "/requests?state=open", "/requests?agent=qa"),
    *("/requests?agent=nobody", "/requests?before=2000"),
    *("/decisions", "/decisions?ignored=true", "/chat", "/chat?before=2000", "/paused"),
    *("/agents", "/agents/dev", "/channels", "/undelivered", "/pairing", "/questions"),
    *("/workflows", "/runs", "/runs?workflow=release", "/projects", "/costs", "/costs?days=90"),
]
IDS = {"id", "task", "parent", "message", "reply", "last_entry"}
TIMES = {"at", "due", "created_at", "started_at", "ended_at", "updated_at"}
NAMES = {"request", "allowance", "platform_id", "key", "history", "lane", "conversation"}


def copied(column, copies):
    age = f"({SPAN} * ({copies} - n) / {copies})"
    if column in IDS:
        return f"{column} + n * {STRIDE}"
    if column in TIMES:
        return f"{column} - {age}"
    if column in NAMES:
        return f"\"{column}\" || '-' || n"
    if column == "room":
        return "CASE WHEN n % 5 = 0 THEN room ELSE room || (n % 500) END"
    if column == "project":
        return "CASE WHEN project = '' THEN '' ELSE project || '-' || n END"
    if column == "slot":
        return f"CAST((at - {age}) / {SLOT_SECONDS} AS INTEGER)"
    return f'"{column}"'


def multiply(path, messages):
    finished = "request NOT IN (SELECT request FROM original_tasks WHERE ended_at IS NULL)"
    of_task = f"task IN (SELECT id FROM original_tasks WHERE {finished})"
    tables = dict.fromkeys(("messages", "tasks", "receipts", "calls"), finished)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA cache_size = -300000")
        database.execute("CREATE TEMP TABLE original_tasks AS SELECT * FROM tasks")
        each = database.execute(f"SELECT count(*) FROM messages WHERE {finished}").fetchone()[0]
        copies = -(-messages // each)
        for table, wanted in (tables | {"journal": of_task, "runs": of_task}).items():
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            values = {column: copied(column, copies) for column in columns}
            database.execute(
                f"CREATE TEMP TABLE some_{table} AS SELECT * FROM {table} WHERE {wanted}"
            )
            database.execute(
                f"WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy LIMIT {copies})"
                f" INSERT INTO {table} SELECT {', '.join(values.values())}"
                f" FROM copy CROSS JOIN some_{table}"
            )
        return {t: database.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in tables}


async def measure(site, size, paths):
    """The median of each, and the slowest first visit, which also compiles a template."""
    firsts = {}
    for path in paths:

        async def get(path=path):
            (await site.http.get(path)).raise_for_status()

        started = time.perf_counter()
        await get()
        firsts[path] = 1000 * (time.perf_counter() - started)
        report(f"{size}: GET {path}"[:64], await median_ms(get, 7), "ms", at_most=100)
    for path, what in (("/", "loads the console"), ("/docs", "builds the OpenAPI description")):
        if path in firsts:  # once in a process, whatever is stored
            report(f"{size}: the visit that {what}", firsts.pop(path), "ms")
    slowest = max(firsts, key=firsts.get)
    report(f"{size}: slowest other first visit, {slowest}"[:64], firsts[slowest], "ms", at_most=100)


async def main():
    set_up_logging(logging.ERROR)
    messages = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    async with scratch_site() as site, FakeTelegram() as telegram:
        pages = await scene.play(site, telegram)
        await site.chat("/approve " + str((await site.api.get("/questions"))["items"][0]["id"]))
        for number in range(30):  # most traffic is a message and its answer
            await site.chat(f"Question {number}", agent="lead")
        paths = [
            *pages.values(),
            "/costs?days=90",
            *(f"/api/v1{path}" for path in LISTS),
            "/metrics",
        ]
        await site.stop()
        await site.spawn()
        await measure(site, "new", ["/", "/requests", "/costs"])
        await site.stop()
        started = time.monotonic()
        counts = multiply(site.path / ".crewgate" / "crewgate.db", messages)
        print(f"stored {counts} in {time.monotonic() - started:.0f} s")
        await site.spawn()
        await asyncio.sleep(5)  # it sums the costs of past days as it starts
        await measure(site, f"{messages:,}", paths)


if __name__ == "__main__":
    run(main)
