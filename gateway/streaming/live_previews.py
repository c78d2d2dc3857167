"""Replies in the making, for those who watch a local room. With nobody watching, none streams.

The watcher and the worker may be on different nodes, so both speak through the store's signals.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from crewgate.message import LOCAL
from gateway.core.capability import Capability, Routers
from gateway.core.changes import Changes
from store.engine import Store
from store.signals import Signal, Topic
from store.tasks import Task, TurnPayload

LINGER_SECONDS = 3.0  # a room stays watched while its page is loaded again
_PACE = 0.05
_REMINDER_SECONDS = 10.0


class LivePreview(NamedTuple):
    room: str
    task: int
    request: str
    agent: str
    text: str = ""
    tool: str = ""  # the one that is running


class _Watcher(NamedTuple):
    node: str
    room: str


DRAFT = Topic("draft", str)  # by room, for the watchers in this process
_WATCHING, _WRITTEN = Topic("watcher", _Watcher), Topic("written", LivePreview)  # between nodes


class LivePreviewWriter:
    """The preview of one turn."""

    def __init__(self, drafts: "LivePreviews", store: Store, task: Task) -> None:
        self._drafts, self._store = drafts, store
        self._blank = self._draft = self._told = LivePreview(
            task.room, task.id, task.request, task.agent
        )
        self._pause: asyncio.TimerHandle | None = None

    @property
    def watcher(self) -> "LivePreviewWriter":
        return self

    @property
    def streams(self) -> bool:
        return self._drafts.is_watched(self._blank.room)

    def text(self, so_far: str) -> None:
        self._show(self._blank._replace(text=so_far))

    def tool(self, name: str) -> None:
        if self.streams:
            self._show(self._blank._replace(tool=name))

    async def close(self) -> str:
        self._draft = self._blank
        if self._pause:
            self._pause.cancel()
        self._tell()
        return ""

    def _show(self, draft: LivePreview) -> None:
        self._draft = draft
        if self._pause is None:
            self._tell()

    def _tell(self) -> None:
        self._pause = None
        if self._draft != self._told:
            self._told = self._draft
            self._store.announce(_WRITTEN, self._draft)
            self._pause = asyncio.get_running_loop().call_later(_PACE, self._tell)


class LivePreviews(Capability):
    def __init__(self, store: Store, changes: Changes, node: str, in_cluster: bool) -> None:
        self._store, self._changes = store, changes
        self._node, self._in_cluster = node, in_cluster
        # By room and task, watched here or not: any node may be asked for the room's page.
        self._written: dict[str, dict[int, LivePreview]] = {}
        self._watchers: Counter[str] = Counter()  # by room
        self._elsewhere: dict[str, float] = {}  # until when a room counts as watched
        self._store.listen(self._on_signal, _WATCHING, _WRITTEN)

    def preview(self, task: Task) -> LivePreviewWriter | None:
        if task.origin.address.channel == LOCAL and TurnPayload.of(task).speaks:
            return LivePreviewWriter(self, self._store, task)
        return None

    @contextmanager
    def watching(self, *rooms: str, lingers: bool = False) -> Iterator[None]:
        def leave() -> None:
            self._watchers -= Counter(rooms)

        loop = asyncio.get_running_loop()
        self._watchers.update(rooms)
        for room in rooms:
            self._tell_of_watcher(room)
            if room in self._written:
                self._changes.announce((DRAFT, room))
        try:
            yield
        finally:
            if lingers and rooms:
                loop.call_later(LINGER_SECONDS, leave)
            else:
                leave()

    def is_watched(self, room: str) -> bool:
        return room in self._watchers or self._elsewhere.get(room, 0) > time.monotonic()

    def in_room(self, room: str) -> list[LivePreview]:
        return list(self._written.get(room, {}).values())

    async def run(self) -> None:
        while self._in_cluster:
            await asyncio.sleep(_REMINDER_SECONDS)
            now = time.monotonic()
            self._elsewhere = {room: end for room, end in self._elsewhere.items() if end > now}
            # A node that dies never ends its drafts.
            self._written = {r: each for r, each in self._written.items() if self.is_watched(r)}
            for room in self._watchers:
                self._tell_of_watcher(room)

    def _tell_of_watcher(self, room: str) -> None:
        self._store.announce(_WATCHING, _Watcher(self._node, room))

    def _on_signal(self, signal: Signal) -> None:
        if (watcher := _WATCHING.key_in(signal)) and watcher.node != self._node:
            self._elsewhere[watcher.room] = time.monotonic() + 2.5 * _REMINDER_SECONDS
        elif draft := _WRITTEN.key_in(signal):
            drafts = self._written.setdefault(draft.room, {})
            if draft.text or draft.tool:
                drafts[draft.task] = draft
                self._changes.announce((DRAFT, draft.room))
            else:
                drafts.pop(draft.task, None)
                if not drafts:
                    del self._written[draft.room]

    def routes(self) -> Routers:
        from gateway.streaming import routes

        return [routes.router]
