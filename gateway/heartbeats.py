"""Agents' heartbeats."""

from gateway.core.capability import Capability
from gateway.core.changes import Changes
from gateway.core.timers import run_on_schedule
from gateway.team.loading import CurrentTeam
from orchestration.heartbeats import fire_heartbeats
from store.engine import Store


class Heartbeats(Capability):
    def __init__(self, store: Store, current: CurrentTeam, changes: Changes) -> None:
        self._store, self._current, self._changes = store, current, changes

    async def run(self) -> None:
        await run_on_schedule(self._store, self._current, self._changes, fire_heartbeats)
