"""A running task's view of its journal.

| kind     | body                                                                |
|----------|---------------------------------------------------------------------|
| input    | `text`; `seen`, the last room message in it; `images`; `results`    |
|          | `spans`, where each message lies in the text                        |
| response | a model's response, whole, with the reasoning that it may need back |
|          | and `step`, `model`, `blind` (it refused the images before it)      |
| repair   | `text`: what was wrong with the last response; `fault`, in a word   |
| summary  | `text`, `seen`; `from`, the first entry that it does not stand for; |
|          | `clip`, the most that is shown of each result before it             |
| omission | `out`: the parts that later prompts lack; `told`, their names       |
| trial    | `out`: the parts that one call lacked                               |
| started  | `call`: a tool with side effects has begun                          |
| approved | `call`: a person has allowed it                                     |
| result   | `call`, `text`, `images`; `waited`, if the call polled              |

`call` is "<step>.<index>", since some servers reuse their ids.
"""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Concatenate, ParamSpec, TypeVar

from store import journal, outages, tasks
from store.engine import Store
from store.journal import Entry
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
        self.asking: Callable[[], AbstractAsyncContextManager[None]] = nullcontext
        self._pending: list[Callable[[Tx], object]] = []

    async def aside(self, purpose: str, text: str) -> "Journal":
        """A history of one message, for a question that is no part of the conversation.

        The two journals hold their writes together, so that either commits them all.
        """
        entry = Entry(self.task.id, journal.ASIDE, "input", {"text": text})
        book = self.showing([entry])
        book.history = f"/{purpose}|{tasks.new_id()}"
        await book.commit(journal.add, book.history, entry)
        return book

    def showing(self, entries: list[Entry]) -> "Journal":
        """This journal as one call is to see it. The two hold their writes together."""
        book = Journal(self.store, self.task, entries)
        book.history, book._pending, book.asking = self.history, self._pending, self.asking
        return book

    @property
    def last_id(self) -> int:
        """The newest entry is the last, unless it is the summary, which is always the first."""
        return max(self.entries[0].id, self.entries[-1].id) if self.entries else 0

    def this_turn(self) -> list[Entry]:
        return [e for e in self.entries if (e.task, e.turn) == (self.task.id, self.task.turn)]

    async def reload(self) -> None:
        """Commit the held writes, and take up the history as its latest summary leaves it."""
        task = self.task
        self.entries = await self.commit(journal.load_for_turn, self.history, task.id, task.turn)

    def add(self, kind: str, body: dict[str, Any]) -> None:
        self.entries.append(entry := Entry(self.task.id, self.task.turn, kind, body))
        self.task.data.pop("outage", None)  # progress: a later outage gets its own patience
        self.task.data.pop(outages.PARKED, None)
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
        """Run the held writes and the transition as one, if the task is still this worker's."""
        pending = self._pending.copy()
        self._pending.clear()

        def together(tx: Tx) -> T:
            tasks.lanes.hold(tx, self.task)
            for write in pending:
                write(tx)
            return transition(tx, *args, **kwargs)

        return await self.store.run_retrying(together)
