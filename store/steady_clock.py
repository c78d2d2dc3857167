"""The clock for deadlines and lengths of time, which nobody can set."""

import time

from crewgate.clock import uptime

TOLERANCE = 1.0  # clocks that differ by less are taken to agree


class SteadyClock:
    """Reads as the wall clock does until that is set, and then goes on as if it had not been."""

    def __init__(self) -> None:
        self._at_boot = self._wall_at_boot = time.time() - uptime()

    def set(self, now: float) -> None:
        self._at_boot = now - uptime()

    def now(self) -> float:
        return self.read()[1]

    def read(self) -> tuple[float, float]:
        """The wall clock, and this one."""
        wall, steady = time.time(), self._at_boot + uptime()
        return wall, wall if abs(wall - steady) < TOLERANCE else steady

    def unnoted_jump(self) -> float:
        """How far the wall clock has been set forward, or back, since that was last noted."""
        jump = time.time() - uptime() - self._wall_at_boot
        return jump if abs(jump) >= TOLERANCE else 0

    def mark_noted(self, jump: float) -> None:
        self._wall_at_boot += jump
