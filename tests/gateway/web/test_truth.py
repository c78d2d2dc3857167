"""What the API and the commands report is what happened, or would."""

import asyncio
import json

import pytest

from agents.budget.caps import day_start, latest_days, report
from crewgate.message import Address
from gateway.app import load_team
from gateway.team.folder import Folder
from store import calls, currency, spend_reports, tasks
from store.calls import Call
from store.spend import SpendAccount
from store.tasks import Origin
from tests.gateway.web import people
from tests.gateway.web.people import BOB, GROUP
from tests.simulators.model import failure
from tests.support.wire import until
from tests.support.workflows import rested, run_flow, write_flow


async def test_the_routing_tester_agrees_with_real_messages_and_leaves_nothing(site, telegram):
    await people.configure(site, telegram).start()
    await people.say(site, telegram, BOB, "/agent dev")
    [(handle,)] = site.rows("SELECT label FROM bots")
    cases = [
        ("909", None, "hello"),
        (BOB, None, "hello"),
        (BOB, GROUP, "hello"),
        (BOB, GROUP, "@Dev hello"),
        (BOB, GROUP, f"{handle} hello"),
        (BOB, None, "/new"),
    ]
    probes = [
        {"channel": "telegram", "sender": user, "text": text}
        | ({"kind": "group", "peer": chat} if chat else {})
        for user, chat, text in cases
    ]
    stored = site.rows("SELECT * FROM messages"), site.rows("SELECT * FROM receipts")
    ran = await site.cli("route", "--batch", stdin="\n".join(map(json.dumps, probes)))
    assert (site.rows("SELECT * FROM messages"), site.rows("SELECT * FROM receipts")) == stored
    assert len(telegram.posted) == 1 and not site.model.asked
    told = [json.loads(line) for line in ran.out.splitlines()]
    assert [each["agent"] for each in told] == ["", "dev", "", "dev", "lead", ""]

    for (user, chat, text), foretold in zip(cases, told, strict=True):
        at = ["main"] if text.startswith(handle) else ()
        await telegram.say(text.removeprefix(handle).strip(), user=user, chat=chat, at=at)
        await site.settled()
        real = (await site.api.get("/decisions"))["items"][0]
        assert all(real[key] == foretold[key] for key in ("agents", "tier", "why"))

    assert [each["sender"] for each in (await site.api.get("/pairing"))["pending"]] == ["909"]
    people.configure(site, telegram, [*people.PEOPLE, {"name": "Zoe", "telegram": "909"}])
    await until(lambda: "Zoe" in site.gateway.team.config.people_by_name)
    assert (await site.api.get("/pairing"))["pending"] == []


async def test_a_result_is_waited_for_a_retried_run_is_done_and_the_api_is_described(site, model):
    released = asyncio.Event()

    async def answer(asked):
        if asked.agent == "lead":
            return "All done" if "[Answers to" in asked.last else "@dev do it"
        await released.wait()
        return "Did it"

    model.answer = answer
    write_flow(site, [{"id": "one", "agent": "dev", "task": "Do it", "retries": 0}])
    await site.configure([{"id": "lead", "talks_to": "dev"}, {"id": "dev"}]).start()
    request = (await site.api.post("/chat", text="Go"))["request"]
    path = f"/requests/{request}/progress"
    waiting = asyncio.create_task(site.api.get(path, until="result", wait=60))
    await until(lambda: model.asked_of("dev"))
    assert len((await site.api.get(path, wait=60))["messages"]) == 2
    released.set()
    assert (await waiting)["result"] == "All done"

    model.answer = lambda _: failure(400, "the prompt was refused")
    run = await run_flow(site)
    assert (await site.api.get(f"/requests/{run['request']}"))["state"] == "failed"
    model.answer = lambda _: "Did it"
    await rested(site, await site.api.post(f"/runs/{run['id']}/retry"))
    assert (await site.api.get(f"/requests/{run['request']}"))["state"] == "done"

    described = (await site.http.get("/openapi.json")).json()
    assert described["servers"] == [{"url": site.url}]
    assert not [
        (method, path)
        for path, methods in described["paths"].items()
        for method, operation in methods.items()
        if not operation.get("description")
    ]


async def test_amounts_are_converted_when_the_currency_changes(site, store):
    config = load_team(Folder(site.configure(budget={"daily_tokens": 5}).path)).config

    def spend(tx, cost, days_ago):
        task = tasks.start(tx, Origin(Address("local", "main", "team"), "s"), turns=1, agent="main")
        calls.record(tx, task, Call("turn", "fake/main", at=tx.now - days_ago * 86400, cost=cost))

    def close_past_days(tx):
        for span, period in spend_reports.to_close(
            tx, latest_days(config, tx.now, 5)[1:], None
        ).items():
            spend_reports.close(tx, span, period, None)

    async def after(code, per_usd):
        """The report's total, and what today's cap counts."""
        await store.run(currency.keep_books_in, code, per_usd)
        today = await store.run(
            lambda tx: SpendAccount("team", since=day_start(config, tx.now)).total(tx)
        )
        return pytest.approx(((await store.read(report, config, 5)).total, today))

    await store.run(spend, 2, 2)
    await store.run(spend, 1, 0)
    await store.run(close_past_days)
    assert await after("USD", 1) == (3, 1)
    assert await after("CNY", 70) == (210, 70)
    assert await after("CNY", 7) == (21, 7)  # a mistyped rate is put right
    await store.run(spend, 7, 0)
    assert await after("CNY", 8) == (28, 14)  # yuan stay yuan
    assert await after("usd", 1) == (3.5, 1.75)
