"""Runs transitions: on SQLite many to a commit, on PostgreSQL each in its own."""

import asyncio
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Engine, event, exc, text

from crewgate.errors import CrewgateError
from crewgate.phrases import Reason
from store.databases import POOL_SIZE, parse_url, postgres_engine, sqlite_engine
from store.signals import K, Signal, Topic
from store.sql import Sql, Tx
from store.steady_clock import SteadyClock

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[[Tx], Any]
Listener = Callable[[Signal], None]
_Batch = list[tuple[Work, asyncio.Future[Any]]]

_BATCH_SIZE = 64  # bounds how long one commit keeps the event loop busy
_FEW, _QUICK_SYNC = 3, 0.002  # transitions, seconds: such a commit is not worth a thread
_STALL, _WARY_SECONDS = 0.05, 60.0  # after a sync so slow, none runs on the loop for so long
_RETRY_SECONDS = 0.5
_LOCK_WAITS, _LOCK_PAUSE = 100, 0.05  # for another process that writes to a SQLite file
_LOST_A_RACE = ("40P01", "55P03")  # a deadlock, a lock timeout
_READ_ONLY = "25006"  # after a failover, the address may lead to a standby
_SQLITE_SNAPSHOT = Sql(text("BEGIN"))
_POSTGRES_SNAPSHOT = Sql(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))

# A frozen node loses its open transactions, and with them its locks. Its sessions that wait for a
# lock give up sooner than that, or each in turn would get the lock and sit on it.
_SESSION = "SET idle_in_transaction_session_timeout = '5s'; SET lock_timeout = '2s'"


class StoreUnavailable(CrewgateError):
    """The database is away or cannot write. The transition may be tried again."""

    def __init__(self, cause: BaseException, *, in_doubt: bool = False) -> None:
        reason = str(getattr(cause, "orig", None) or cause).partition("\n")[0]
        super().__init__(
            Reason("The database is unavailable: ", "数据库不可用：") + Reason.quoted(reason)
        )
        self.in_doubt = in_doubt  # it went away during the commit, which may have happened


class _Rehearsed(Exception):
    """Carries a transition's result out through the rollback."""


def open_store(url: str) -> "Store":
    parsed = parse_url(url)
    if parsed.get_backend_name() == "sqlite":
        return SqliteStore(sqlite_engine(parsed))
    engine = postgres_engine(parsed)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        connection.execute(_SESSION)
        connection.commit()

    return Store(engine)


class Store:
    """Each transition gets a pooled connection and a thread."""

    shared = True  # other processes may be writing too

    def __init__(self, engine: Engine) -> None:
        self.engine, self.clock = engine, SteadyClock()
        self.listeners: list[Listener] = []  # hear all the signals of every node
        self.own_listeners: list[Listener] = []  # hear only this process's
        self._topic_listeners: dict[Topic[Any], list[Listener]] = {}
        # On SQLite these see each batch before it commits. If one starts a task and returns True,
        # the transition that the task submits at once shares the commit.
        self.followers: list[Callable[[Tx], bool]] = []
        self.outages = 0  # how many calls have found the database unavailable
        self._threads = ThreadPoolExecutor(POOL_SIZE, thread_name_prefix="store")
        self._spare_thread = ThreadPoolExecutor(1, thread_name_prefix="leases")
        driver: Any = engine.dialect.loaded_dbapi
        self._outages = (driver.OperationalError, exc.OperationalError, exc.TimeoutError)

    async def run(
        self, transition: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Return once the transition has committed. Cancelling the wait does not undo it."""
        return await self._outcome(self._submit(lambda tx: transition(tx, *args, **kwargs)))

    async def rehearse(
        self, transition: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """What the transition would return. Its writes are rolled back, and nobody is signalled."""

        def undone(tx: Tx) -> T:
            raise _Rehearsed(transition(tx, *args, **kwargs))

        try:
            return await self.run(undone)
        except _Rehearsed as rehearsed:
            result: T = rehearsed.args[0]
            return result

    async def retry_idempotent(
        self, transition: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `run`, but waits for a database that is away. The transition may commit twice."""
        while True:
            try:
                return await self.run(transition, *args, **kwargs)
            except StoreUnavailable:
                await asyncio.sleep(_RETRY_SECONDS)

    async def run_retrying(
        self, transition: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `retry_idempotent`, but raises rather than risk a second commit."""
        while True:
            try:
                return await self.run(transition, *args, **kwargs)
            except StoreUnavailable as outage:
                if outage.in_doubt:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)

    async def run_urgently(
        self, transition: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `run`, on a thread of its own, so that a busy node can still renew its leases."""
        return await self._outcome(
            self._on(self._spare_thread, lambda tx: transition(tx, *args, **kwargs))
        )

    async def read(
        self, query: Callable[Concatenate[Tx, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Run a query that changes nothing, on a thread, so that it may be slow.

        All its statements see one snapshot. On PostgreSQL, those of `run` do not.
        """

        def at_one_moment(tx: Tx) -> T:
            tx.run(_POSTGRES_SNAPSHOT if self.shared else _SQLITE_SNAPSHOT)
            return query(tx, *args, **kwargs)

        return await self._outcome(self._on(self._threads, at_one_moment))

    def announce(self, topic: Topic[K], key: K | None = None) -> None:
        """Signal every node without a transaction."""
        self._announce([(topic, key)])

    def listen(self, listener: Listener, *topics: Topic[Any]) -> None:
        """Give it every node's signals of these topics."""
        for topic in topics:
            self._topic_listeners.setdefault(topic, []).append(listener)

    def hear(self, signal: Signal) -> None:
        """Give this process's listeners a signal, which may be another node's."""
        for listener in (*self.listeners, *self._topic_listeners.get(signal[0], ())):
            listener(signal)

    async def close(self) -> None:
        for threads in (self._threads, self._spare_thread):
            await asyncio.to_thread(threads.shutdown)
        self.engine.dispose()

    async def _outcome(self, future: asyncio.Future[T]) -> T:
        try:
            return await future
        except StoreUnavailable:
            self.outages += 1
            raise
        except self._outages as error:
            self.outages += 1
            raise StoreUnavailable(error) from error

    def _submit(self, work: Callable[[Tx], T]) -> asyncio.Future[T]:
        return self._on(self._threads, work)

    def _on(self, threads: ThreadPoolExecutor, work: Callable[[Tx], T]) -> asyncio.Future[T]:
        loop = asyncio.get_running_loop()
        return loop.run_in_executor(threads, self._transact, loop, work)

    def _transact(self, loop: asyncio.AbstractEventLoop, work: Work) -> Any:
        while True:
            with closing(self.engine.raw_connection()) as connection:
                tx, committing = Tx(connection.cursor(), self.engine.dialect, self.clock), False
                try:
                    result = work(tx)
                    committing = True
                    connection.commit()
                except Exception as error:
                    with suppress(self.engine.dialect.loaded_dbapi.Error):
                        connection.rollback()  # finds out whether the session is still there
                    state = getattr(error, "sqlstate", None)
                    if is_gone := state == _READ_ONLY or getattr(connection, "broken", False):
                        connection.invalidate()
                    if state in _LOST_A_RACE:
                        continue
                    if is_gone:
                        raise StoreUnavailable(error, in_doubt=committing) from error
                    raise
            if tx.signals:
                loop.call_soon_threadsafe(self._announce, tx.signals)
            return result

    def _announce(self, signals: Iterable[Signal]) -> None:
        for signal in signals:
            self.hear(signal)
            for listener in self.own_listeners:
                listener(signal)


class SqliteStore(Store):
    """Waiting transitions share one commit.

    They run on the event loop, where a statement costs microseconds; on a thread each would
    queue for the interpreter lock. Only the commit, which waits for the disk, leaves the loop,
    unless the gateway is quiet and the disk has just been quick.
    """

    shared = False

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._connection = engine.raw_connection()
        cursor = self._connection.cursor()
        cursor.execute("PRAGMA busy_timeout=0")  # it would block the event loop
        cursor.execute("PRAGMA temp_store=MEMORY")  # each RETURNING makes a table
        self._waiting: _Batch = []
        self._writer: asyncio.Task[None] | None = None
        self._committer = ThreadPoolExecutor(1, thread_name_prefix="commit")
        self._last_sync = _QUICK_SYNC  # how long it took
        self._wary_until = 0.0

    async def close(self) -> None:
        if self._writer:
            await self._writer
        self._committer.shutdown()
        self._connection.close()
        await super().close()

    def _submit(self, work: Callable[[Tx], T]) -> asyncio.Future[T]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((work, future))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write())
        return future

    async def _write(self) -> None:
        while self._waiting:
            await self._commit(self._next_batch(), may_grow=True)
            await asyncio.sleep(0)  # let the callers add their next transitions
        self._writer = None

    def _next_batch(self) -> _Batch:
        batch, self._waiting = self._waiting[:_BATCH_SIZE], self._waiting[_BATCH_SIZE:]
        return batch

    def _sync(self) -> None:
        began = time.perf_counter()
        self._connection.commit()
        self._last_sync = time.perf_counter() - began
        if self._last_sync > _STALL:
            self._wary_until = time.perf_counter() + _WARY_SECONDS

    def _is_disk_quick(self) -> bool:
        return self._last_sync < _QUICK_SYNC and time.perf_counter() >= self._wary_until

    async def _commit(
        self, batch: _Batch, waits: int = _LOCK_WAITS, *, may_grow: bool = False
    ) -> None:
        connection = self._connection
        cursor, changes = connection.cursor(), connection.total_changes
        tx = Tx(cursor, self.engine.dialect, self.clock)
        try:
            cursor.execute("BEGIN")
            results = [work(tx) for work, _ in batch]
            if may_grow and tx.signals and sum(follow(tx) for follow in self.followers):
                await asyncio.sleep(0)
                batch = batch + (following := self._next_batch())
                results += [work(tx) for work, _ in following]
            if connection.total_changes == changes:
                connection.commit()
            elif len(batch) <= _FEW and self._is_disk_quick():
                self._sync()
            else:
                await asyncio.get_running_loop().run_in_executor(self._committer, self._sync)
        except Exception as error:
            connection.rollback()
            if waits and getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                await asyncio.sleep(_LOCK_PAUSE)
                await self._commit(batch, waits - 1)
            elif len(batch) > 1:
                for one in batch:
                    await self._commit([one], waits)
            elif not batch[0][1].done():
                batch[0][1].set_exception(error)
            return
        for (_, future), result in zip(batch, results, strict=True):
            if not future.done():
                future.set_result(result)
        self._announce(tx.signals)
