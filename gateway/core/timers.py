"""Runs a transition at the times that it asks for."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from orchestration.crew import Crew
from store.signals import CLOCK_SET, TEAM_RELOADED
from store.sql import Tx

if TYPE_CHECKING:
    from gateway.core.runtime import Gateway

_LONGEST_SLEEP = 60.0  # the loop's clock stands still while the machine sleeps


async def run_on_schedule(gateway: "Gateway", tick: Callable[[Tx, Crew], float | None]) -> None:
    """`tick` does what is due and returns when more will be. A reload or a set clock runs it too."""
    with gateway.changes.watch(TEAM_RELOADED, also=[(CLOCK_SET, None)]) as changed:
        while True:
            changed.clear()
            due = await gateway.store.retry_idempotent(tick, gateway.team.crew)
            with suppress(TimeoutError):
                async with asyncio.timeout(due and min(due - time.time(), _LONGEST_SLEEP)):
                    await changed.wait()
