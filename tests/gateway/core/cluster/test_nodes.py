"""What holds across the nodes of a cluster."""

import asyncio
import contextlib

import aiohttp
import httpx
import pytest

from gateway.cli.connection import server_url
from gateway.core.cancelling import cancel_all
from gateway.core.outbox_sender import OutboxSender
from gateway.team.folder import Folder
from gateway.web import session_tokens
from store import leases, outbox
from store.signals import CLOCK_SET, ROOM_CHANGED, STOP_SENDER, SenderInRoom
from tests.support.gateways import TOKEN
from tests.support.nodes import Cluster, Held
from tests.support.wire import until


def with_bot(site, telegram, **config):
    account = telegram.account(allow_from="*")
    return site.configure(channels={"telegram": {"main": account}}, **config)


async def test_an_ingress_takes_messages_and_a_worker_answers_them(cluster, site, telegram, redis):
    with_bot(site, telegram)
    [ingress] = await cluster.start("ingress")
    await telegram.say("hello")
    assert cluster.rows("SELECT state FROM tasks") == [("ready",)]
    [stream] = await until(lambda: redis.client.keys("crewgate:*:tasks"))

    [worker] = await cluster.start("worker")
    await telegram.wait_for("echo: hello")
    assert cluster.rows("SELECT owner FROM tasks") == [(worker.gateway.node,)]
    assert redis.client.xinfo_groups(stream)[0]["entries-read"] == 1
    assert [post["text"] for post in await ingress.chat("and here", "main")] == ["echo: and here"]
    [line] = worker.gateway.accounts.lines.values()
    assert (line.standby, line.listener) == (True, None)


async def test_signals_reach_each_node_once(cluster, site):
    site.configure()
    one, two = [node.gateway for node in await cluster.start("ingress", "ingress")]
    heard, heard_here, own = [], [], []
    two.store.listeners.append(heard.append)
    two.store.own_listeners.append(own.append)
    await until(lambda: one.store.announce(CLOCK_SET) or (CLOCK_SET, None) in heard)
    one.store.listeners.append(heard_here.append)
    await one.store.run(lambda tx: tx.signal(ROOM_CHANGED, "a b\n中"))
    await until(lambda: (ROOM_CHANGED, "a b\n中") in heard)
    assert [each.count((ROOM_CHANGED, "a b\n中")) for each in (heard, heard_here, own)] == [1, 1, 0]
    one.store.announce(STOP_SENDER, SenderInRoom("a b", "c d"))
    stop = await until(lambda: next(filter(None, map(STOP_SENDER.key_in, heard)), None))
    assert (stop.room, stop.sender) == ("a b", "c d")


async def test_a_job_that_misses_its_cancellation_does_not_hold_up_a_stop():
    async def deaf_once():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    job = asyncio.create_task(deaf_once())
    await asyncio.sleep(0)
    await cancel_all([job])
    assert job.cancelled()


async def test_one_node_polls_a_bot_and_another_takes_over(cluster, site, telegram):
    with_bot(site, telegram)
    [first] = await cluster.start("ingress")
    await telegram.say("one")
    [second] = await cluster.start("all")
    await telegram.wait_for("echo: one")
    await telegram.say("two")
    [line] = second.gateway.accounts.lines.values()
    assert line.standby
    assert telegram.conflicts == 0
    await first.stop()
    await telegram.say("three")
    await cluster.settled()
    assert not line.standby
    assert telegram.texts()[-1] == "echo: three"
    assert cluster.rows("SELECT count(*) FROM receipts") == [(3,)]


async def test_a_dead_pollers_lease_runs_out(cluster, site, telegram, short_leases):
    with_bot(site, telegram)
    [worker] = await cluster.start("worker")
    assert await worker.gateway.store.run(leases.take, "account:telegram:main", "dead")
    assert not await worker.gateway.store.run(leases.take, "account:telegram:main", "other")
    await cluster.start("ingress")
    await telegram.say("anyone?")
    await telegram.wait_for("echo: anyone?")


@pytest.mark.parametrize("redis_is_up", [True, False])
async def test_stop_reaches_another_nodes_turn(cluster, site, model, telegram, redis, redis_is_up):
    model.answer = held = Held()
    with_bot(site, telegram)
    await cluster.start("ingress", "worker")
    if not redis_is_up:
        redis.stop()
    await telegram.say("think for ever")
    await until(lambda: held.waiting)
    await telegram.say("/stop")
    await until(lambda: not held.waiting)  # the worker has hung up on the model
    await cluster.settled()
    assert [text.splitlines()[0] for text in telegram.texts()] == ["Stopped 1 task(s):"]


async def test_a_link_works_once_and_signing_out_holds_on_every_node(cluster, site):
    site.configure()
    one, other = await cluster.start("all", "all")
    form = {"token": session_tokens.issue(TOKEN, "link")}
    async with httpx.AsyncClient(headers={"host": "team.test"}, verify=False) as http:
        answers = await asyncio.gather(
            *(http.post(f"{n.url}/sign-in", data=form) for n in (one, other))
        )
        assert sorted(answer.status_code for answer in answers) == [303, 401]
        cookie = "".join(answer.headers.get("set-cookie", "") for answer in answers).split(";")[0]
        http.headers.update({"cookie": cookie, "origin": "http://team.test"})
        assert (await http.get(f"{other.url}/api/v1/agents")).status_code == 200
        await http.post(f"{one.url}/sign-out")
        assert (await http.get(f"{other.url}/api/v1/agents")).status_code == 401


async def test_of_two_nodes_edits_one_wins_and_reaches_the_other(cluster, site):
    site.configure()
    nodes, path = await cluster.start("all", "ingress"), "/api/v1/settings/agents/main"
    opened = {"revision": (await nodes[0].http.get(path)).json()["revision"]}
    answers = await asyncio.gather(
        *(node.http.post(path, json=opened | {"settings": {"name": node.role}}) for node in nodes)
    )
    assert sorted(answer.status_code for answer in answers) == [200, 409]
    [name] = [answer.json()["settings"]["name"] for answer in answers if answer.is_success]
    await until(lambda: all(node.gateway.team.config.agents[0].name == name for node in nodes))
    assert cluster.rows("SELECT action FROM audit") == [("agent.edit",)]


async def test_a_backlog_that_redis_forgot_is_done(cluster, site, model, redis):
    site.configure(limits={"concurrency": 1})
    [ingress] = await cluster.start("ingress")
    for number in range(6):
        await ingress.api.post("/chat", text=str(number), chat=str(number))
    await until(lambda: sum(map(redis.client.xlen, redis.client.keys())) == 6)
    redis.client.flushall()
    await ingress.api.post("/chat", text="6", chat="6")
    await cluster.start("worker")
    await cluster.settled()
    assert sorted(asked.last[-1] for asked in model.asked) == list("0123456")


async def test_a_claim_lasts_while_its_worker_renews_it(cluster, site, model, short_leases):
    async def slowly(_):
        await asyncio.sleep(1.5 * leases.LEASE_SECONDS)
        return "at last"

    model.answer = slowly
    site.configure()
    first, _ = await cluster.start("all", "worker")
    assert [post["text"] for post in await first.chat("hi")] == ["at last"]
    assert cluster.rows("SELECT fence, crashes FROM tasks") == [(1, 0)]


async def test_a_worker_that_lost_its_lease_cannot_commit(cluster, site, model, short_leases):
    wake = asyncio.Event()

    async def answer(_):
        if len(model.asked) > 1:
            return "from the second"
        await wake.wait()
        return "from the first"

    model.answer = answer
    site.configure()
    [first] = await cluster.start("all")
    asking = asyncio.create_task(first.chat("hi"))
    await until(lambda: model.asked)
    first.gateway._upkeep[-1].cancel()  # as if frozen: it renews nothing, and notices nothing
    await cluster.start("worker")
    assert [post["text"] for post in await asking] == ["from the second"]
    wake.set()
    await until(lambda: not first.gateway.task_dispatcher.busy)
    assert cluster.rows("SELECT text FROM messages WHERE role = 'agent'") == [("from the second",)]


async def test_a_sender_that_lost_its_lease_sends_nothing(
    cluster, site, telegram, set_constant, monkeypatch
):
    with_bot(site, telegram)
    [node] = await cluster.start("all")
    store, wake, frozen = node.gateway.store, asyncio.Event(), []
    retry_idempotent = store.retry_idempotent

    async def freezing(transition, *arguments, **more):
        result = await retry_idempotent(transition, *arguments, **more)
        if isinstance(getattr(transition, "__self__", None), OutboxSender) and not frozen:
            frozen.append(transition)
            await wake.wait()
        return result

    monkeypatch.setattr(store, "retry_idempotent", freezing)
    await telegram.say("hello")
    await until(lambda: frozen)
    node.gateway._upkeep[-1].cancel()
    await store.run(outbox.lanes.recover)
    await cluster.start("worker")
    await cluster.settled()
    set_constant("store.leases.LEASE_SECONDS", 0.001)  # as if that long had passed
    wake.set()
    await until(lambda: not node.gateway.outbox_dispatcher.busy)
    assert telegram.texts() == ["echo: hello"]


async def test_messages_that_arrive_together_keep_their_order(cluster, site, telegram):
    with_bot(site, telegram)
    chats, sayings = ("601", "602", "603"), []
    for number in range(45):
        sayings.append(asyncio.create_task(telegram.say(str(number), user=chats[number % 3])))
    await cluster.start("ingress")
    await asyncio.gather(*sayings)
    stored = cluster.rows("SELECT text FROM messages ORDER BY author, id")
    assert [int(text) for (text,) in stored] == sorted(range(45), key=lambda n: n % 3)


async def test_nothing_is_acknowledged_while_the_database_is_away(
    cluster, site, model, mortal_postgres
):
    model.answer = held = Held()
    site.configure(channels={"webhook": {"alerts": {"secret": "s3cret"}}})
    [node] = await cluster.start("all")

    async def alert(text):
        headers = {"Authorization": "Bearer s3cret"}
        url = f"{node.url}/channels/webhook/alerts"
        async with aiohttp.request("POST", url, data=text, headers=headers) as response:
            return response.status

    async def is_ready():
        return (await node.http.get("/readyz")).status_code == 200

    assert await alert("before") < 300
    await until(lambda: held.waiting)
    await asyncio.to_thread(mortal_postgres.stop)
    try:
        held.release()
        assert await alert("meanwhile") == 503
        assert not await is_ready()
        assert (await node.http.get("/healthz")).status_code == 200
    finally:
        await asyncio.to_thread(mortal_postgres.start)
    await until(is_ready)
    assert await alert("after") < 300
    await cluster.settled()
    assert cluster.rows("SELECT state FROM tasks") == [("done",), ("done",)]
    assert len(model.asked) == 2  # the answer that came during the outage was kept


async def test_a_frozen_transaction_does_not_keep_its_room(cluster, site):
    site.configure()
    [node] = await cluster.start("all")
    await node.chat("one", "main")
    [(room,)] = cluster.rows("SELECT room FROM tasks")
    frozen = node.gateway.store.engine.raw_connection()
    frozen.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [room])
    assert [post["text"] for post in await node.chat("two", "main")] == ["echo: two"]
    frozen.invalidate()


async def test_commands_find_a_living_node(cluster, site):
    site.configure()
    first, second = await cluster.start("all", "all")
    folder = Folder(site.path)
    (folder.nodes / "killed").write_text(f"another-id {second.url}/")
    await second.stop()
    assert await server_url(folder) == first.url
    assert "echo: Operator: hi" in (await site.cli("chat", "hi")).out
    assert cluster.rows("SELECT owner FROM tasks") == [(first.gateway.node,)]
    await first.stop()
    assert await server_url(folder) is None


async def test_postgresql_without_redis_is_one_node_that_resumes_at_once(site, model, postgres):
    model.answer = held = Held()
    site.configure()
    async with Cluster(site, postgres.new_database()) as cluster:
        await site.spawn()
        await site.api.post("/chat", text="hi")
        await until(lambda: held.waiting)
        await site.kill()
        cluster.rows("UPDATE tasks SET lease_until = lease_until + 3600 RETURNING id")
        held.release()
        await site.start()
        await cluster.settled()
        assert cluster.rows("SELECT state, result FROM tasks") == [("done", "echo: hi")]
