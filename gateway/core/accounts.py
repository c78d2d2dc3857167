"""Keeps each account's adapter running. One that fails is retried alone, for ever."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import structlog

from channels.protocol import Account, Bot, Channel
from crewgate.backoff import backoff
from crewgate.errors import CrewgateError
from crewgate.message import Inbound, InboundEvent, Recall
from crewgate.phrases import Language, Phrase, Reason
from gateway.core import roster
from gateway.core.cancelling import cancel_all
from gateway.core.cluster.leases import exclusively
from gateway.core.intake.accepting import Intake
from gateway.team.loading import CurrentTeam
from gateway.team.settings import Role
from store import kv
from store.engine import Store

log = structlog.get_logger()

_LONGEST_PAUSE = 30.0


@dataclass
class AccountConnection:
    """One account: its adapter, its health, and the adapter's port into the gateway."""

    store: Store
    current: CurrentTeam
    intake: Intake
    node: str
    channel: str
    account: str
    settings: Account
    adapter: Channel | None = None
    listener: asyncio.Task[None] | None = None
    up: bool = False
    since: float = field(default_factory=time.time)  # when `up` last changed
    fault: Reason | None = None
    last_heard: float | None = None
    uncounted_calls: int = 0
    standby: bool = False  # listening is another node's job, so `up` says nothing
    _chats: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)

    @property
    def language(self) -> Language:
        return self.current.team.config.language

    @property
    def commands(self) -> Mapping[str, Phrase]:
        return {name: command.help for name, command in self.intake.commands.items()}

    async def accept(self, *news: InboundEvent) -> None:
        self.last_heard = time.time()
        if not self.store.shared:
            return await self.intake.accept(self.channel, self.account, news)
        # A commit for each chat: one that locked several rooms would deadlock with other nodes'.
        by_chat: dict[str, list[InboundEvent]] = {}
        only_messages = all(isinstance(each, Inbound | Recall) for each in news)
        for each in news:
            chat = each.address.chat if only_messages and isinstance(each, Inbound | Recall) else ""
            by_chat.setdefault(chat, []).append(each)
        commits = (self._accept_in_turn(*pair) for pair in by_chat.items())
        for failure in filter(None, await asyncio.gather(*commits, return_exceptions=True)):
            raise failure
        return None

    async def _accept_in_turn(self, chat: str, news: list[InboundEvent]) -> None:
        """Transitions race on a shared store, and a chat's must commit in the order they came."""
        async with self._chats.setdefault(chat, asyncio.Lock()) if chat else nullcontext():
            await self.intake.accept(self.channel, self.account, news)

    async def connected(self, bot: Bot | None = None) -> None:
        if bot:
            await self.store.run(roster.note_bot, self.channel, self.account, bot)
        if not self.up:
            self.up, self.since, self.fault = True, time.time(), None
            log.info("connected", account=f"{self.channel}.{self.account}")

    async def recall(self, name: str) -> str | None:
        return await self.store.run(self._memory.get, name)

    async def recall_all(self) -> dict[str, str]:
        return await self.store.read(self._memory.all)

    async def remember(self, name: str, value: str) -> None:
        await self.store.run(self._memory.put, name, value)

    def now(self) -> float:
        return self.store.clock.now()

    def count_call(self) -> None:
        self.uncounted_calls += 1

    def open(self) -> Channel | None:
        if self.adapter is None:
            try:
                self.adapter = self.settings.open(self)
            except Exception as error:
                self._note_failure(error)
        return self.adapter

    async def listen(self) -> None:
        store = self.store
        if not (store.shared and self.settings.exclusive):
            return await self._keep_listening()

        async def take_over() -> None:
            self.standby, self.since = False, time.time()
            try:
                await self._keep_listening()
            finally:
                self.standby, self.up = True, False

        self.standby = True
        return await exclusively(store, self._memory.scope, self.node, take_over)

    async def _keep_listening(self) -> None:
        tries = 0
        while True:
            started = time.monotonic()
            try:
                if adapter := self.open():
                    return await adapter.listen()
            except Exception as error:
                self._note_failure(error)
            tries = 0 if time.monotonic() - started > _LONGEST_PAUSE else tries
            await asyncio.sleep(backoff(tries, _LONGEST_PAUSE))
            tries += 1

    async def stop_listening(self) -> None:
        if self.listener:
            await cancel_all([self.listener])
            self.listener = None

    async def close(self) -> None:
        await self.stop_listening()
        if self.adapter:
            await self.adapter.close()

    @property
    def error(self) -> str:
        return self.fault.en if self.fault else ""

    @property
    def _memory(self) -> kv.Namespace[str]:
        return kv.Namespace("account", str).within(self.channel, self.account)

    def _note_failure(self, error: Exception) -> None:
        if self.up:
            self.up, self.since = False, time.time()
        # An SDK's own words may quote a URL that holds the token.
        self.fault = (
            error.reason
            if isinstance(error, CrewgateError)
            else Reason.verbatim(type(error).__name__)
        )
        log.warning("account is down", account=f"{self.channel}.{self.account}", reason=self.error)


class Accounts:
    def __init__(
        self, store: Store, current: CurrentTeam, intake: Intake, node: str, role: Role
    ) -> None:
        self._store, self._current, self._intake = store, current, intake
        self._node, self._role = node, role
        self.lines: dict[tuple[str, str], AccountConnection] = {}

    def channel(self, channel: str, account: str) -> Channel | None:
        line = self.lines.get((channel, account))
        return line.open() if line else None

    async def follow_config(self) -> None:
        """Match the team's accounts, leaving alone those whose settings are unchanged."""
        wanted = {(c, name): each for c, name, each in self._current.team.config.accounts()}
        for key, line in list(self.lines.items()):
            if wanted.get(key) != line.settings:
                await self.lines.pop(key).close()
        standby = self._role == "worker"
        for key, settings in wanted.items():
            self.lines.setdefault(
                key,
                AccountConnection(
                    self._store,
                    self._current,
                    self._intake,
                    self._node,
                    *key,
                    settings,
                    standby=standby,
                ),
            )

    def listen(self) -> None:
        if self._role == "worker":
            return
        for line in self.lines.values():
            line.listener = line.listener or asyncio.create_task(line.listen())

    async def stop_listening(self) -> None:
        await asyncio.gather(*(line.stop_listening() for line in self.lines.values()))

    async def close(self) -> None:
        await asyncio.gather(*(line.close() for line in self.lines.values()))
