"""Lets coroutines wait for the store's signals."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from store.engine import Store
from store.signals import MISSED, K, Signal, Topic

_MAX_KEPT = 1000


class Watch(asyncio.Event):
    """Set by each signal that it watches for."""

    def __init__(self) -> None:
        super().__init__()
        self._signals: dict[Signal, None] = {}

    def note(self, signal: Signal) -> None:
        """A reader that falls behind is told only the topic, so that memory stays bounded."""
        self._signals[signal if len(self._signals) < _MAX_KEPT else (signal[0], None)] = None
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
        self._watchers: dict[Signal, set[Watch]] = defaultdict(set)
        self.closing = False
        store.listeners.append(self.announce)

    @contextmanager
    def watch(
        self, topic: Topic[K], key: K | None = None, *, also: Iterable[Signal] = ()
    ) -> Iterator[Watch]:
        """An event that these signals set. Watch first, then read, so that none is missed."""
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
        self.announce((MISSED, None))

    def announce(self, signal: Signal) -> None:
        """Tell this process's watchers."""
        if signal[0] is MISSED:
            for interest, watches in self._watchers.items():
                for watch in watches:
                    watch.note(interest)
        for interest in (signal, (signal[0], None)):
            for watch in self._watchers.get(interest, ()):
                watch.note(signal)
