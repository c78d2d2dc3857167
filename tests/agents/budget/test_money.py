"""Prices, caps and reports."""

import asyncio
import json
from datetime import UTC, datetime
from threading import current_thread

import pytest

from agents.budget.caps import day_start
from agents.config import AgentsConfig
from agents.tools.tool import make_tool
from crewgate.errors import InputError
from crewgate.message import LOCAL, Address
from gateway.app import load_team
from gateway.budget.capability import Budget, close_days
from gateway.team.folder import Folder
from store import spend_reports, tasks
from tests.simulators.model import call, failure
from tests.support.costs import all_ended, crowd
from tests.support.models import PROBES, Probes, forever, is_summary, said
from tests.support.wire import until

PRICE = {"input": 0, "output": 10_000}  # the fake's ten tokens cost 0.1
REMOTE = {"far": {"base_url": "https://models.example/v1", "api_key": "k"}}  # never called


def priced(site, agents=({"id": "main"},), max_tokens=10, **config):
    prices = {f"fake/{agent['id']}": PRICE for agent in agents} | config.pop("prices", {})
    return site.configure(agents, prices=prices, defaults={"max_tokens": max_tokens}, **config)


async def test_a_hundred_requests_at_once_use_most_of_a_cap_that_pays_for_ten(
    site, model, database_url, monkeypatch
):
    """Each reserves twice what it costs, so most of those that run have had to wait."""
    monkeypatch.setenv("CREWGATE_DATABASE_URL", database_url)
    released = asyncio.Event()

    async def answer(asked):
        await released.wait()
        return "ok"

    model.answer = answer
    await priced(site, max_tokens=20, budget={"daily": 1}).start()
    await crowd(site)
    await until(lambda: len(model.asked) == 5)
    assert (await site.api.get("/costs"))["caps"] == [
        {"agent": "", "limit": 1, "spent": 0, "reserved": 1, "refused": None}
    ]
    released.set()
    assert (await all_ended(site))["total"] == 0.9
    assert len(model.asked) == 9


async def test_the_cap_holds_across_a_kill_and_cut_off_calls_cost_their_reservation(site, model):
    killed = False
    model.answer = lambda _: "ok" if killed or len(model.asked) <= 3 else forever()
    await priced(site, budget={"daily": 1}, limits={"concurrency": 5}).spawn()
    await crowd(site)
    await until(lambda: len(model.asked) == 7)
    await site.kill()
    killed = True
    await priced(site, budget={"daily": 1}).start()
    assert (await all_ended(site))["total"] == 1
    assert len(model.asked) == 10
    assert site.rows("SELECT cost FROM calls WHERE error LIKE 'cut off%'") == [(0.1,)] * 4
    assert site.rows("SELECT count(*) FROM tasks WHERE state = 'done'") == [(6,)]


@pytest.mark.parametrize("budget", [{}, {"requests_per_minute": 60}])
async def test_without_a_cap_a_call_that_lasts_or_is_stopped_is_counted_once(
    site, model, set_constant, budget
):
    released = asyncio.Event()

    async def answer(asked):
        await released.wait()
        return "ok"

    model.answer = answer
    prices = {"fake/main": {"input": 1, "output": 10_000}}
    await site.configure([{"id": "main", "budget": budget}], prices=prices).start()
    set_constant("agents.budget.meter.NOTE_AFTER", 600)
    stopped = await site.api.post("/chat", text="hello")
    await until(lambda: model.asked)
    await site.api.post(f"/requests/{stopped['request']}/stop")
    await until(lambda: site.rows("SELECT 1 FROM calls"))
    assert 0 < (await site.api.get("/costs"))["total"] < 0.01

    set_constant("agents.budget.meter.NOTE_AFTER", 0)
    await site.api.post("/chat", text="again")
    await until(lambda: len(site.rows("SELECT 1 FROM calls")) == 2)  # what a crash would leave
    released.set()
    (line,) = (await all_ended(site))["by_agent"]
    assert (line["calls"], round(line["cost"], 2)) == (2, 0.1)


@pytest.mark.parametrize(
    ("own", "team", "named", "renews"),
    [
        ({"per_task": 0.3}, {}, "main's cap for one task", True),
        ({"daily": 0.3}, {}, "main's daily cap", False),
        ({}, {"daily": 0.3}, "the team's daily cap", False),
    ],
)
async def test_a_cap_warns_then_stops_a_loop_and_no_stand_in_goes_on(
    site, model, own, team, named, renews
):
    model.answer = lambda _: call("look")
    main = {"id": "main", "budget": own, "fallback_agent": "spare", **PROBES}
    await priced(
        site, [main, {"id": "spare"}], budget=team, currency={"code": "CNY", "per_usd": 7}
    ).start()
    Probes(site)
    warning, stop = await said(site, "work")
    assert warning.startswith(f"Warning: spend has reached 80% of {named}")
    assert stop.startswith(f"Stopped: {named}")
    assert "is 0.30 CNY; 0.30 CNY is spent" in stop
    assert len(model.asked) == 3
    assert (await said(site, "again"))[-1].startswith("Stopped")
    assert len(model.asked) == (6 if renews else 3)


async def test_a_request_out_of_money_pauses_until_a_person_continues_it(site, model):
    model.answer = lambda _: (
        "finished" if len(model.asked) == 7 else call("deploy", what=str(len(model.asked)))
    )
    main = {"id": "main", "fallback_agent": "spare", **PROBES}
    await priced(site, [main, {"id": "spare"}], budget={"per_request": 0.3}).start()
    probes = Probes(site)
    for calls, text in ((3, "work"), (6, "/continue")):
        *_, warning, pause = await said(site, text)
        assert warning.startswith("Warning: spend has reached 80% of the cap for one request")
        assert pause.startswith("Paused: the cap for one request")
        assert "is 0.30 USD; 0.30 USD is spent" in pause
        assert len(model.asked) == len(probes.deployed) == calls
    assert (await said(site, "/continue"))[-1] == "finished"
    assert (await site.api.get("/costs"))["total"] == 0.7


async def test_a_request_that_no_refill_could_pay_for_is_stopped(site):
    await priced(site, budget={"per_request": 0.05}).start()
    (stop,) = await said(site, "hello")
    assert stop.startswith("Stopped: the cap for one request")


async def test_the_default_max_tokens_shrinks_to_what_a_cap_can_pay_for(site, model):
    agent = {"id": "main", "budget": {"per_task": 0.10}}
    await site.configure([agent], prices={"fake/main": {"input": 3, "output": 15}}).start()
    assert (await said(site, "hello"))[0].startswith("echo:")
    assert model.asked[0].body["max_tokens"] == 4096
    assert not list(Budget.lint(site.gateway.team))


async def test_cost_sums_its_days_off_the_event_loop(site, monkeypatch):
    threads, sums = [], spend_reports.of
    monkeypatch.setattr(
        spend_reports, "of", lambda *a: threads.append(current_thread()) or sums(*a)
    )
    await priced(site).start()
    await site.chat("hello")
    assert "last 7 days: 0.10 USD" in (await said(site, "/cost"))[0]
    assert threads and current_thread() not in threads


async def test_a_request_shares_its_cap_with_its_teammates(site, model):
    model.answer = lambda asked: "@dev more" if asked.agent == "lead" else "done"
    await priced(
        site, [{"id": "lead", "talks_to": "dev"}, {"id": "dev"}], budget={"per_request": 0.5}
    ).start()
    assert sum(text.startswith("Paused") for text in await said(site, "go")) == 1
    assert len(model.asked) == 5


async def test_a_project_is_capped_across_its_requests(site, model):
    await priced(site, budget={"per_project": 0.2, "per_request": 0.01}).start()
    for project in ("a", "a", "a", "b"):
        origin = tasks.Origin(Address(LOCAL, "main", "x"), "x", project=project)
        await site.gateway.store.run(tasks.start, origin, turns=1, agent="main", input="go")
    costs = await all_ended(site)
    assert [(line["name"], line["cost"]) for line in costs["by_project"]] == [
        ("a", 0.2),
        ("b", 0.1),
    ]


async def test_each_message_hears_of_a_spent_cap_and_cost_shows_the_team_only_to_admins(
    site, model, telegram
):
    account = telegram.account(allow_from="*")
    people = [{"name": "Ann", "telegram": telegram.ANN, "admin": True}]
    await priced(
        site, budget={"daily": 0.3}, people=people, channels={"telegram": {"main": account}}
    ).start()
    await site.chat("elsewhere")
    for text in ("1", "2", "3", "4", "5", "/cost"):
        await telegram.say(text, user=telegram.BOB)
        await site.settled()
    await telegram.say("/cost")
    bobs, anns = [
        (await telegram.wait_for("7 days", who)).text for who in (telegram.BOB, telegram.ANN)
    ]
    assert sum("Stopped" in text for text in telegram.texts()) == 3
    assert "This chat, last 7 days: 0.20 USD" in bobs
    assert "0.30" not in bobs
    assert site.last_request not in bobs
    assert "The whole team, last 7 days: 0.30 USD" in anns
    assert site.last_request in anns


async def test_a_daily_cap_counts_spend_from_before_it_was_set_but_not_yesterdays(site, model):
    await priced(site).start()
    await site.chat("uncapped")
    await site.stop()
    await priced(site, budget={"daily": 0.1}).start()
    assert (await said(site, "today"))[0].startswith("Stopped")
    await site.execute("UPDATE spend_slots SET slot = slot - 96")
    assert (await said(site, "tomorrow"))[-1].startswith("echo")


async def test_the_report_splits_spend_by_day_and_keeps_up_with_today(site):
    await priced(site).start()
    await site.chat("long ago")
    aged = "UPDATE calls SET at = at - 3 * 86400"
    await site.execute(aged)
    for today in (0.1, 0.2):
        await site.chat("now")
        costs = await site.api.get("/costs")
        assert list(costs["daily_by_agent"].values()) == [{"main": today}, {"main": 0.1}]
    assert (await site.api.get("/costs", days=2))["total"] == 0.2

    await close_days(site.gateway.store, site.gateway.team)
    await site.execute("DELETE FROM calls WHERE id = 1")
    assert await site.api.get("/costs") == costs  # a day that is over is summed only once


def test_the_day_begins_at_midnight_in_the_teams_zone():
    config = AgentsConfig(agents=[{"id": "a", "model": "script/x"}], timezone="Asia/Kathmandu")
    start = day_start(config, datetime(2027, 1, 1, 20, tzinfo=UTC).timestamp())
    assert datetime.fromtimestamp(start, UTC) == datetime(2027, 1, 1, 18, 15, tzinfo=UTC)


async def test_requests_per_minute_delays_and_drops_nothing(site, model, set_constant):
    set_constant("agents.budget.meter.MINUTE", 0.4)
    set_constant("orchestration.failures.OUTAGE_PATIENCE", 0)
    await site.configure([{"id": "main", "budget": {"requests_per_minute": 2}}]).start()
    await crowd(site, 6)
    await all_ended(site)
    starts = [at for (at,) in site.rows("SELECT at FROM calls ORDER BY at")]
    assert all(later - at >= 0.399 for at, later in zip(starts, starts[2:], strict=False))
    assert site.rows("SELECT state, count(*) FROM tasks GROUP BY state") == [("done", 6)]


async def test_a_refused_call_is_free_and_one_without_usage_is_not(site, model):
    model.answer = lambda asked: failure(500) if asked.agent == "main" else "twelve bytes"
    model.usage = lambda _: (0, 0)
    agent = {"id": "main", "fallbacks": "fake/spare"}
    await priced(site, [agent], prices={"fake/spare": PRICE}, budget={"daily": 9}).start()
    await site.chat("hello")
    assert site.rows("SELECT cost FROM calls") == [(0,), (0.05,)]


async def test_routing_compaction_and_images_are_counted_and_reported(site, model, set_constant):
    set_constant("agents.compaction.MAX_TURNS", 2)
    set_constant("agents.compaction.TURNS_KEPT", 0)
    model.answer = lambda a: call("draw") if a.last.endswith("draw") and a.tools else "main"
    routed = [{"llm": {"router": "main", "among": ["main", "dev"]}}]
    await priced(
        site, [{"id": "main", **PROBES}, {"id": "dev"}], bindings=routed, budget={"daily": 2}
    ).start()

    async def draw(context):
        models = site.gateway.team.crew.models
        async with models.metered(
            context.store, context.task, "fake/art", purpose="image", cost=0.7
        ):
            return "drawn"

    Probes(site)._tools.append(make_tool(draw, "group:probes"))
    for text in ("hello", "draw", "draw"):
        posts = await said(site, text)
    assert "the next call could cost 0.70 USD" in posts[-1]
    assert sum(map(is_summary, model.asked)) == 1
    by_purpose = dict(site.rows("SELECT purpose, round(sum(cost), 6) FROM calls GROUP BY purpose"))
    assert by_purpose == {"route": 0.3, "turn": 0.4, "compaction": 0.1, "image": 0.7}
    table, as_json = await asyncio.gather(site.cli("costs"), site.cli("costs", "--json"))
    assert "Today the team has spent 1.50 USD of 2.00 USD." in table.out
    costs = json.loads(as_json.out)
    for by in ("agent", "model", "request", "day"):
        assert sum(line["cost"] for line in costs[f"by_{by}"]) == pytest.approx(1.5)
        assert costs[f"by_{by}"][0]["name"] in table.out


async def test_a_listed_price_is_converted_to_the_teams_currency(site, model):
    model.usage = lambda _: (100_000, 1000)
    kimi = {"kimi": {"base_url": f"{model.url}/v1"}}
    agent = {"id": "main", "model": "kimi/kimi-k2.6"}
    await site.configure([agent], providers=kimi, currency={"code": "CNY", "per_usd": 7}).start()
    await site.chat("hello")
    assert (await site.api.get("/costs"))["total"] == pytest.approx((0.095 + 0.004) * 7)


async def test_a_local_model_is_free_and_reserves_nothing(site, model):
    reserved = []
    model.answer = lambda _: reserved.extend(site.rows("SELECT 1 FROM calls")) or "ok"
    await site.configure(budget={"daily": 0}).start()
    assert await said(site, "hello") == ["ok"]
    assert (reserved, site.rows("SELECT cost FROM calls")) == ([], [(0,)])


def test_a_cap_on_an_unpriced_model_is_an_error_that_shows_the_line_to_add(site):
    agent = {"id": "main", "fallbacks": "far/big"}
    load_team(Folder(site.configure([agent], providers=REMOTE).path))
    capped = [agent | {"budget": {"daily": 1}}]
    with pytest.raises(InputError, match=r"crewgate.yaml:\d+: agents\[0\].budget: ") as raised:
        load_team(Folder(site.configure(capped, providers=REMOTE).path))
    assert str(raised.value).endswith("prices:\n  far/big: {input: 1.0, output: 2.0}")
    team = load_team(
        Folder(site.configure(capped, providers=REMOTE, prices={"far/big": PRICE}).path)
    )
    assert "main can never call far/big" in next(Budget.lint(team))


async def test_a_cap_holds_for_a_paid_model_behind_a_local_relay(site, model):
    model.usage = lambda _: (1000, 100)
    agents = [{"id": "main", "model": "fake/deepseek-r1:7b"}, {"id": "dev", "model": "fake/gpt-4o"}]
    await site.configure(agents, budget={"daily": 1}).start()
    await site.chat("hello", "main")
    await site.chat("hello", "dev")
    assert (await site.api.get("/costs"))["total"] == 0.0035
    (warning,) = Budget.lint(site.gateway.team)
    assert warning.startswith("fake/gpt-4o is at a local address")


async def test_a_transcription_is_priced_by_its_length(site, model):
    async def listen(context):
        models, about = (
            site.gateway.team.crew.models,
            {"purpose": "transcription", "audio_seconds": 600},
        )
        async with models.metered(context.store, context.task, "openai/whisper-1", **about):
            return "heard"

    model.answer = lambda asked: "ok" if asked.results else call("listen")
    services = {
        "transcription": {"model": "openai/whisper-1"},
        "image": {"model": "openai/gpt-image-1"},
    }
    await site.configure([{"id": "main", **PROBES}], budget={"daily": 1}, services=services).start()
    Probes(site)._tools.append(make_tool(listen, "group:probes"))
    await site.chat("listen")
    assert (await site.api.get("/costs"))["total"] == 0.06


@pytest.mark.parametrize(
    ("config", "fault"),
    [
        ({"currency": "CNY"}, "what one US dollar is worth"),
        ({"budget": {"daily": -1}}, "budget.daily"),
        ({"prices": {"a/b": {"input": 1}}}, "give both"),
        ({"prices": {"gpt": PRICE}}, "provider/model"),
        ({"defaults": {"schema": {"type": "thing"}}}, "not a JSON schema"),
    ],
)
def test_a_wrong_key_is_explained(site, config, fault):
    with pytest.raises(InputError, match=fault):
        load_team(Folder(site.configure(**config).path))
