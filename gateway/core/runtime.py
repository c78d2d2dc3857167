"""The gateway: one team, one store, and the workers between them."""

import asyncio
import secrets
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import structlog
from sqlalchemy.exc import OperationalError

import migrations
from crewgate.atomic import write_whole
from gateway.core.accounts import Accounts
from gateway.core.cancelling import cancel_all
from gateway.core.capability import Capability
from gateway.core.changes import Changes
from gateway.core.chat_commands import Command
from gateway.core.cluster.leases import keep_leases
from gateway.core.dispatcher import Dispatcher, Worker
from gateway.core.intake.accepting import Intake
from gateway.core.outbox_sender import OutboxSender
from gateway.core.workers import Workers
from gateway.team.loading import CurrentTeam, Team
from gateway.team.settings import ProcessSettings, Role
from store import clock, crashes, outbox, tasks
from store.engine import StoreUnavailable, open_store
from store.lanes import Lanes, Only
from store.signals import STOP_TASK, Signal

if TYPE_CHECKING:
    from gateway.core.cluster.relay import Relay

log = structlog.get_logger()


DRAIN_SECONDS = 20.0
_LAST_SENDS_SECONDS = 5.0
_MAX_SENDS = 256


class Gateway:
    """Builds the core's parts, starts them and stops them. No part is given the gateway itself."""

    def __init__(
        self,
        current: CurrentTeam,
        settings: ProcessSettings,
        role: Role,
        capabilities: Sequence[Capability],
        commands: Mapping[str, Command],
    ) -> None:
        """`capabilities` may be filled afterwards, since they are built from our parts."""
        self.current, self.role, self.capabilities = current, role, capabilities
        self.folder = folder = current.team.folder
        self.settings = settings
        self.node = secrets.token_hex(4)
        self.token = folder.token()
        self.store = open_store(settings.database(folder))
        self.relay: Relay | None = None
        if settings.redis_url:
            from gateway.core.cluster.relay import open_relay

            self.relay = open_relay(settings.redis_url.get_secret_value(), self.store, self.node)
        self.changes = Changes(self.store)
        self.intake = Intake(self.store, current, capabilities, commands)
        self.accounts = Accounts(self.store, current, self.intake, self.node, role)
        self.workers = Workers(self.store, current, capabilities, self.node)
        sender = OutboxSender(self.store, current, self.accounts, self.node)
        self.task_dispatcher = self._dispatcher(
            tasks.lanes, self.workers.work, lambda: self.team.config.limits.concurrency
        )
        self.outbox_dispatcher = self._dispatcher(outbox.lanes, sender.work, lambda: _MAX_SENDS)
        self.serving = False
        self._background: list[asyncio.Task[None]] = []
        self._sending: list[asyncio.Task[None]] = []
        self._upkeep: list[asyncio.Task[None]] = []
        self.store.listen(self._on_signal, STOP_TASK)

    @property
    def team(self) -> Team:
        return self.current.team

    async def prepare(self, patience: float) -> None:
        """Wait up to `patience` seconds for a database server that is starting too."""
        deadline = time.monotonic() + patience
        while True:
            try:
                await self._open_database()
                return await self.adopt(self.team)
            except StoreUnavailable as outage:
                if not self.store.shared or time.monotonic() >= deadline:
                    raise
                log.warning("waiting for the database", reason=str(outage))
                await asyncio.sleep(1)

    async def _open_database(self) -> None:
        """Bring the database up to date, and take back what the last process left running."""
        try:
            migrations.upgrade(self.store.engine)
        except OperationalError as error:
            raise StoreUnavailable(error) from None
        self.store.clock.set(await self.store.run(clock.resume))
        if self.relay:
            await self.relay.join()
            self._upkeep += map(_keep_running, (self.relay.keep_sending, self.relay.keep_listening))
        elif self.store.shared:
            # We hold the folder's lock, so the node that held it before is dead.
            last = self.folder.state / "node"
            if last.is_file() and (dead := last.read_text()):
                await self.store.run(crashes.recover, dead)
            write_whole(last, self.node.encode())
        else:
            await self.store.run(crashes.recover)
        if self.store.shared:
            self._upkeep.append(_keep_running(self._keep_leases))

    async def adopt(self, team: Team) -> None:
        """From now on, run this reading of the team folder."""
        for each in self.capabilities:
            await each.prepare(team)
        for each in self.capabilities:
            each.adopt(team)
        team.crew.toolbox.toolsets = [
            toolset for each in self.capabilities for toolset in each.toolsets(team.crew)
        ]
        self.current.team = team
        await self.accounts.follow_config()
        if self.serving:
            self.accounts.listen()

    def serve(self) -> None:
        """Listen to the platforms and do the work that there is, as far as the role allows."""
        self.serving = True
        self.accounts.listen()
        if self.role != "ingress":
            self.team.crew.models.warm_up()
            _ = self.workers.kinds
            self._sending.append(_keep_running(self.outbox_dispatcher.run))
            self._background.append(_keep_running(self.task_dispatcher.run))
        self._background += (_keep_running(each.run) for each in self.capabilities)

    def attend(self, room: str, *, request: str = "", sending: bool = False) -> None:
        """Make sure that a request's tasks run, or a room's. Without a server no others do."""
        if not self.serving and not self._background:
            only: Only = ("request", request) if request else ("room", room)
            self._background.append(asyncio.create_task(self.task_dispatcher.run(only)))
        if sending and not self.serving and not self._sending:
            self._sending.append(_keep_running(self.outbox_dispatcher.run))

    async def close(self) -> None:
        """Take nothing new, finish what can be finished soon, and leave the rest stored."""
        patience = DRAIN_SECONDS if self.serving else 0
        await self.accounts.stop_listening()
        await cancel_all(self._background)
        with suppress(StoreUnavailable):
            await self.task_dispatcher.drain(patience, self.node)
            # In a cluster the other workers go on sending.
            if self._sending and not (self.relay and self.serving):
                await self._finish_sending()
        await cancel_all(self._sending)
        with suppress(StoreUnavailable):
            await self.outbox_dispatcher.drain(_LAST_SENDS_SECONDS, self.node)
        for each in self.capabilities:
            await each.close()
        await self.accounts.close()
        await self.team.crew.close()
        await cancel_all(self._upkeep)
        if self.relay:
            await self.relay.close()
        await self.store.close()

    def _dispatcher(self, lanes: Lanes, work: Worker, capacity: Callable[[], int]) -> Dispatcher:
        if self.relay is None:
            dispatcher = Dispatcher(self.store, lanes, work, capacity)
        else:
            from gateway.core.cluster.dispatcher import StreamDispatcher

            dispatcher = StreamDispatcher(self.store, lanes, work, capacity, self.relay)
        dispatcher.is_crowded = self.intake.is_crowded
        return dispatcher

    async def _keep_leases(self) -> None:
        await keep_leases(self.store, self.node, [self.task_dispatcher, self.outbox_dispatcher])

    async def _finish_sending(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_SENDS_SECONDS):
                while bool(self.outbox_dispatcher.busy) or await self.store.run(
                    outbox.lanes.is_due
                ):
                    await asyncio.sleep(0.02)

    def _on_signal(self, signal: Signal) -> None:
        if task := STOP_TASK.key_in(signal):
            self.task_dispatcher.cancel(task)


def _keep_running(job: Callable[[], Coroutine[Any, Any, None]]) -> asyncio.Task[None]:
    async def again_and_again() -> None:
        while True:
            try:
                return await job()
            except StoreUnavailable as outage:
                log.warning("background job waits", job=job.__qualname__, reason=str(outage))
            except Exception:
                log.exception("background job failed", job=job.__qualname__)
            await asyncio.sleep(1)

    return asyncio.create_task(again_and_again())
