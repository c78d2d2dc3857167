"""Shows a reply in the making. It is only a preview: the final text goes through the outbox.

A preview that is a message is listed in the store before it shows any text, and until a reply
claims it. Another attempt at the turn takes it over. If the turn ends or waits without a reply, a
short line replaces it.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import structlog

from channels.protocol import ChatAccount, Drafter, PreviewMessage, is_drafter
from crewgate.message import Address, Outbound
from crewgate.phrases import Phrase
from gateway.core.accounts import Accounts
from gateway.core.cancelling import cancel_all
from gateway.core.capability import Capability
from gateway.core.changes import Changes
from gateway.core.outbox_sender import PREVIEW, Plan, plan
from gateway.streaming.typing_indicators import TypingIndicators, is_at_work
from gateway.team.loading import CurrentTeam
from store import outbox, tasks
from store.engine import Store
from store.outbox import Post
from store.signals import PREVIEW_SHOWN
from store.slots import OpenPreview, fill_slot, open_previews, slots
from store.sql import Tx
from store.tasks import Task, TurnPayload

log = structlog.get_logger()

TIDY_SECONDS = 0.5  # between looks, while any preview is showing
TYPING_AFTER_SECONDS = 0.2  # a reply that comes sooner gets no typing indicator
CLOSING_SECONDS = 5.0
SLOWING = 1.15  # each update waits longer, so that the capped number lasts through a long reply
_NOTHING = Phrase("*Nothing to add.*", "*没有要补充的。*")
_UNFINISHED = Phrase("*Not finished.*", "*未完成。*")
_LATER = Phrase("*To be continued below.*", "*后续见下文。*")


class PlatformPreview:
    def __init__(self, previews: "Previews", task: Task, channel: Drafter) -> None:
        self._previews, self._store, self._task = previews, previews.store, task
        self.streams = channel.draft(Outbound(task.origin.address, ""), "").most_updates > 0
        self._slot = self._text = self._tool = self._handle = ""
        self._changed, self._ending = asyncio.Event(), asyncio.Event()
        self._showing: asyncio.Task[None] | None = None
        self._timer = asyncio.get_running_loop().call_later(TYPING_AFTER_SECONDS, self._start)
        if task.fence > 1:  # there may be a preview to take over
            self._start()

    @property
    def watcher(self) -> "PlatformPreview":
        return self

    def text(self, so_far: str) -> None:
        if so_far:
            self._text, self._tool = so_far, ""
            self._changed.set()

    def tool(self, name: str) -> None:
        self._tool = name
        self._changed.set()

    async def close(self) -> str:
        """A call under way may finish, or it could overwrite the reply."""
        self._timer.cancel()
        self._ending.set()
        self._changed.set()
        if self._showing:
            await asyncio.wait([self._showing], timeout=CLOSING_SECONDS)
            if self._handle:  # else a message may be on its way, which must still be listed
                self._showing.cancel()
        return self._slot if self._handle else ""

    def _start(self) -> None:
        self._timer.cancel()
        self._showing = self._previews.start(self._show(), self._task)

    def _plan(self, tx: Tx) -> tuple[str, Plan]:
        task, team = self._task, self._previews.current.team
        name, origin = team.config.label_of(task.agent), task.origin
        shown = open_previews.get(tx, task.id)
        slot = shown.slot if shown else f"{PREVIEW}{task.id}:{task.fence}"
        post = Post(origin.address, "", task.agent, name, reply_to=origin.asked_in, slot=slot)
        return slot, plan(tx, team, post)

    async def _show(self) -> None:
        task, previews = self._task, self._previews
        self._slot, planned = await self._store.run(self._plan)
        address, self._handle = planned.outbound.address, planned.replaces
        channel = previews.accounts.channel(address.channel, address.account)
        if self._ending.is_set() or not is_drafter(channel):
            return
        draft = channel.draft(planned.outbound, self._handle)
        if task.parent is None and task.turn == 1:
            previews.start(previews.signs.give(task, planned.outbound, draft, self._ending))
        for update in range(draft.most_updates):
            await self._pause(draft.pace * SLOWING**update)  # so a quick reply has no preview
            if not self._ending.is_set():
                await self._changed.wait()
            if update == 0 and (self._handle or await self._may_post(address)):
                await self._prepare(draft, address)
            if self._ending.is_set():
                return
            await self._hold()
            self._changed.clear()
            text = "\n\n".join(filter(None, (self._text, self._tool and f"⚙ `{self._tool}` …")))
            await draft.show(text)

    async def _hold(self) -> None:
        """A worker that has lost its claim must not write over its successor's answer."""
        if self._store.shared:
            await self._store.run(lambda tx: tasks.lanes.hold(tx, self._task))

    async def _pause(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._ending.wait()

    async def _may_post(self, address: Address) -> bool:
        """Waits for the chat's posts, which a new message must not overtake."""
        while not self._ending.is_set():
            if not await self._store.run(outbox.lanes.is_busy, address.room):
                return not self._ending.is_set()
            await self._pause(TIDY_SECONDS)
        return False

    async def _prepare(self, draft: PreviewMessage, address: Address) -> None:
        def note(tx: Tx) -> None:
            fill_slot(tx, address, self._slot, self._handle)
            open_previews.put(tx, OpenPreview(self._task.id, self._slot))
            tx.signal(PREVIEW_SHOWN)

        await self._hold()
        while not self._ending.is_set() and (handle := await draft.prepare()) != self._handle:
            self._handle = handle
            await self._store.retry_idempotent(note)


class Previews(Capability):
    def __init__(
        self, store: Store, current: CurrentTeam, changes: Changes, accounts: Accounts
    ) -> None:
        self.store, self.current = store, current
        self._changes, self.accounts = changes, accounts
        self.signs = TypingIndicators(store, accounts)
        self._jobs: dict[asyncio.Task[None], int | None] = {}  # with the task that each previews

    def preview(self, task: Task) -> PlatformPreview | None:
        address = task.origin.address
        account = self.current.team.config.account(address.channel, address.account)
        awaited = (
            TurnPayload.of(task).speaks and task.origin.asked_in
        )  # not a heartbeat or an event
        if awaited and isinstance(account, ChatAccount) and account.streaming:
            channel = self.accounts.channel(address.channel, address.account)
            return PlatformPreview(self, task, channel) if is_drafter(channel) else None
        return None

    def start(
        self, work: Coroutine[Any, Any, None], task: Task | None = None
    ) -> asyncio.Task[None]:
        def done(job: asyncio.Task[None]) -> None:
            del self._jobs[job]
            if not job.cancelled() and (error := job.exception()):
                log.info("preview ended early", error=type(error).__name__)

        self._jobs[job := asyncio.create_task(work)] = task.id if task else None
        job.add_done_callback(done)
        return job

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self.signs.sweep())
            group.create_task(self._keep_tidying())

    async def close(self) -> None:
        if self._jobs:
            await asyncio.wait(self._jobs, timeout=CLOSING_SECONDS)
        await cancel_all(self._jobs)

    async def _keep_tidying(self) -> None:
        store = self.store
        with self._changes.watch(PREVIEW_SHOWN) as shown:
            while True:
                if not (listed := await store.retry_idempotent(open_previews.all)):
                    await shown.take()
                showing = set(self._jobs.values())  # a stopped turn's last update may be under way
                idle = (each.task for each in listed if each.task not in showing)
                await asyncio.gather(*(store.retry_idempotent(self._tidy, task) for task in idle))
                await asyncio.sleep(TIDY_SECONDS)

    def _tidy(self, tx: Tx, task_id: int) -> None:
        if (task := tasks.get(tx, task_id)) and not is_at_work(task):
            tx.lock(task.room)
            task = tasks.get(tx, task.id)
        if is_at_work(task):
            return
        shown = open_previews.get(tx, task_id)
        open_previews.drop(tx, task_id)
        if task and shown and slots.get(tx, task.origin.address.room, shown.slot):
            team, silent = self.current.team, task.state == "done" and not task.result
            line = _UNFINISHED if task.state in ("failed", "stopped") else _LATER
            text = team.crew.say(_NOTHING if silent else line)
            name = team.config.label_of(task.agent)
            outbox.add(tx, Post(task.origin.address, text, name=name, slot=shown.slot))
