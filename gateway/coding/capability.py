"""Runs the programs of agents that have a `runtime`. A team with none loads no more than this."""

from typing import TYPE_CHECKING

from gateway.core.capability import Capability
from gateway.team.loading import Team
from store.engine import Store

if TYPE_CHECKING:
    from gateway.coding.places import Places


class CodingAgents(Capability):
    def __init__(self, store: Store, node: str) -> None:
        self._store, self._node = store, node
        self._places: Places | None = None

    def adopt(self, team: Team) -> None:
        if self._places is None and any(agent.runtime for agent in team.config.agents):
            from gateway.coding.places import Places

            self._places = Places(self._store, self._node)
        if self._places:
            self._places.adopt(team.config.limits.coding_agents)
            team.crew.coding_turn = self._places.turn

    async def close(self) -> None:
        if self._places:
            await self._places.close()
