"""Memory under steady load, with new chats all the time: `python -m benchmarks.soak [MINUTES]`."""

import sys
import time

from benchmarks.growth import cost, running
from benchmarks.harness import megabytes, report, run

FIRST_USER = 100_000  # above the simulated bots, whose own messages get no answer


async def main():
    minutes = float(sys.argv[1]) if len(sys.argv) > 1 else 10
    async with running() as (site, telegram):
        started, sizes, messages = time.monotonic(), [], 0
        while time.monotonic() - started < 60 * minutes:
            await cost(site, telegram, chats=100, turns=9, first=FIRST_USER + 50 * len(sizes))
            messages += len(telegram.posted)
            telegram.posted.clear()
            sizes.append(megabytes(site))
        report(f"Messages in {minutes:g} minutes", messages, "")
        report("Memory after a fifth of the time", early := sizes[len(sizes) // 5], "MB")
        report("Memory at the end", sizes[-1], "MB", at_most=1.05 * early)


if __name__ == "__main__":
    run(main)
