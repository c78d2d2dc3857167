"""Lets coroutines wait for the store's signals."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from store.engine import Store
from store.sql import Signal

Interest = tuple[str, str | None]  # a topic and a key; None for every key

_MOST_KEPT = 1000
_MISSED = ("missed", "")  # anything may have changed: other nodes' signals were lost


class Watch(asyncio.Event):
    """Set by each signal that it watches for."""

    def __init__(self) -> None:
        super().__init__()
        self._signals: dict[Signal, None] = {}

    def note(self, signal: Signal) -> None:
        """A reader that falls behind is told only the topic, so that memory stays bounded."""
        self._signals[signal if len(self._signals) < _MOST_KEPT else (signal[0], "")] = None
        self.set()

    async def take(self) -> list[Signal]:
        """The signals since the last call, each once. Waits for one."""
        await self.wait()
        self.clear()
        signals, self._signals = self._signals, {}
        return list(signals)

    async def take_within(self, seconds: float) -> list[Signal]:
        """Like `take`, but gives none if none comes in time."""
        try:
            async with asyncio.timeout(seconds):
                return await self.take()
        except TimeoutError:
            return []


class Changes:
    def __init__(self, store: Store) -> None:
        self._watchers: dict[Interest, set[Watch]] = defaultdict(set)
        self.closing = False
        store.listeners.append(self.announce)

    @contextmanager
    def watch(
        self, topic: str, key: str | None = None, *, also: Iterable[Interest] = ()
    ) -> Iterator[Watch]:
        """An event that each such signal sets. Watch first, then read, so that none is missed."""
        watch, interests = Watch(), {(topic, key), *also}
        for interest in interests:
            self._watchers[interest].add(watch)
        try:
            yield watch
        finally:
            for interest in interests:
                self._watchers[interest].discard(watch)
                if not self._watchers[interest]:
                    del self._watchers[interest]

    def close(self) -> None:
        """Wake every watcher, so that endless streams can end before the server does."""
        self.closing = True
        self.announce(_MISSED)

    def announce(self, signal: Signal) -> None:
        """Tell this process's watchers."""
        if signal == _MISSED:
            for (topic, key), watches in self._watchers.items():
                for watch in watches:
                    watch.note((topic, key or ""))
        for interest in (signal, (signal[0], None)):
            for watch in self._watchers.get(interest, ()):
                watch.note(signal)
