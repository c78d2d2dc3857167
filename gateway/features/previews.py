"""Shows a reply in the making. It is only a preview: the final text goes through the outbox.

A preview that is a message is listed in the store until a reply claims it. Another attempt at the
turn takes it over. If the turn ends or waits without a reply, a short line replaces it.
"""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

import structlog

from channels.protocol import ChatAccount, Draft, Drafter
from crewgate.message import Address
from crewgate.phrases import Phrase
from gateway.features import Feature
from gateway.platforms.delivery import PREVIEW, Plan, fill_slot, in_slot, plan
from store import facts, outbox, tasks
from store.outbox import PREVIEWS, Post
from store.sql import Tx
from store.tasks import Task

if TYPE_CHECKING:
    from gateway.runtime import Gateway

log = structlog.get_logger()

TIDY_SECONDS = 0.5  # between looks, while any preview is showing
_SILENCE = "NO_REPLY"
_CLOSING_SECONDS = 5.0
_SLOWING = 1.15  # each update waits longer, so that the capped number lasts through a long reply
_NOTHING = Phrase("*Nothing to add.*", "*没有要补充的。*")
_UNFINISHED = Phrase("*Not finished.*", "*未完成。*")
_LATER = Phrase("*To be continued below.*", "*后续见下文。*")


class PlatformPreview:
    streams = True

    def __init__(self, gateway: "Gateway", task: Task) -> None:
        self._gateway, self._task = gateway, task
        self._slot = self._text = self._tool = self._message_id = ""
        self._changed, self._ending = asyncio.Event(), asyncio.Event()
        self._showing = asyncio.create_task(self._show())

    @property
    def watcher(self) -> "PlatformPreview":
        return self

    def text(self, so_far: str) -> None:
        if not _SILENCE.startswith(so_far.strip("*_` \n.。!").upper()):
            self._text, self._tool = so_far, ""
            self._changed.set()

    def tool(self, name: str) -> None:
        self._tool = name
        self._changed.set()

    async def close(self) -> str:
        """A call under way may finish, or the message that it makes would be left behind."""
        self._ending.set()
        self._changed.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._showing, _CLOSING_SECONDS)
        return self._slot if self._message_id else ""

    def _plan(self, tx: Tx) -> tuple[str, Plan]:
        task, team = self._task, self._gateway.team
        name, origin = team.config.label_of(task.agent), task.origin
        slot = facts.get(tx, PREVIEWS, str(task.id)) or f"{PREVIEW}{task.id}:{task.fence}"
        post = Post(origin.address, "", task.agent, name, reply_to=origin.asked_in, slot=slot)
        return slot, plan(tx, team, post)

    def _note_shown(self, tx: Tx, address: Address) -> None:
        fill_slot(tx, address, self._slot, self._message_id)
        facts.put(tx, PREVIEWS, str(self._task.id), self._slot)
        tx.signal(PREVIEWS)

    async def _show(self) -> None:
        try:
            self._slot, planned = await self._gateway.store.run(self._plan)
            address, self._message_id = planned.outbound.address, planned.replaces
            channel = self._gateway.accounts.channel(address.channel, address.account)
            if isinstance(channel, Drafter):
                await self._run(channel.draft(planned.outbound, planned.replaces), address)
        except Exception as error:
            log.info("preview ended early", error=type(error).__name__)

    async def _run(self, draft: Draft, address: Address) -> None:
        just_asked = self._task.parent is None and self._task.turn == 1
        sign = asyncio.create_task(draft.seen() if just_asked else asyncio.sleep(0))
        try:
            self.streams = draft.most_updates > 0
            for update in range(draft.most_updates):
                if not await self._next_update(draft.pace * _SLOWING**update):
                    return
                await self._update(draft, address)
            await self._ending.wait()
        finally:
            await asyncio.wait([sign], timeout=0.05)
            sign.cancel()
            await asyncio.gather(sign, return_exceptions=True)
            await draft.close()

    async def _next_update(self, pause: float) -> bool:
        """Pausing first means that a quick reply costs no preview at all."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ending.wait(), pause)
        await self._changed.wait()
        return not self._ending.is_set()

    async def _update(self, draft: Draft, address: Address) -> None:
        store = self._gateway.store
        if not self._message_id and await store.run(outbox.lanes.is_busy, address.room):
            return  # a new message must not overtake the chat's posts
        self._changed.clear()
        text = "\n\n".join(filter(None, (self._text, self._tool and f"⚙ `{self._tool}` …")))
        if (shown := await draft.show(text)) and shown != self._message_id:
            self._message_id = shown
            await store.insist(self._note_shown, address)


class Previews(Feature):
    def preview(self, task: Task) -> PlatformPreview | None:
        address = task.origin.address
        account = self.gateway.team.config.account(address.channel, address.account)
        awaited = task.data.get("speaks") and task.origin.asked_in  # not a heartbeat or an event
        if awaited and isinstance(account, ChatAccount) and account.streaming:
            return PlatformPreview(self.gateway, task)
        return None

    async def run(self) -> None:
        store = self.gateway.store
        with self.gateway.changes.watch(PREVIEWS) as shown:
            while True:
                if not (showing := await store.insist(facts.in_scope, PREVIEWS)):
                    await shown.take()
                busy = self.gateway.task_pump.busy  # a stopped turn's last update may be under way
                idle = (task for task in showing if int(task) not in busy)
                await asyncio.gather(*(store.insist(self._tidy, task) for task in idle))
                await asyncio.sleep(TIDY_SECONDS)

    def _tidy(self, tx: Tx, key: str) -> None:
        if task := tasks.get(tx, int(key)):
            tx.lock(task.room)
            task = tasks.get(tx, task.id)
        if task and task.state in ("ready", "running"):
            return
        slot = facts.get(tx, PREVIEWS, key)
        facts.drop(tx, PREVIEWS, key)
        if task and slot and in_slot(tx, task.origin.address, slot):
            team, silent = self.gateway.team, task.state == "done" and not task.result
            line = _UNFINISHED if task.state in ("failed", "stopped") else _LATER
            text, name = (
                team.crew.say(_NOTHING if silent else line),
                team.config.label_of(task.agent),
            )
            outbox.add(tx, Post(task.origin.address, text, name=name, slot=slot))


FEATURE = Previews
