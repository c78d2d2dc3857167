"""Agents' heartbeats."""

from gateway.features import Feature
from gateway.work.timers import on_time
from orchestration.heartbeats import beat


class Heartbeats(Feature):
    async def run(self) -> None:
        await on_time(self.gateway, beat)


FEATURE = Heartbeats
