"""Work is parked while its provider is unavailable."""

import asyncio
import json
import time

import pytest

from tests.simulators.model import call, failure
from tests.support.models import forever, said
from tests.support.wire import until

KEPT = "is kept"


@pytest.fixture(autouse=True)
def short_waits(set_constant):
    set_constant("orchestration.parking.NOTICE_SECONDS", 0.1)
    set_constant("orchestration.parking.LONGEST_PROBE_PAUSE", 0.1)


@pytest.fixture
def team(site, telegram):
    def configure(agents=({"id": "main"},), **config):
        alerts = {"secret": "s", "deliver_to": {"channel": "telegram", "chat": telegram.GROUP}}
        bot = telegram.account(allow_from="*", groups="*", streaming=False)
        return site.configure(
            agents,
            channels={"telegram": {"main": bot}, "webhook": {"alerts": alerts}},
            people=[{"name": "Eve", "admin": True, "telegram": telegram.EVE}],
            **config,
        )

    return configure


def echo(asked):
    return f"echo: {asked.last.splitlines()[-1]}"


def parked(site):
    return len(site.rows("SELECT 1 FROM tasks WHERE waits_for = 'provider'"))


async def alert(site, text):
    headers = {"Authorization": "Bearer s"}
    await site.http.post("/channels/webhook/alerts", content=text, headers=headers)


@pytest.mark.parametrize("status", [503, 429, 401])
async def test_chats_and_alerts_wait_and_are_answered_in_order(team, telegram, model, status):
    model.answer = lambda _: failure(status)
    site = await team().start()
    ann, eve = map(telegram.direct_chat, (telegram.ANN, telegram.EVE))
    await telegram.say("one")
    await telegram.wait_for(KEPT, ann)
    await telegram.say("two")
    await alert(site, "disk full")
    await telegram.wait_for(KEPT, telegram.GROUP)
    await telegram.wait_for("fake is unavailable", eve)
    model.answer = echo
    await telegram.wait_for("is back", eve)
    await site.settled()
    assert telegram.texts(ann)[1:] == ["echo: one", "echo: two"]
    assert telegram.texts(telegram.GROUP)[1:] == ["echo: disk full"]
    assert len(telegram.texts(eve)) == 2


async def test_one_task_probes_for_all_and_a_restart_loses_none(team, telegram, model):
    model.answer = lambda _: failure(503)
    site = await team().start()
    users = [str(9000 + number) for number in range(8)]
    for user in users:
        await telegram.say(f"from {user}", user=user)
    for user in users:
        await telegram.wait_for(KEPT, user)
    before, began = len(model.asked), time.monotonic()
    await until(lambda: len(model.asked) >= before + 8)
    assert time.monotonic() - began > 0.3, "eight requests take several pauses"
    await site.stop()
    model.answer = echo
    await site.start()
    for user in users:
        await telegram.wait_for(f"echo: from {user}", user)
        assert len(telegram.texts(user)) == 2


async def test_a_long_retry_after_is_kept_until_a_reload(team, telegram, model, quick_reload):
    model.answer = lambda _: failure(429, "slow down", retry_after=2000)
    site = await team().start()
    await telegram.say("hello")
    await telegram.wait_for(KEPT)
    await telegram.say("/status")
    assert "slow down" in (await telegram.wait_for("main: waiting for its model")).text
    (listed,) = await site.api.get("/paused")
    assert (listed["waits_for"], listed["reason"]) == ("provider", "fake/main: HTTP 429, slow down")
    assert "slow down" in (await site.http.get("/waiting")).text
    assert len(model.asked) == 1
    model.answer = echo
    site.write(".env", "A=b")
    await telegram.wait_for("echo: hello")


async def test_a_fallback_added_during_an_outage_serves_all_at_once(
    team, telegram, model, quick_reload
):
    away = {"status": 429, "retry_after": 600}
    model.answer = lambda asked: echo(asked) if asked.agent == "spare" else failure(**away)
    site = await team().start()
    for user in ("9001", "9002", "9003"):
        await telegram.say("hello", user=user)
    await until(lambda: parked(site) == 3)
    team([{"id": "main", "fallbacks": "fake/spare"}])
    await until(lambda: telegram.texts().count("echo: hello") == 3)
    outage = site.rows("SELECT value FROM kv WHERE scope = 'outages'")[0][0]
    assert json.loads(outage)["probes"] == 0, "none had to wait for its turn as the probe"


async def test_parked_work_fails_after_a_day(team, telegram, model, set_constant):
    set_constant("orchestration.parking.PARK_SECONDS", 0.3)
    model.answer = lambda _: failure(402, "Insufficient Balance")
    site = await team().start()
    await telegram.say("one")
    await telegram.wait_for("could not finish: fake/main: HTTP 402")
    model.answer = echo
    await telegram.say("two")
    await telegram.wait_for("echo: two")
    assert site.rows("SELECT state FROM tasks ORDER BY id") == [("failed",), ("done",)]


async def test_stopping_the_task_that_probes_leaves_another_to_probe(team, telegram, model):
    model.answer = lambda _: failure(401)
    site = await team().start()
    await telegram.say("one")
    await telegram.say("two", user=telegram.BOB)
    await until(lambda: parked(site) == 2)
    await telegram.say("/stop")
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE state = 'stopped'"))
    model.answer = echo
    await telegram.wait_for("echo: two")
    await site.settled()
    assert "echo: one" not in telegram.texts()


async def test_a_caller_gets_a_failure_and_its_work_is_over(site, model, set_constant):
    set_constant("orchestration.parking.CALLER_SECONDS", 0.4)
    model.answer = lambda _: failure(502, "bad gateway")
    await site.configure().start()
    assert "could not finish: fake/main: HTTP 502" in (await said(site, "hello"))[-1]
    body = {"model": "main", "messages": [{"role": "user", "content": "hello"}]}
    assert "bad gateway" in (await site.http.post("/v1/chat/completions", json=body)).text
    assert site.rows("SELECT DISTINCT state FROM tasks") == [("failed",)]

    set_constant("orchestration.parking.CALLER_SECONDS", 60)
    notices = "SELECT 1 FROM messages WHERE text LIKE '%is waiting%'"
    before = len(site.rows(notices))
    model.answer = lambda _: "back" if len(site.rows(notices)) > before else failure(502)
    answer = (await site.http.post("/v1/chat/completions", json=body)).json()
    assert answer["choices"][0]["message"]["content"] == "back"


@pytest.mark.parametrize("status", [500, 403])
async def test_a_request_that_always_fails_is_no_outage(
    team, telegram, model, set_constant, status
):
    set_constant("orchestration.parking.NOTICE_SECONDS", 60)
    model.answer = lambda asked: failure(status) if "poison" in asked.everything else echo(asked)
    await team().start()
    await telegram.say("poison")
    await telegram.say("hello", user=telegram.BOB)
    await telegram.wait_for("echo: hello")
    await telegram.wait_for(f"HTTP {status}", telegram.direct_chat(telegram.ANN))
    assert not telegram.texts(telegram.direct_chat(telegram.EVE))


@pytest.mark.parametrize("status", [503, 401])
async def test_a_stand_in_comes_before_parking(team, telegram, model, status):
    model.answer = lambda asked: "spare here" if asked.agent == "spare" else failure(status)
    await team([{"id": "main", "fallback_agent": "spare"}, {"id": "spare"}]).start()
    await telegram.say("hello")
    await telegram.wait_for("spare here")
    assert len(telegram.posted) == 1


async def test_delegated_work_waits_and_its_parent_gets_the_result(team, telegram, model):
    def answer(asked):
        if asked.agent == "dev":
            return "built" if KEPT in json.dumps(telegram.texts()) else failure(503)
        return f"got {asked.results}" if asked.results else call("delegate", agent="dev", task="x")

    model.answer = answer
    await team([{"id": "lead", "talks_to": "dev"}, {"id": "dev"}]).start()
    await telegram.say("go")
    await telegram.wait_for("got ['built']")


async def test_routing_waits_when_no_agent_could_answer(team, telegram, model):
    def answer(asked):
        if not telegram.posted:
            return failure(429)
        return "dev" if asked.system.startswith("Choose") else asked.system.splitlines()[0]

    model.answer = answer
    agents = [{"id": name, "model": "fake/shared"} for name in ("lead", "dev")]
    await team(agents, bindings=[{"llm": {"router": "lead", "among": ["lead", "dev"]}}]).start()
    await telegram.say("fix it")
    await telegram.wait_for("You are dev")


async def test_a_workflow_waits_and_a_heartbeat_does_so_in_silence(team, telegram, model):
    model.answer = lambda _: failure(402)
    beat = {"every": 0.1, "deliver_to": {"channel": "telegram", "chat": telegram.GROUP}}
    site = team([{"id": "main", "heartbeat": beat}])
    site.write("agents/main/HEARTBEAT.md", "Check the disks.")
    site.write("workflows/report.yaml", "steps: [{id: write, agent: main, task: the report}]")
    await site.start()
    await until(lambda: parked(site))
    await telegram.say("/workflow run report", user=telegram.EVE)
    await telegram.wait_for(KEPT)
    assert len(site.rows("SELECT 1 FROM tasks WHERE input LIKE '[Heartbeat]%'")) == 1
    model.answer = lambda asked: "HEARTBEAT_OK" if "disks" in asked.last else "written"
    await telegram.wait_for("written")
    assert telegram.texts(telegram.GROUP) == []


@pytest.mark.parametrize("drips", [False, True])
async def test_a_model_that_hangs_or_drips_is_noticed(team, telegram, model, set_constant, drips):
    set_constant("orchestration.wait_notices.SLOW_SECONDS", 0.1)

    async def dripping():
        while True:
            yield "."
            await asyncio.sleep(0.02)

    model.answer = (lambda _: {"content": dripping()}) if drips else forever
    await team([{"id": "main", "fallbacks": ["fake/spare"] * drips}]).start()
    await telegram.say("hello")
    await telegram.wait_for("has not finished answering")
