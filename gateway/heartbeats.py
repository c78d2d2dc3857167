"""Agents' heartbeats."""

from gateway.core.capability import Capability
from gateway.core.timers import run_on_schedule
from orchestration.heartbeats import fire_heartbeats


class Heartbeats(Capability):
    async def run(self) -> None:
        await run_on_schedule(self.gateway, fire_heartbeats)


FEATURE = Heartbeats
