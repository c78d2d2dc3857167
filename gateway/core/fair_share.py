"""Shares a process's workers among the sources of its work.

A free worker goes to the source that holds the fewest. Running work is never interrupted, so some
workers are kept in reserve: the more a source holds, the more of the reserve it must leave free.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from copy import copy
from heapq import heappop, heappush

from store.lanes import CHAT, Ready

_RESERVE = 0.2  # of the workers
_MAX_REMEMBERED = 256


class FairShare:
    def __init__(self, capacity: Callable[[], int]) -> None:
        self._capacity = capacity
        self._held: Counter[str] = Counter()
        self._served: dict[str, int] = {}  # the latest sources: when each last got a worker
        self._starts = self._busy = self._in_background = 0

    def allows(self, source: str) -> bool:
        capacity, held = self._capacity(), self._held[source]
        reserve = round(capacity * _RESERVE)
        # However many sources flood, the last workers are for people in chats.
        if not source.startswith(CHAT) and self._in_background >= reserve / 4:
            held += 1
        return capacity - self._busy > math.ceil(reserve * held / (held + 1))

    def is_first_in_line(self, source: str) -> bool:
        """Whether no other source could have a better claim to a worker."""
        return self._rank(source) == (0, 0) and self.allows(source)

    def take(self, source: str) -> None:
        self._count(source, 1)
        self._starts += 1
        self._served.pop(source, None)
        self._served[source] = self._starts
        if len(self._served) > _MAX_REMEMBERED:
            del self._served[next(iter(self._served))]

    def give_back(self, source: str) -> None:
        self._count(source, -1)

    def snapshot(self) -> "FairShare":
        """For a transition to read, which may run on another thread."""
        same = copy(self)
        same._held, same._served = self._held.copy(), self._served.copy()
        return same

    def in_turn(self, rows: Iterable[Ready]) -> Iterable[Ready]:
        """The rows that may start, fairest first. `take` for each before asking for the next."""
        queues: dict[str, deque[Ready]] = defaultdict(deque)
        for row in rows:
            queues[row.source].append(row)
        line = sorted((self._rank(source), place, source) for place, source in enumerate(queues))
        while line:
            _, place, source = heappop(line)
            if self.allows(source):
                yield queues[source].popleft()
                if queues[source]:
                    heappush(line, (self._rank(source), place, source))

    def _rank(self, source: str) -> tuple[int, int]:
        return self._held.get(source, 0), self._served.get(source, 0)

    def _count(self, source: str, change: int) -> None:
        self._held[source] += change
        self._busy += change
        self._in_background += 0 if source.startswith(CHAT) else change
        if not self._held[source]:
            del self._held[source]
