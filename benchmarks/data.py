"""`backup`, `restore` and `copy-data` as commands, on a new team and on one with a long past.

Usage: python -m benchmarks.data [MESSAGES]
"""

import asyncio
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness import copy_rows, report, run, scratch_site
from tests.support.gateways import Site
from tests.support.postgres import Postgres


def age(site, messages):
    """Each exchange has two messages and two journal entries; each hundredth left a file."""
    own = {"room": "'local:main:old' || (n % 5000)", "request": "lower(hex(randomblob(6)))"}
    words = "hex(randomblob(40)) || ' and a few more words'"
    copy_rows(site, "messages", messages, text=words, key="NULL", **own)
    copy_rows(site, "journal", messages, history=own["room"], task="n")
    copy_rows(site, "receipts", messages // 2, platform_id="'old' || n", message="n", **own)
    copy_rows(site, "tasks", messages // 2, lane=own["room"], input=words, **own)
    copy_rows(site, "calls", messages // 2, **own)
    for number in range(messages // 200):
        site.write(f".crewgate/conversations/{number % 100}/{number}.md", os.urandom(5000).hex())


async def timed(what, site, *arguments):
    started, cpu, memory = time.perf_counter(), 0.0, 0
    command = await site.launch(arguments, Path(os.devnull), site.log_file)
    with suppress(psutil.Error):
        watched = psutil.Process(command.pid)
        while command.returncode is None:
            cpu, memory = sum(watched.cpu_times()[:2]), max(memory, watched.memory_info().rss)
            await asyncio.sleep(0.02)
    assert await command.wait() == 0
    report(what, time.perf_counter() - started, "s")
    report(f"{what}: CPU", cpu, "s")
    report(f"{what}: memory", memory / 1e6, "MB", at_most=180)


async def all_commands(size, site, postgres):
    def beside(name, url=""):
        other = Site(site.path.with_name(f"{name} {size}"))
        other.env["CREWGATE_DATABASE_URL"] = url
        return other

    file, url = site.path.with_name(f"{size}.tar.gz"), postgres.new_database()
    await timed(f"backup, SQLite, {size}", site, "backup", file)
    report(f"the backup of {size}", file.stat().st_size / 1e6, "MB")
    await timed(f"restore, SQLite, {size}", beside("sqlite"), "restore", file)
    await timed(f"copy-data, {size}", site, "copy-data", "--to", url)
    moved = beside("moved", url).configure()
    await timed(f"backup, PostgreSQL, {size}", moved, "backup", moved.path)
    await timed(f"restore, PostgreSQL, {size}", moved, "restore", file, "--force")


async def main():
    messages = int(sys.argv[1]) if sys.argv[1:] else 100_000
    with Postgres(fsync=True) as postgres:
        async with scratch_site() as site:
            await site.configure().start()
            await site.chat("hello")
            await site.stop()
            await all_commands("2 messages", site, postgres)
            age(site, messages)
            await all_commands(f"{messages:,} messages", site, postgres)


if __name__ == "__main__":
    run(main)
