"""Fetches messages missed while offline, from platforms that keep history but do not redeliver."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal
from typing import Protocol, TypeVar

import structlog

from channels.incoming import skipping_unreadable
from channels.protocol import Port
from crewgate.errors import DeliveryError
from crewgate.message import Departure, Inbound, InboundEvent

log = structlog.get_logger()

T = TypeVar("T")
Listed = TypeVar("Listed", bound=Inbound | Departure)

_CURSOR = "cursor:"
_OTHER_CHATS = "*"  # stands for every chat that has no cursor of its own
_CAUGHT_UP = "caught up"  # the key of the last session that caught up completely
_PAUSE = 5.0
LIVE_WAIT = 5.0  # how long a live message may wait for what its chat has missed


class History(Protocol):
    """A platform's message history. Message ids are numbers that rise with time, across chats."""

    def id_at(self, seconds: float) -> str: ...

    def chat_of(self, message: Inbound) -> str: ...

    async def chats(self, after: str) -> Iterable[str]:
        """The chats that may have a message after this id."""

    async def messages(self, chat: str, after: str) -> Iterable[Inbound | Departure]: ...


async def retry_rate_limited(call: Callable[[], Awaitable[T]]) -> T:
    """Retries after rate limits. Starting over at each one, a long history would never be read."""
    while True:
        try:
            return await call()
        except DeliveryError as error:
            if not error.wait:
                raise
            await asyncio.sleep(error.wait)


class Backlog:
    """Keeps a cursor for each chat: the id up to which no message is missing."""

    def __init__(self, port: Port, history: History) -> None:
        self._port, self._history = port, history
        self._cursors: dict[str, str] = {}
        self._behind: dict[str, None] = {}  # in the order in which to catch up
        self._filling: dict[str, asyncio.Task[None]] = {}
        self._waited_for: set[str] = set()
        self._connected = asyncio.Event()
        self._session = self._caught_up_session = ""

    @asynccontextmanager
    async def catching_up(self) -> AsyncIterator[None]:
        """Wraps a period of listening, and fetches each chat's missed messages in the background."""
        stored = await self._port.recall_all()
        self._caught_up_session = stored.get(_CAUGHT_UP, "")
        cursors = (name for name in stored if name.startswith(_CURSOR) and stored[name])
        self._cursors = {name.removeprefix(_CURSOR): stored[name] for name in cursors}
        latest_first = sorted(self._cursors, key=lambda chat: -Decimal(self._cursors[chat]))
        self._behind = dict.fromkeys(latest_first)
        if _OTHER_CHATS not in self._cursors:  # what was said before the first start is not for us
            await self._advance({_OTHER_CHATS: self._history.id_at(time.time())})
        work = asyncio.create_task(self._fill_all())
        try:
            yield
        finally:
            tasks = [work, *self._filling.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def connected(self, session: str = "", resumed: bool = False) -> None:
        """Starts the catch-up. Starting earlier would leave a gap before the first live message.

        A resumed session has replayed its events, so only an older gap is left to fill.
        """
        self._session = session
        if resumed and session == self._caught_up_session:
            self._behind.clear()
        self._connected.set()

    async def accept(self, inbound: Sequence[InboundEvent]) -> None:
        """Accepts live events, after a short wait for the missed messages of their chats."""
        if not inbound:
            return
        messages = (each for each in inbound if isinstance(each, Inbound) and _is_in_history(each))
        latest = {self._history.chat_of(each): each.id for each in _in_order(messages)}
        if _OTHER_CHATS in self._behind:
            await self._track(latest)
        if awaited := (latest.keys() & self._behind.keys()) - self._waited_for:
            self._waited_for |= awaited
            await asyncio.wait(list(map(self._start_filling, awaited)), timeout=LIVE_WAIT)
        await self._port.accept(*inbound)
        if latest:
            latest[_OTHER_CHATS] = max(latest.values(), key=Decimal)
        await self._advance({chat: to for chat, to in latest.items() if chat not in self._behind})

    async def _fill_all(self) -> None:
        await self._connected.wait()
        while self._behind:
            for chat in list(self._behind):
                if chat in self._behind:
                    await self._start_filling(chat)
                if chat in self._behind:
                    await asyncio.sleep(_PAUSE)
        if self._session != self._caught_up_session:
            await self._port.remember(_CAUGHT_UP, self._session)

    def _start_filling(self, chat: str) -> asyncio.Task[None]:
        if chat not in self._filling:
            self._filling[chat] = asyncio.create_task(self._try_to_fill(chat))
        return self._filling[chat]

    async def _try_to_fill(self, chat: str) -> None:
        try:
            await self._fill(chat)
            self._behind.pop(chat, None)
        except Exception as error:  # the platform or the store is down; try again next round
            log.info("catching up later", chat=chat, exc_info=error)
        finally:
            del self._filling[chat]

    async def _fill(self, chat: str) -> None:
        port, after = self._port, self._cursors[chat]
        missed: list[Inbound | Departure] = []
        try:
            with skipping_unreadable(port.channel, port.account):
                if chat == _OTHER_CHATS:
                    await self._track(await self._history.chats(after))
                else:
                    missed = _in_order(await self._history.messages(chat, after))
        except DeliveryError as error:
            if error.outcome == "absent":  # if the bot comes back, it starts afresh
                await port.remember(_CURSOR + chat, "")
                del self._cursors[chat]
            elif error.outcome == "rejected":
                account = f"{port.channel}.{port.account}"
                log.warning("cannot catch up", account=account, chat=chat, reason=str(error))
            else:
                raise
        for message in missed:
            await port.accept(message)
        if missed:
            await self._advance({chat: missed[-1].id})

    async def _track(self, chats: Iterable[str]) -> None:
        """Gives each chat without a cursor the shared one, and marks it as behind."""
        new = {chat: self._cursors[_OTHER_CHATS] for chat in chats if chat not in self._cursors}
        self._behind |= dict.fromkeys(new)
        await self._advance(new)

    async def _advance(self, cursors: Mapping[str, str]) -> None:
        for chat, to in cursors.items():
            self._cursors[chat] = max(self._cursors.get(chat, to), to, key=Decimal)
        writes = (self._port.remember(_CURSOR + chat, self._cursors[chat]) for chat in cursors)
        await asyncio.gather(*writes)


def _is_in_history(message: Inbound) -> bool:
    """Button presses and slash commands are not in history. Their ids are not numbers."""
    return message.id.replace(".", "", 1).isdecimal()


def _in_order(messages: Iterable[Listed]) -> list[Listed]:
    return sorted(messages, key=lambda each: Decimal(each.id))
