"""A running task's view of its journal. `store/journal_entries.py` has the kinds of entry."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Concatenate, ParamSpec, TypeVar

from store import journal, tasks
from store.engine import Store
from store.journal_entries import AsideEntry, Entry, InputEntry
from store.sql import Tx
from store.tasks import Task

P = ParamSpec("P")
T = TypeVar("T")


class Journal:
    """Writes are held back and committed with the task's next transition."""

    def __init__(self, store: Store, task: Task, entries: list[Entry]) -> None:
        self.store, self.task, self.entries = store, task, entries
        self.history = task.history
        # Entered for as long as a model is being asked.
        self.during_model_call: Callable[[], AbstractAsyncContextManager[None]] = nullcontext
        self._pending: list[Callable[[Tx], object]] = []

    async def side_request(self, purpose: str, text: str) -> "Journal":
        """A history of one message, for a model call that is not part of the conversation."""
        return await self._side(purpose, [InputEntry(text)])

    async def aside(self, purpose: str, text: str, before: int) -> "Journal":
        """A side request that follows this history's entries up to the one with the id `before`."""
        entry = AsideEntry(text, history=self.history, last=self.last_id, before=before)
        return await self._side(purpose, entry.after(self.entries))

    async def _side(self, purpose: str, entries: list[Entry]) -> "Journal":
        entry, side = entries[-1], self.with_entries(entries)
        entry.task, entry.turn = self.task.id, journal.NO_TURN
        side.history = f"/{purpose}|{tasks.new_id()}"
        await side.commit(journal.add, side.history, entry)
        return side

    def with_entries(self, entries: list[Entry]) -> "Journal":
        """A view with other entries. It shares our pending writes, so either commits them all."""
        view = Journal(self.store, self.task, entries)
        view.history, view._pending, view.during_model_call = (
            self.history,
            self._pending,
            self.during_model_call,
        )
        return view

    @property
    def last_id(self) -> int:
        """The newest entry is the last, unless it is the summary, which is always the first."""
        return max(self.entries[0].id, self.entries[-1].id) if self.entries else 0

    def this_turn(self) -> list[Entry]:
        task, turn = self.task.id, self.task.turn
        return [e for e in self.entries if e.task == task and e.turn == turn]

    async def reload(self) -> None:
        """Commit the pending writes, and load the history again from its latest summary."""
        task = self.task
        self.entries = await self.commit(journal.load_for_turn, self.history, task.id, task.turn)

    def write(self, tx: Tx, entry: Entry) -> None:
        """Store an entry of this turn, without adding it to `entries`."""
        entry.task, entry.turn = self.task.id, self.task.turn
        journal.add(tx, self.history, entry)

    def add(self, entry: Entry) -> None:
        entry.task, entry.turn = self.task.id, self.task.turn
        self.entries.append(entry)
        # This is progress, so a later outage is waited out afresh.
        self.task.attempt.outage = self.task.attempt.parked = None
        self.later(journal.add, self.history, entry)

    def later(
        self, write: Callable[Concatenate[Tx, P], object], /, *args: P.args, **kwargs: P.kwargs
    ) -> None:
        self._pending.append(lambda tx: write(tx, *args, **kwargs))

    async def flush(self) -> None:
        await self.commit(lambda _: None)

    async def commit(
        self, transition: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run the pending writes and the transition together, if this worker has the task."""
        pending = self._pending.copy()
        self._pending.clear()

        def together(tx: Tx) -> T:
            tasks.lanes.hold(tx, self.task)
            for write in pending:
                write(tx)
            return transition(tx, *args, **kwargs)

        return await self.store.run_retrying(together)
