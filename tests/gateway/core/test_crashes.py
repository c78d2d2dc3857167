"""Which task is set aside when a worker keeps dying, and which are not."""

import asyncio
import contextlib

from sqlalchemy import select, update

from crewgate.message import Address
from store import crashes, journal, tables, tasks
from store.journal_entries import ResponseEntry
from store.sql import Sql
from store.tasks import Origin
from tests.support.wire import until

_NOW_DUE = Sql(update(tables.tasks).values(due=0))
_BY_DUE = Sql(select(tables.tasks.c.input, tables.tasks.c.due).order_by(tables.tasks.c.due))


def start(tx, name):
    return tasks.start(tx, Origin(Address("telegram", "main", name), name), turns=9, input=name)


def crash(tx, *running, owner="node"):
    tx.run(_NOW_DUE)
    for task in running:
        assert tasks.lanes.claim(tx, task.id, task.room, owner)
    crashes.recover(tx, owner)


async def test_the_third_crash_alone_convicts(store):
    task = await store.run(start, "poison")
    verdicts = []
    for _ in range(3):
        await store.run(crash, task)
        verdicts.append(await store.run(crashes.has_crashed_too_often, task))
    assert verdicts == [False, False, True]
    assert not await store.run(
        crashes.has_crashed_too_often, task
    )  # a person's retry starts afresh


async def test_new_tasks_do_not_shield_the_culprit(store):
    task = await store.run(start, "poison")
    for number in range(3):
        await store.run(crash, task, passer_by := await store.run(start, str(number)))
        assert not await store.run(crashes.has_crashed_too_often, passer_by)
    assert await store.run(crashes.has_crashed_too_often, task)


async def test_tasks_that_crash_together_are_started_apart_and_not_blamed(store):
    both = [await store.run(start, name) for name in ("early", "late")]
    for _ in range(6):
        await store.run(crash, *both)
    assert not any([await store.run(crashes.has_crashed_too_often, task) for task in both])
    first, second = await store.run(lambda tx: tx.all(_BY_DUE))
    assert (first.input, first.due, second.input) == ("late", 0, "early")
    assert await store.run(tasks.lanes.claim, both[0].id, both[0].room, "node") is None


async def test_a_task_that_gets_further_each_time_is_never_blamed(store):
    task = await store.run(start, "long")
    for _ in range(10):
        await store.run(journal.add, task.history, ResponseEntry(1, "", {}, task=task.id, turn=1))
        await store.run(crash, task)
        await store.run(crash, task)
        assert not await store.run(crashes.has_crashed_too_often, task)


async def test_the_culprit_is_reported_and_its_neighbours_are_answered(site, model, telegram):
    async def answer(asked):
        if "poison" in asked.last:
            site.process.kill()
        if "set aside" not in str(telegram.texts()):
            await asyncio.sleep(3)
        return f"echo: {asked.last.splitlines()[-1]}"

    async def supervise():
        while True:
            await site.process.wait()
            await site.kill()
            with contextlib.suppress(AssertionError):  # killed again before it was seen to be up
                await site.spawn()

    model.answer = answer
    site.configure(channels={"telegram": {"main": telegram.account(allow_from="*")}})
    await site.spawn()
    supervisor = asyncio.create_task(supervise())
    await telegram.say("innocent", user=telegram.BOB)
    await until(lambda: model.asked)
    poisoning = asyncio.create_task(telegram.say("poison"))
    await until(lambda: len(telegram.posts()) == 2, 150)
    await poisoning
    await telegram.say("afterwards")
    await telegram.wait_for("echo: afterwards")
    supervisor.cancel()
    assert "crashed its worker 3 times, and was set aside" in telegram.texts(telegram.ANN)[0]
    assert telegram.texts(telegram.BOB) == ["echo: innocent"]
    assert [state for (state,) in site.rows("SELECT state FROM tasks ORDER BY id")] == [
        "done",
        "failed",
        "done",
    ]
