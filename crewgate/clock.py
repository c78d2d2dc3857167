"""A clock for measuring durations within one process."""

import time

# Unlike `time.monotonic`, these go on while the machine sleeps: the first on Linux, the second on macOS.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def uptime() -> float:
    """Seconds since some fixed moment. Setting the clock does not change it."""
    return time.clock_gettime(_CLOCK)
