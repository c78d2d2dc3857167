"""Hands the ready rows of a queue to workers. It wakes by signal or when a retry is due."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context
from itertools import islice
from typing import Any, NamedTuple

import structlog

from gateway.core.cancelling import cancel_all
from gateway.core.fair_share import FairShare
from store.engine import Store
from store.lanes import CHAT, Lanes, Only, Ready, Superseded
from store.signals import Signal
from store.sql import Tx

log = structlog.get_logger()

# Claims a row, by id and room, and does it.
Worker = Callable[[int, str], Coroutine[Any, Any, None]]

# Work starts in slices, thin ones during a burst, so that acknowledgements do not queue behind it.
_SLICE, _THIN_SLICE = 16, 2
_CHAT_SLICE = 48  # on SQLite, where a slice shares its commits. It must stay under `_PAGE`
LOOK_SECONDS = 1.0  # how often a shared store is searched for work that no signal announced
_PAGE = 64  # rows read at once; some of them may have a worker that has yet to claim them
_CLAIM_SECONDS = 0.05


class _Found(NamedTuple):
    rows: list[Ready]
    is_all: bool  # that are due
    next_due: float | None
    last_source: str


class Dispatcher:
    def __init__(
        self, store: Store, lanes: Lanes, work: Worker, capacity: Callable[[], int]
    ) -> None:
        self.busy: dict[int, asyncio.Task[None]] = {}
        self.lanes = lanes
        self._store, self._work, self._capacity = store, work, capacity
        self.is_crowded: Callable[[], bool] = lambda: False
        self._wake, self._has_worked = asyncio.Event(), False
        self._shares = FairShare(capacity)
        self._has_backlog = False  # rows may be due that have no worker
        self._last_source = ""  # where the last search by source ended
        self._takes_all = False  # it is running, and not for one room or request
        store.listen(self._on_signal, lanes.topic)
        store.followers.append(self._start_before_commit)

    async def run(self, only: Only | None = None) -> None:
        """Until cancelled; with `only`, one room's or one request's rows."""
        self._takes_all = only is None
        try:
            while True:
                self._wake.clear()
                pause = await self._start_ready(only)
                if self._store.shared:
                    pause = min(pause or LOOK_SECONDS, LOOK_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._wake.wait()
        finally:
            self._takes_all = False

    async def drain(self, seconds: float, owner: str) -> None:
        """After `run` is cancelled: let the workers finish, and hand back what they do not."""
        if self.busy:
            await asyncio.wait(self.busy.values(), timeout=seconds)
        await cancel_all(self.busy.values())
        if self._has_worked:
            await self._store.run(self.lanes.release, owner)

    def cancel(self, row: int) -> None:
        if worker := self.busy.get(row):
            worker.cancel()

    async def _start_ready(self, only: Only | None) -> float | None:
        """Returns how long until the next row is due, if one is waiting for its time."""
        if (places := self._places()) <= 0:
            self._has_backlog = True
            return None
        found = await self._store.retry_idempotent(
            self._find, self._shares.snapshot(), places, only
        )
        self._last_source = found.last_source
        started = self._start_fairly(self._in_order(found.rows))
        # A busy row is still ready until its worker has claimed it, and may hide others till then.
        self._has_backlog = not found.is_all or started < len(found.rows)
        if started and self._has_backlog:
            self._wake.set()
        elif not found.is_all and any(row.id in self.busy for row in found.rows):
            return _CLAIM_SECONDS
        return found.next_due and found.next_due - self._store.clock.now()

    def _start_before_commit(self, tx: Tx) -> bool:
        """Start the rows that `tx` made ready, so that their claims need no commit of their own.

        Nothing happens early: a worker acts only once its claim has committed.
        """
        signal = (self.lanes.topic, None)
        if signal not in tx.signals or not self._takes_all or self._has_backlog:
            return False
        if self.is_crowded():  # acknowledgements are waiting for this commit
            return False
        found = self._find(tx, self._shares, self._places(), None)
        started = self._start_fairly(found.rows)
        if found.is_all and started == len(found.rows) and found.next_due is None:
            del tx.signals[signal]  # nothing is left to wake for
        return started > 0

    def _find(self, tx: Tx, shares: FairShare, places: int, only: Only | None) -> _Found:
        """The oldest due rows and, where those may hide a fairer choice, each source's oldest."""
        oldest, last = self.lanes.ready(tx, _PAGE, only), self._last_source
        rows = {row.id: row for row in oldest if row.due <= tx.steady}
        next_due = next((row.due for row in oldest if row.id not in rows), None)
        if len(rows) < _PAGE or only:
            return _Found(list(rows.values()), len(rows) < _PAGE, next_due, last)
        pages, page = self.lanes.due_by_source(tx, _PAGE, last), oldest
        first_in_line: set[str] = set()
        while page:
            first_in_line.update(filter(shares.is_first_in_line, {row.source for row in page}))
            if len(first_in_line) >= places:
                break
            if page := next(pages, []):
                rows |= {row.id: row for row in page}
                last = page[-1].source
        by_age = sorted(rows.values(), key=lambda row: row.due)
        return _Found(by_age, False, self.lanes.next_due(tx), last)

    def _in_order(self, rows: list[Ready]) -> list[Ready]:
        return rows

    def _start_fairly(self, rows: list[Ready]) -> int:
        """Returns how many started."""
        before, places = len(self.busy), max(self._places(), 0)
        for row in islice(self._shares.in_turn(r for r in rows if r.id not in self.busy), places):
            self._start(row)
            if len(self.busy) - before >= _SLICE and not row.source.startswith(CHAT):
                break  # a person would wait behind a wide slice of a flood
        return len(self.busy) - before

    def _places(self) -> int:
        """How many rows may start now."""
        usual = _SLICE if self._store.shared else _CHAT_SLICE
        return min(self._capacity() - len(self.busy), _THIN_SLICE if self.is_crowded() else usual)

    def _start(self, row: Ready) -> None:
        def done(worker: asyncio.Task[None]) -> None:
            del self.busy[row.id]
            self._shares.give_back(row.source)
            error = None if worker.cancelled() else worker.exception()
            if error and not isinstance(error, Superseded):
                log.error("worker failed", queue=self.lanes.topic.name, row=row.id, exc_info=error)
                # Its row may still be ready, and would fail again at once.
                worker.get_loop().call_later(LOOK_SECONDS, self._after_failure)
            else:
                self._on_worker_freed()

        self._has_worked = True
        self._shares.take(row.source)
        # With a new context, or its logs would name the request that happened to start it.
        self.busy[row.id] = asyncio.create_task(self._work(row.id, row.room), context=Context())
        self.busy[row.id].add_done_callback(done)

    def _after_failure(self) -> None:
        self._has_backlog = True
        self._on_worker_freed()

    def _on_worker_freed(self) -> None:
        if self._has_backlog or self._store.shared:  # or else every ready row was signalled
            self._wake.set()

    def _on_signal(self, signal: Signal) -> None:
        self._wake.set()
