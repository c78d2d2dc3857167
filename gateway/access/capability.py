"""Admits people, and signs them in. `core/intake/admission.py` makes the pairing codes."""

from gateway.access.commands import COMMANDS
from gateway.core.capability import Capability, Routers
from gateway.core.changes import Changes
from gateway.core.credentials import end_those_of_removed
from gateway.core.membership import with_starts
from gateway.team.loading import CurrentTeam
from store.engine import Store
from store.signals import SIGNED_IN, TEAM_RELOADED


class Access(Capability):
    commands = COMMANDS

    def __init__(self, store: Store, current: CurrentTeam, changes: Changes) -> None:
        self._store, self._current, self._changes = store, current, changes

    async def run(self) -> None:
        store = self._store
        with self._changes.watch(TEAM_RELOADED, also=[(SIGNED_IN, None)]) as changed:
            await store.retry_idempotent(end_those_of_removed, self._current.team)
            while True:
                for topic, credential in await changed.take():
                    if topic is SIGNED_IN and credential:  # so their first page does not wait
                        await with_starts(store, self._current.team, credential)
                    else:
                        await store.retry_idempotent(end_those_of_removed, self._current.team)

    def routes(self) -> Routers:
        from gateway.access import credential_routes, routes

        return [routes.router, credential_routes.router]

    def pages(self) -> Routers:
        from gateway.access import pages

        return [pages.router]
