"""Workers are shared among the sources of work, on one node and in a cluster."""

import asyncio
from collections import Counter

import pytest

from gateway.core.fair_share import FairShare
from store.lanes import Ready
from tests.support.nodes import Held
from tests.support.webhooks import ACCOUNTS, SECRET, send_events
from tests.support.wire import until
from tests.support.workflows import write_flow


def flooded(site, model, workers, **channels):
    """`slow` holds its worker until released, and takes every event."""
    held, echo = Held(), model.answer
    model.answer = lambda asked: held(asked) if asked.agent == "slow" else echo(asked)
    write_flow(site, [{"id": "a", "agent": "slow"}])
    site.configure(
        [{"id": "slow"}, {"id": "quick"}],
        channels={"webhook": {name: {"secret": SECRET} for name in ACCOUNTS}} | channels,
        limits={"concurrency": workers},
    )
    return held


async def start_runs(node, count):
    await asyncio.gather(*(node.api.post("/agents/slow/runs", task="go") for _ in range(count)))


async def is_answered(node):
    return (await node.chat("hello", "quick", "other"))[0]["text"].endswith("hello")


async def test_floods_from_many_sources_leave_a_worker_for_a_chat(site, model):
    held = flooded(site, model, 16)
    await site.start()
    await start_runs(site, 90)  # more than the dispatcher reads at once
    await until(lambda: held.waiting == 13)
    for account in ACCOUNTS:
        await send_events(site, account, 4)
    await until(lambda: held.waiting == 14)
    assert await is_answered(site)
    assert held.waiting == 14
    held.release()
    await site.settled()
    # The accounts did not wait for the end of the earlier flood.
    assert not any("An event" in asked.last for asked in model.asked[-20:])


async def test_a_persons_workflows_do_not_hold_up_their_own_messages(site, model):
    held = flooded(site, model, 8)
    await site.start()
    for _ in range(10):
        await site.api.post("/chat", text="/workflow run flow")
    await until(lambda: held.waiting >= 6)
    assert await is_answered(site)
    held.release()


async def test_in_a_cluster_a_flood_fills_most_of_each_node_and_a_chat_passes_it(
    cluster, site, model
):
    held = flooded(site, model, 5)
    first, _ = await cluster.start("all", "worker")
    await start_runs(first, 12)
    await until(lambda: held.waiting == 8)
    await send_events(first, ACCOUNTS[0], 3)
    assert await is_answered(first)
    assert held.waiting == 8
    held.release()
    await cluster.settled()
    assert len(model.asked_of("slow")) == 15


def fill(shares, *sources):
    rows = (Ready(0, "", source, 0) for source in sources for _ in range(300))
    started = Counter()
    for row in shares.in_turn(rows):
        shares.take(row.source)
        started[row.source] += 1
    return started


def test_a_lone_source_gets_most_workers_and_several_get_equal_shares():
    assert fill(FairShare(lambda: 256), "chat:ann")["chat:ann"] > 200
    assert set(fill(FairShare(lambda: 256), "api", "events:a", "events:b").values()) == {68, 69}


@pytest.mark.parametrize("workers", [3, 4, 8, 16, 256])
def test_no_number_of_programs_takes_the_last_worker(workers):
    shares = FairShare(lambda: workers)
    for number in range(300):
        fill(shares, f"events:{number}")
    assert shares.allows("chat:ann")
