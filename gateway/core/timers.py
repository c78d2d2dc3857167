"""Runs a transition at the times that it asks for."""

import asyncio
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from gateway.core.changes import Changes
from gateway.team.loading import CurrentTeam
from orchestration.crew import Crew
from store.engine import Store
from store.signals import CLOCK_SET, TEAM_RELOADED, Signal
from store.sql import Tx

_LONGEST_SLEEP = 60.0  # the loop's clock stands still while the machine sleeps


async def run_on_schedule(
    store: Store,
    current: CurrentTeam,
    changes: Changes,
    tick: Callable[[Tx, Crew], float | None],
    also: Iterable[Signal] = (),
) -> None:
    """`tick` does what is due and returns when more will be.

    A reload, a set clock and each signal in `also` run it too.
    """
    with changes.watch(TEAM_RELOADED, also=[(CLOCK_SET, None), *also]) as changed:
        while True:
            changed.clear()
            due = await store.retry_idempotent(tick, current.team.crew)
            with suppress(TimeoutError):
                async with asyncio.timeout(due and min(due - time.time(), _LONGEST_SLEEP)):
                    await changed.wait()
