"""The store's transitions, on both engines."""

import asyncio
import pkgutil
import time
from importlib import import_module

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

import migrations
import store as store_package
from crewgate.errors import CrewgateError, InputError
from crewgate.message import Address
from store import allowances, kv, outbox, tasks, transcript
from store.engine import open_store
from store.lanes import Superseded
from store.outbox import Post
from store.signals import CLOCK_SET
from store.tables import metadata
from store.tasks import Origin

CHAT = Address("telegram", "main", "1")


def start(tx, text="hi", chat=CHAT, turns=20):
    origin = Origin(chat, chat.room)
    return tasks.start(
        tx, origin, turns=turns, agent="a", input=text, conversation=f"{chat.room}#0"
    )


def claim(tx, task, owner="one"):
    return tasks.claim(tx, task.id, task.room, owner)


async def ready_ids(store):
    return [row.id for row in await store.run(tasks.lanes.ready, 100)]


async def test_migrations_build_exactly_the_tables(store):
    for module in pkgutil.iter_modules(store_package.__path__):
        import_module(f"store.{module.name}")
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    assert len(set(migrations.revisions())) == len(migrations.revisions())


async def test_a_newer_schema_is_refused(store):
    with store.engine.begin() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(CrewgateError, match="newer crewgate"):
        migrations.upgrade(store.engine)


def test_a_password_with_an_at_sign_is_refused_before_it_is_taken_for_a_host():
    with pytest.raises(InputError, match="%40") as refusal:
        open_store("postgresql://user:half@secret@127.0.0.1/db")
    assert "secret" not in str(refusal.value)


async def test_only_the_head_of_a_lane_is_ready(store):
    first, second = await store.run(start), await store.run(start)
    other = await store.run(start, chat=Address("telegram", "main", "2"))
    assert await ready_ids(store) == [first.id, other.id]
    await store.run(tasks.end, await store.run(claim, first), "done", "")
    assert await ready_ids(store) == [other.id, second.id]


async def test_one_of_many_claims_wins(store):
    task = await store.run(start)
    claims = await asyncio.gather(*(store.run(claim, task, str(n)) for n in range(16)))
    assert sum(each is not None for each in claims) == 1


async def test_a_claim_that_was_taken_back_cannot_commit(store):
    task = await store.run(start)
    stale = await store.run(claim, task)
    await store.run(tasks.lanes.recover)
    fresh = await store.run(claim, task, "two")
    with pytest.raises(Superseded):
        await store.run(tasks.lanes.hold, stale)
    await store.run(tasks.lanes.hold, fresh)


async def test_concurrent_workers_keep_each_lane_in_order(store):
    chats = [Address("telegram", "main", str(n)) for n in range(5)]
    done, running = [], set()

    async def write(chat):
        for number in range(20):
            await store.run(start, str(number), chat)

    async def work(name):
        while len(done) < 100:
            for row in await store.run(tasks.lanes.ready, 10):
                if task := await store.run(claim, row, name):
                    assert task.lane not in running
                    running.add(task.lane)
                    await asyncio.sleep(0)
                    done.append((task.room, int(task.input)))
                    running.remove(task.lane)
                    await store.run(tasks.end, task, "done", "")

    await asyncio.gather(*map(write, chats), *(work(str(n)) for n in range(4)))
    for chat in chats:
        assert [number for room, number in done if room == chat.room] == list(range(20))


async def test_a_lane_that_spans_rooms_is_never_left_without_a_head(store):
    def add(tx, number):
        chat = Address("telegram", "main", str(number))
        task = tasks.start(tx, Origin(chat, chat.room), turns=1, lane="/events")
        time.sleep(0.01 * tx.shared)  # so that the other transition overlaps with this one
        return task

    head = await store.run(add, 0)
    for number in range(1, 6):
        head, _ = await asyncio.gather(store.run(add, number), store.run(tasks.stop, head))
        assert await ready_ids(store) == [head.id]


async def test_children_that_end_at_once_resume_their_parent_once(store):
    parent = await store.run(claim, await store.run(start))
    children = [await store.run(tasks.spawn, parent, agent=str(n)) for n in range(12)]
    await store.run(tasks.wait, parent, "children")
    later = await store.run(start)
    assert later.id in await ready_ids(store)  # a waiting task holds no place in its lane
    await store.run(tasks.end, later, "done", "")
    await asyncio.gather(*(store.run(tasks.end, child, "done", child.agent) for child in children))
    assert await ready_ids(store) == [parent.id]
    assert [child.result for child in await store.run(tasks.collect, parent)] == list(
        map(str, range(12))
    )
    assert await store.run(tasks.collect, parent) == []


async def test_concurrent_draws_never_exceed_the_allowance(store):
    task = await store.run(start, turns=7)
    draws = await asyncio.gather(*(store.run(allowances.use_turn, task) for _ in range(30)))
    assert sum(draws) == 7


async def test_stopping_a_task_stops_its_tree(store):
    root = await store.run(start)
    child = await store.run(tasks.spawn, root, agent="b")
    running = await store.run(claim, await store.run(tasks.spawn, child, agent="c"))
    await store.run(tasks.stop, root)
    assert {task.state for task in await store.run(tasks.of_request, root.request)} == {"stopped"}
    with pytest.raises(Superseded):
        await store.run(tasks.lanes.hold, running)


async def test_a_task_that_changed_lanes_since_it_was_read_frees_its_new_lane(store):
    as_read = await store.run(start)
    await store.run(tasks.reassign, as_read, "b")
    behind = await store.run(start)
    await store.run(tasks.reassign, behind, "b")
    await store.run(tasks.stop, as_read)
    assert await ready_ids(store) == [behind.id]


async def test_a_failing_transition_leaves_nothing_and_spoils_no_other(store):
    signals = []
    store.listeners.append(signals.append)

    def broken(tx):
        kv.Namespace("s", str).put(tx, "broken", "x")
        tx.signal(CLOCK_SET)
        raise ValueError

    good = [store.run(kv.Namespace("s", str).put, name, "x") for name in "ab"]
    results = await asyncio.gather(good[0], store.run(broken), good[1], return_exceptions=True)
    assert isinstance(results[1], ValueError)
    assert await store.run(kv.Namespace("s", str).all) == {"a": "x", "b": "x"}
    assert signals == []


async def test_a_retried_post_keeps_its_place_and_a_failed_one_gives_it_up(store):
    for said in ("one", "two"):
        await store.run(outbox.add, Post(CHAT, said))

    def next_delivery(tx):
        [row] = outbox.lanes.ready(tx, 10)
        return outbox.claim(tx, row.id, row.room, "one")

    first = await store.run(next_delivery)
    await store.run(outbox.lanes.retry, first, 0, "busy")
    again = await store.run(next_delivery)
    assert (again.post.text, again.key) == ("one", first.key)
    for last in (False, True):
        with pytest.raises(Superseded):
            await store.run(outbox.mark_part_sent, first, 1, "main", "7", last=last)
    await store.run(outbox.mark_failed, again, "refused")
    await store.run(outbox.mark_sent, second := await store.run(next_delivery))
    assert second.post.text == "two"
    assert await store.run(outbox.requeue, first.id)
    assert (await store.run(next_delivery)).post.text == "one"


async def test_any_text_can_be_stored(store):
    await store.run(
        transcript.add, "room", "person", "a\0b \ud83d 中文 '; DROP TABLE x; -- %s :name"
    )
    [row] = await store.run(transcript.spoken, "room", after=0, before=None, most=1)
    assert row.text == "ab ? 中文 '; DROP TABLE x; -- %s :name"
