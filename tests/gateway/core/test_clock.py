"""The wall clock is set back or forward under a running gateway."""

import asyncio
import time

import pytest
import time_machine
from sqlalchemy import update

import migrations
from gateway.data.retention import Retention
from store import clock, leases
from store.engine import open_store
from store.sql import Sql
from tests.simulators.model import failure
from tests.support.capabilities import capability
from tests.support.wire import until
from tests.support.workflows import write_flow

HOUR, YEAR = 3600, 365 * 86400


@pytest.fixture
def wall(set_constant):
    """Changes what `time` and `datetime` give, and leaves the monotonic clocks alone."""
    set_constant("gateway.core.clock.LOOK_SECONDS", 0.02)
    with time_machine.travel(time.time()) as traveller:
        yield traveller


def with_bot(site, telegram, agents=({"id": "main"},), **config):
    bots = {"telegram": {"main": telegram.account(allow_from="*")}}
    return site.configure(agents, channels=bots, **config)


@pytest.mark.parametrize("restart", [False, True])
async def test_set_back_it_refuses_no_message_and_holds_back_no_retry(
    site, model, telegram, wall, restart
):
    model.answer = lambda _: failure(429, Retry_After=1)
    await with_bot(site, telegram).start()
    await telegram.say("before")
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE state = 'ready' AND fence > 0"))
    if restart:
        await site.stop()
    wall.shift(-HOUR)
    model.answer = lambda asked: f"echo: {asked.last.split()[-1]}"
    if restart:
        await site.start()
    await telegram.wait_for("echo: before")
    await telegram.say("after")
    await telegram.wait_for("echo: after")


async def test_set_forward_it_refills_no_rate(site, telegram, wall):
    await with_bot(site, telegram, rates={"sender": {"most": 1, "per": "1h"}}).start()
    await telegram.say("one")
    await telegram.wait_for("one")
    wall.shift(2 * HOUR)
    await telegram.say("two")
    await telegram.wait_for("more than 1 messages")


async def test_set_back_it_stops_no_schedule_and_no_heartbeat(site, model, wall):
    write_flow(site, [{"id": "a", "agent": "main"}], trigger={"cron": "* * * * * *"})
    site.write("agents/nurse/HEARTBEAT.md", "- look at the disk")
    await site.configure([{"id": "main"}, {"id": "nurse", "heartbeat": {"every": 0.1}}]).start()
    await until(lambda: model.asked_of("nurse"))
    wall.shift(-HOUR)
    since = f"created_at < {time.time() + 600}"
    query = f"SELECT DISTINCT agent FROM tasks WHERE kind = 'turn' AND state = 'done' AND {since}"
    await until(lambda: len(site.rows(query)) == 2)


async def test_a_daily_tick_is_not_repeated_and_survives_a_clock_that_was_a_year_ahead(site, wall):
    async def set_to(moment, due):
        wall.move_to(moment)
        query = "SELECT due FROM schedules"
        await until(lambda: str(due) in str(site.rows(query)))
        return len(site.rows("SELECT 1 FROM runs"))

    nine, day = 1_800_003_600, 86400
    wall.move_to(nine - HOUR)
    write_flow(site, [{"id": "a", "message": "hi"}], trigger={"cron": "0 9 * * *"})
    await site.configure(timezone="UTC").start()
    assert await set_to(nine - HOUR, nine) == 0
    assert await set_to(nine + 60, nine + day) == 1
    wall.move_to(nine - HOUR)
    await asyncio.sleep(0.2)
    assert await set_to(nine + 60, nine + day) == 1
    assert await set_to(nine + YEAR + 60, nine + YEAR + day) == 2
    assert await set_to(nine + HOUR, nine + day) == 2


async def test_calls_from_a_clock_that_was_ahead_use_up_no_budget(site, wall):
    site.configure(
        [{"id": "main", "budget": {"requests_per_minute": 1, "daily": 0.15}}],
        prices={"fake/main": {"input": 0, "output": 10_000}},  # an answer costs 0.1
        defaults={"max_tokens": 10},
    )
    await site.start()
    for shift in (YEAR, -YEAR):
        wall.shift(shift)
        assert (await site.chat("hi"))[-1]["text"].startswith("echo")


async def test_set_forward_it_ages_no_history(site, wall):
    await site.configure(retention="30d").start()
    await site.chat("keep this")
    wall.shift(YEAR)
    await until(lambda: site.rows("SELECT 1 FROM kv WHERE scope = 'clock jumps'"))
    await site.stop()
    await site.start()
    cutoff = await site.gateway.store.run(clock.ago, 30 * 86400)
    await capability(site, Retention).sweep(cutoff)
    assert len(site.rows("SELECT 1 FROM messages")) == 2
    assert time.time() - cutoff == pytest.approx(YEAR + 30 * 86400, abs=60)


async def test_set_forward_it_keeps_no_answer_from_a_streamed_card(site, model, feishu, wall):
    async def pieces():
        yield "The start, "
        await feishu.wait_for("The start")
        wall.shift(72 * HOUR)
        yield "and the end."

    model.answer = lambda _: {"content": pieces()}
    await site.configure(
        channels={"feishu": {"main": feishu.account(allow_from="*", streaming=True)}}
    ).start()
    await feishu.say("hello")
    await feishu.wait_for("and the end.")
    await site.settled()
    [card] = feishu.cards.values()
    assert not card.streaming
    assert feishu.texts() == ["The start, and the end."]


async def test_nodes_agree_on_the_steady_time_and_take_over_a_lease_from_the_future(postgres, wall):
    first = open_store(url := postgres.new_database())
    migrations.upgrade(first.engine)
    await first.run(clock.record, 0)
    wall.shift(HOUR)  # the second node's clock is wrong, and the database's is not
    second = open_store(url)
    second.clock.set(await second.run(clock.resume))
    assert second.clock.now() == pytest.approx(first.clock.now(), abs=30)

    assert await first.run(leases.take, "job", "first")
    assert not await second.run(leases.take, "job", "second")
    before_set_back = Sql(update(leases.leases).values(until=leases.CLOCK + HOUR))
    await first.run(lambda tx: tx.run(before_set_back))
    assert await second.run(leases.take, "job", "second")
    await asyncio.gather(first.close(), second.close())
