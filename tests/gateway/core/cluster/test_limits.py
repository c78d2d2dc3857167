"""Caps, schedules and approvals, with two nodes at work."""

import asyncio
import json
import time

from gateway.app import open_gateway
from gateway.team.folder import Folder
from orchestration.workflows.triggers import fire_schedules
from tests.support.nodes import Held
from tests.support.wire import until


async def test_two_workers_share_one_daily_cap(cluster, site, model):
    model.answer = held = Held()
    site.configure(
        prices={"fake/main": {"input": 0, "output": 10_000}},  # an answer costs 0.1
        defaults={"max_tokens": 10},
        budget={"daily": 0.65},
        limits={"concurrency": 4},
    )
    first, _ = await cluster.start("all", "worker")
    await asyncio.gather(*(first.api.post("/chat", text="hi", chat=str(n)) for n in range(20)))
    await until(lambda: held.waiting == 6)  # more than one node can hold
    held.release()
    await cluster.settled()
    assert len(model.asked) == 6


async def test_two_workers_share_an_agents_requests_per_minute(cluster, site, model):
    model.answer = held = Held()
    agent = {"id": "main", "budget": {"requests_per_minute": 3}}
    site.configure([agent], limits={"concurrency": 2})
    first, _ = await cluster.start("all", "worker")
    await asyncio.gather(*(first.api.post("/chat", text="hi", chat=str(n)) for n in range(8)))
    await until(lambda: held.waiting == 3)
    held.release()
    query = "SELECT count(*) FROM tasks WHERE state = 'done' OR state = 'ready' AND fence > 0"
    await until(lambda: cluster.rows(query) == [(8,)])
    assert len(model.asked) == 3


async def test_each_tick_starts_one_run(cluster, site):
    flow = {"trigger": {"cron": "* * * * * *"}, "steps": [{"id": "a", "agent": "main"}]}
    site.configure().write("workflows/tick.yaml", json.dumps(flow))
    await cluster.start("all", "worker", "ingress")
    await until(lambda: len(cluster.rows("SELECT 1 FROM runs")) >= 4)
    seconds = cluster.rows("SELECT floor(created_at) FROM runs")
    assert len(set(seconds)) == len(seconds)


async def test_a_run_is_not_dated_before_its_tick_after_a_wait_for_the_lock(cluster, site):
    flow = {"trigger": {"cron": "* * * * * *"}, "steps": [{"id": "a", "agent": "main"}]}
    site.configure().write("workflows/tick.yaml", json.dumps(flow))
    began = time.time()
    async with open_gateway(Folder(site.path)) as gateway:

        def look_after_waiting(tx):
            tx.now -= 60
            fire_schedules(tx, gateway.team.crew)

        async def dates_of_runs():
            await gateway.store.run(look_after_waiting)
            return cluster.rows("SELECT created_at FROM runs")

        [(created_at,)] = await until(dates_of_runs)
    assert created_at > began


async def test_an_approval_given_on_two_nodes_at_once_counts_once(cluster, site, model):
    steps = [{"id": "ok", "approve": "Go?"}, {"id": "a", "agent": "main"}]
    site.configure().write("workflows/ask.yaml", json.dumps({"steps": steps}))
    one, two, _ = await cluster.start("ingress", "ingress", "worker")
    run = await one.api.post("/workflows/ask/runs")
    await cluster.settled()
    [question] = (await two.api.get(f"/runs/{run['id']}"))["questions"]
    path = f"/api/v1/questions/{question['id']}/answer"
    answers = await asyncio.gather(
        *(n.http.post(path, json={"choice": "APPROVED"}) for n in (one, two))
    )
    assert sum(answer.is_success for answer in answers) == 1
    await cluster.settled()
    assert (await one.api.get(f"/runs/{run['id']}"))["state"] == "done"
    assert len(model.asked) == 1
