"""What every benchmark shares: a scratch team, timing, and one line per figure."""

import asyncio
import gc
import logging
import os
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

from gateway.insight.logs import set_up_logging
from tests.simulators.model import FakeModel
from tests.support.gateways import TOKEN, Site

_missed = []


@asynccontextmanager
async def scratch_site():
    """A `Site` with a fake model, in a folder that is removed afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        async with FakeModel() as model:
            site = Site(Path(folder) / "team", model)
            try:
                yield site
            finally:
                await site.kill()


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
