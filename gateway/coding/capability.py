"""Runs the programs of agents that have a `runtime`. A team with none loads no more than this."""

import asyncio
from collections.abc import Awaitable, Iterator
from typing import TYPE_CHECKING

from agents.config import Agent
from channels.protocol import Finding
from gateway.core.capability import Capability
from gateway.team.loading import Team
from store.engine import Store

if TYPE_CHECKING:
    from gateway.coding.places import Places


def _coding_agents(team: Team) -> list[Agent]:
    return [agent for agent in team.config.agents if agent.runtime]


class CodingAgents(Capability):
    def __init__(self, store: Store, node: str) -> None:
        self._store, self._node = store, node
        self._places: Places | None = None

    @classmethod
    def faults(cls, team: Team) -> Iterator[str]:
        for agent in _coding_agents(team):
            from gateway.coding import checks

            yield from checks.faults(team, agent)

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        for agent in _coding_agents(team):
            from gateway.coding import checks

            yield from checks.lint(team, agent)

    @classmethod
    def trials(cls, team: Team) -> Iterator[Awaitable[Finding]]:
        one_at_a_time = asyncio.Lock()
        for agent in _coding_agents(team):
            from gateway.coding import checks

            if not any(checks.faults(team, agent)):
                yield checks.try_program(team, agent, one_at_a_time)

    def adopt(self, team: Team) -> None:
        if self._places is None and _coding_agents(team):
            from gateway.coding.places import Places

            self._places = Places(self._store, self._node)
        if self._places:
            self._places.adopt(team.config.limits.coding_agents)
            team.crew.coding_turn = self._places.turn

    async def close(self) -> None:
        if self._places:
            await self._places.close()
