"""On SQLite, a row is claimed in the commit that makes it ready."""

import asyncio
import threading
from itertools import count
from types import SimpleNamespace

import pytest

from crewgate.message import Address
from gateway.core.cancelling import cancel_all
from gateway.core.dispatcher import Dispatcher
from store import engine, kv, tasks
from store.tasks import Origin
from tests.support.wire import until

CHAT = Address("telegram", "main", "1")


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.mark.parametrize("claim_breaks", [False, True])
async def test_a_claim_shares_the_commit_and_cannot_undo_it(store, claim_breaks):
    transactions, stored_when_begun = [], []

    def start(tx):
        transactions.append(tx)
        return tasks.start(tx, Origin(CHAT, CHAT.room), turns=1, agent="a", input="hi")

    def claim(tx, row, room):
        transactions.append(tx)
        if claim_breaks and len(transactions) == 2:
            raise ValueError
        return tasks.claim(tx, row, room, "node")

    async def work(row, room):
        await store.run(claim, row, room)
        stored_when_begun.append((await store.read(tasks.get, row)).state)

    running = asyncio.create_task(Dispatcher(store, tasks.lanes, work, lambda: 8).run())
    await store.run(tasks.lanes.ready, 1)  # by now the dispatcher has looked once
    await store.run(tasks.lanes.ready, 1)
    await store.run(start)
    await until(lambda: stored_when_begun)
    await cancel_all([running])
    assert transactions[0] is transactions[1]
    assert len(transactions) == (4 if claim_breaks else 2)
    assert stored_when_begun == ["running"]


async def test_a_disk_that_has_stalled_is_waited_for_off_the_event_loop(store, monkeypatch):
    clock, threads, values = SimpleNamespace(now=0.0, step=0.0), set(), count()

    def perf_counter():
        threads.add(threading.current_thread())
        clock.now += clock.step
        return clock.now

    async def syncs_on_the_loop():
        threads.clear()
        await store.run(kv.Namespace("test", int).put, "n", next(values))
        return threads == {threading.main_thread()}

    monkeypatch.setattr(engine, "time", SimpleNamespace(perf_counter=perf_counter))
    clock.now = 1e9
    await syncs_on_the_loop()
    assert await syncs_on_the_loop()
    clock.step = 1.0
    await syncs_on_the_loop()
    clock.step = 0.0
    assert not any([await syncs_on_the_loop() for _ in range(3)])  # though it is quick again
    clock.now += 61
    assert await syncs_on_the_loop()
