"""What every benchmark shares: a scratch team, timing, and one line per figure."""

import asyncio
import gc
import logging
import os
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import psutil

from gateway.observability.logs import set_up_logging
from tests.simulators.model import FakeModel
from tests.support.gateways import TOKEN, Site

_missed = []


@asynccontextmanager
async def scratch_site(kept_in=None):
    """A `Site` with a fake model, in a folder that is removed afterwards, unless one is given."""
    with tempfile.TemporaryDirectory() as folder:
        async with FakeModel() as model:
            site = Site(Path(kept_in or folder) / "team", model)
            try:
                yield site
            finally:
                await site.kill()


def cpu_seconds(site):
    return sum(psutil.Process(site.process.pid).cpu_times()[:2])


def megabytes(site):
    return psutil.Process(site.process.pid).memory_info().rss / 2**20


async def peak_while(site, work):
    """In MB, with the processes that it has started."""
    server, most, working = psutil.Process(site.process.pid), 0, asyncio.ensure_future(work)
    while not (await asyncio.wait([working], timeout=0.01))[0]:
        with suppress(psutil.Error):
            most = max(
                most, sum(each.memory_full_info().pss for each in (server, *server.children()))
            )
    await working
    return most / 2**20


def execute(site, statement):
    """Change the database of a server that is not running."""
    with closing(sqlite3.connect(site.path / ".crewgate" / "crewgate.db")) as database, database:
        database.execute(statement)


def copy_rows(site, table, count, where=None, **changed):
    """Multiply the rows that fit, or else the first. In `changed`, `t` is the row, `n` the copy."""
    columns = [row[1] for row in site.rows(f"PRAGMA table_info({table})")]
    values = {name: f't."{name}"' for name in columns if name != "id"} | changed
    names = ", ".join(f'"{name}"' for name in values)
    execute(
        site,
        f"WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < {count}) "
        f"INSERT INTO {table} ({names}) SELECT {', '.join(values.values())} "
        f"FROM (SELECT * FROM {table} {f'WHERE {where}' if where else 'LIMIT 1'}) t, s",
    )


async def median_ms(action, times=20):
    """The median time of `await action()`, after one run that is not counted."""
    await action()
    taken = []
    for _ in range(times):
        started = time.perf_counter()
        await action()
        taken.append(time.perf_counter() - started)
    return 1000 * statistics.median(taken)


def report(what, value, unit, *, at_most=None, at_least=None):
    """Print a figure. One that misses its limit makes the benchmark exit 1."""
    limit = f"at most {at_most:g}" if at_most else f"at least {at_least:g}" if at_least else ""
    missed = (at_most and value > at_most) or (at_least and value < at_least)
    if missed:
        _missed.append(what)
    print(f"{what:<64} {value:>10.2f} {unit:<6} {limit}{'  MISSED' if missed else ''}", flush=True)


def run(main):
    os.environ.update(CREWGATE_PORT="0", CREWGATE_TOKEN=TOKEN)
    set_up_logging(logging.WARNING)
    gc.set_threshold(100_000, 1000, 1000)  # a full collection here would be timed as the server's
    asyncio.run(main())
    sys.exit(1 if _missed else 0)
