"""With `retention` set, history older than that is deleted."""

import asyncio
import shutil
from contextlib import suppress

from agents.memory.notes import LONGEST_NOTE, conversation_space, forget
from agents.scopes import drop_old_files
from gateway.budget.capability import close_days
from gateway.core.capability import Capability, Routers
from gateway.team.folder import Folder
from gateway.team.loading import CurrentTeam
from store import clock, kv, notes
from store.engine import Store
from store.sql import Tx

_ROUND_SECONDS = 60.0
_SWEEP_SECONDS = 3600.0


def _take_turn(tx: Tx) -> bool:
    """One node sweeps in each period."""
    tx.lock("retention")
    return kv.Marks("retention").once_every(tx, "swept", _SWEEP_SECONDS)


def _drop_result(tx: Tx, space: str, note: int, cutoff: float) -> None:
    if (result := notes.by_id(tx, space, note)) and result.at < cutoff:
        forget(tx, result)


def _drop_files(folder: Folder, cutoff: float, earlier: dict[str, float]) -> None:
    drop_old_files(folder.path, cutoff, earlier)
    for upload in folder.state.glob("uploads/*"):
        with suppress(OSError):
            if upload.stat().st_mtime < cutoff:
                shutil.rmtree(upload)


class Retention(Capability):
    def __init__(self, store: Store, current: CurrentTeam) -> None:
        self._store, self._current = store, current

    async def run(self) -> None:
        while True:
            period = self._current.team.config.retention
            if period and await self._store.retry_idempotent(_take_turn):
                summed_until = await close_days(self._store, self._current.team)
                cutoff = await self._store.retry_idempotent(clock.ago, period)
                await self.sweep(min(cutoff, summed_until))
            await asyncio.sleep(_ROUND_SECONDS)

    async def sweep(self, cutoff: float) -> None:
        from store import retention, search_index

        store = self._store
        for step in retention.STEPS:
            after: int | None = 0
            while after is not None:
                after = await store.retry_idempotent(step, after, cutoff)
        for block in range(await store.read(search_index.indexed_until) // search_index.BLOCK + 1):
            for change in await store.read(search_index.of_deleted, block):
                await store.retry_idempotent(search_index.apply, change)
        for kind in retention.LEFTOVERS:
            dropped = True
            while dropped:
                batches = await store.read(kind.find, cutoff)
                dropped = any(
                    [await store.retry_idempotent(kind.drop, rows, cutoff) for rows in batches]
                )
        earlier = await store.read(retention.earlier_cutoffs, cutoff)
        by_space = {conversation_space(scope): at for scope, at in earlier.items()}
        # An agent's own notes are shorter: these are results that were passed on by reference.
        for space, note in await store.read(retention.long_notes, LONGEST_NOTE, cutoff):
            await store.retry_idempotent(_drop_result, space, note, by_space.get(space, cutoff))
        await asyncio.to_thread(_drop_files, self._current.team.folder, cutoff, earlier)
        if (team := self._current.team).config.repos:
            from agents.repos.expiry import expire

            await expire(team.config, team.crew.folder, store, cutoff)

    def routes(self) -> Routers:
        from gateway.data import routes

        return [routes.router]
