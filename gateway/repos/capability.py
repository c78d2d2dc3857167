"""Clones for the agents that have `repos`, and their tools."""

from gateway.core.capability import Capability
from gateway.team.loading import CurrentTeam
from store.engine import Store


class Repos(Capability):
    def __init__(self, store: Store, current: CurrentTeam) -> None:
        self._store, self._current = store, current
