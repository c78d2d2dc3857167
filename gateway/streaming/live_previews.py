"""Replies in the making, for those who watch a local room. With nobody watching, none streams.

The watcher and the worker may be on different nodes, so both speak through the store's signals.
"""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING

from agents.silence import may_become_silence
from crewgate.message import LOCAL
from gateway.core.capability import Capability
from store.sql import Signal
from store.tasks import Task

if TYPE_CHECKING:
    from gateway.core.runtime import Gateway

DRAFT = "draft"  # the topic to watch; its key is the room
_WATCHING, _WRITTEN = "watching", "written"  # between nodes
_PACE = 0.05
_REMINDER_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class LivePreview:
    room: str
    task: int
    request: str
    agent: str
    text: str = ""
    tool: str = ""  # the one that is running


class LivePreviewWriter:
    """The preview of one turn."""

    def __init__(self, drafts: "LivePreviews", task: Task) -> None:
        self._drafts = drafts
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
        self._show(replace(self._blank, text="" if may_become_silence(so_far) else so_far))

    def tool(self, name: str) -> None:
        if self.streams:
            self._show(replace(self._blank, tool=name))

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
            self._drafts.gateway.store.announce(_WRITTEN, json.dumps(astuple(self._draft)))
            self._pause = asyncio.get_running_loop().call_later(_PACE, self._tell)


class LivePreviews(Capability):
    def __init__(self, gateway: "Gateway") -> None:
        super().__init__(gateway)
        self._watched: dict[str, dict[int, LivePreview]] = {}  # the rooms watched here, by task
        self._watchers: list[str] = []  # their rooms
        self._elsewhere: dict[str, float] = {}  # until when a room counts as watched
        gateway.store.listeners.append(self._on_signal)

    def preview(self, task: Task) -> LivePreviewWriter | None:
        if task.origin.address.channel == LOCAL and task.data.get("speaks"):
            return LivePreviewWriter(self, task)
        return None

    @contextmanager
    def watching(self, *rooms: str) -> Iterator[None]:
        self._watchers += rooms
        for room in rooms:
            self._watched.setdefault(room, {})
            self._tell_of_watcher(room)
        try:
            yield
        finally:
            for room in rooms:
                self._watchers.remove(room)
                if room not in self._watchers:
                    del self._watched[room]

    def is_watched(self, room: str) -> bool:
        return room in self._watched or self._elsewhere.get(room, 0) > time.monotonic()

    def in_room(self, room: str) -> list[LivePreview]:
        return list(self._watched.get(room, {}).values())

    async def run(self) -> None:
        while self.gateway.settings.redis_url:
            await asyncio.sleep(_REMINDER_SECONDS)
            now = time.monotonic()
            self._elsewhere = {room: end for room, end in self._elsewhere.items() if end > now}
            for room in self._watched:
                self._tell_of_watcher(room)

    def _tell_of_watcher(self, room: str) -> None:
        self.gateway.store.announce(_WATCHING, f"{self.gateway.node} {room}")

    def _on_signal(self, signal: Signal) -> None:
        topic, key = signal
        if topic == _WATCHING:
            node, _, room = key.partition(" ")
            if node != self.gateway.node:
                self._elsewhere[room] = time.monotonic() + 2.5 * _REMINDER_SECONDS
        elif topic == _WRITTEN and (draft := LivePreview(*json.loads(key))).room in self._watched:
            if draft.text or draft.tool:
                self._watched[draft.room][draft.task] = draft
                self.gateway.changes.announce((DRAFT, draft.room))
            else:
                self._watched[draft.room].pop(draft.task, None)


FEATURE = LivePreviews
