"""Tells a chat that its answer will take a while."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from crewgate.message import LOCAL
from crewgate.phrases import Phrase
from orchestration.crew import Crew
from store import kv, outbox, tasks
from store.engine import Store, StoreUnavailable
from store.lanes import Superseded
from store.outbox import Post
from store.sql import Tx
from store.tasks import Task, TurnPayload

if TYPE_CHECKING:
    from agents.turn import TurnWatcher

SLOW_SECONDS = 45.0
WAIT_SLOT = "waiting:"  # marks these notices in a local chat: they are no part of an answer

_VISIBLE_PROGRESS = 200  # characters of a preview
_SLOW_REQUEST = kv.Namespace("slow request", str)  # by room: the last that it was told of
_SLOW = Phrase(
    "{who}'s model has not finished answering after {seconds:g} s. Still waiting; /stop ends it "
    "(request {request}).",
    "{who} 的模型 {seconds:g} 秒仍未答完，还在等待；发送 /stop 可结束（请求 {request}）。",
)


def tell_of_wait(tx: Tx, task: Task, text: str) -> None:
    address = task.origin.address
    if address.on_platform or address.channel == LOCAL:
        slot = "" if address.on_platform else f"{WAIT_SLOT}{tasks.new_id()}"
        outbox.add(tx, Post(address, text, slot=slot), task)


class SlowModel:
    """Tells the chat when a model is slow. It passes the turn's progress on to the preview."""

    def __init__(self, crew: Crew, task: Task, store: Store, preview: "TurnWatcher | None") -> None:
        self._crew, self._task, self._store, self._preview = crew, task, store, preview
        self._timer: asyncio.TimerHandle | None = None
        self._telling: asyncio.Task[None] | None = None
        self._shown = 0
        self.written = ""  # what the preview was last given

    @property
    def streams(self) -> bool:
        return bool(self._preview and self._preview.streams)

    def text(self, so_far: str) -> None:
        if self._preview:
            self._preview.text(so_far)
            self.written = so_far
        if self._timer and abs(len(so_far) - self._shown) >= _VISIBLE_PROGRESS:
            self._restart(len(so_far))

    def tool(self, name: str) -> None:
        if self._preview:
            self._preview.tool(name)

    @asynccontextmanager
    async def during_model_call(self) -> AsyncIterator[None]:
        task = self._task
        payload = TurnPayload.of(task)
        if not payload.heartbeat and (payload.speaks or task.origin.sender):
            self._restart(0)
        try:
            yield
        finally:
            if self._timer:
                self._timer.cancel()
                self._timer = None  # a coding agent's text may come after its call has ended
            if self._telling:  # so that it comes before the answer
                await self._telling

    def _restart(self, shown: int) -> None:
        if self._timer:
            self._timer.cancel()
        self._shown = shown
        self._timer = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._on_timeout)

    def _on_timeout(self) -> None:
        async def tell() -> None:
            with suppress(Superseded, StoreUnavailable):
                await self._store.run(self._tell)

        self._telling = self._telling or asyncio.create_task(tell())

    def _tell(self, tx: Tx) -> None:
        """Once for a request, however many tasks it has."""
        crew, task = self._crew, self._task
        tasks.lanes.hold(tx, task)
        if _SLOW_REQUEST.change(tx, task.room, task.request):
            who = crew.config.label_of(task.agent)
            text = crew.say(_SLOW, who=who, seconds=SLOW_SECONDS, request=task.request)
            tell_of_wait(tx, task, text)
