"""`budget.daily_tokens`, which needs no price."""

import asyncio

import pytest

import migrations
from migrations import transfer
from tests.simulators.model import call
from tests.support.costs import all_ended, crowd
from tests.support.models import PROBES, Probes, forever, said
from tests.support.wire import until

CAP = {"daily_tokens": 1_000_000}


def unpriced(site, team=None, max_tokens=250_000, **agent):
    """Each call uses 240,000 tokens."""
    site.model.usage = lambda _: (1000, 239_000)
    agents = [{"id": "main", "model": "qwen/qwen-plus", "max_tokens": max_tokens, **agent}]
    providers = {"qwen": {"base_url": f"{site.model.url}/v1"}}
    return site.configure(agents, providers=providers, budget=team or {})


@pytest.mark.parametrize(
    ("own", "team", "named"), [(CAP, {}, "main's daily cap"), ({}, CAP, "the team's daily cap")]
)
async def test_it_warns_then_stops_a_loop_and_answers_each_later_message(
    site, model, own, team, named
):
    model.answer = lambda _: call("look", size=len(model.asked))
    Probes(await unpriced(site, team, budget=own, **PROBES).start())
    warning, stop = await said(site, "work")
    assert warning.startswith(f"Warning: spend has reached 80% of {named} (budget.daily_tokens)")
    assert "is 1,000,000 tokens; 960,000 tokens is spent" in stop
    assert (await said(site, "again"))[0].startswith(f"Stopped: {named}")
    await site.api.post(f"/requests/{site.last_request}/retry")
    await site.settled()
    assert site.rows("SELECT count(*) FROM messages WHERE instr(text, 'Stopped')") == [(3,)]
    assert len(model.asked) == 4


async def test_it_holds_for_requests_at_once(site, model, database_url, monkeypatch):
    monkeypatch.setenv("CREWGATE_DATABASE_URL", database_url)
    released = asyncio.Event()

    async def answer(asked):
        await released.wait()
        return "ok"

    model.answer = answer
    await unpriced(site, CAP).start()
    await crowd(site, 12)
    await until(lambda: len(model.asked) == 3)
    released.set()
    [cap] = (await all_ended(site))["token_caps"]
    assert cap.pop("refused")["needed"] > 40_000
    assert cap == {"agent": "", "limit": 1_000_000, "spent": 960_000, "reserved": 0}
    assert len(model.asked) == 4


async def test_a_call_that_is_cut_off_counts_its_reservation(site, model):
    model.answer = forever
    await unpriced(site, CAP, max_tokens=600_000).start()
    stopped = await site.api.post("/chat", text="hello")
    await until(lambda: model.asked)
    await site.api.post(f"/requests/{stopped['request']}/stop")
    assert (await said(site, "again"))[0].startswith("Stopped")


async def test_it_counts_a_free_model_from_before_it_was_set_and_every_report_shows_it(site, model):
    model.usage = lambda _: (1000, 234)
    await site.configure().start()
    await site.chat("uncapped")
    await site.stop()
    await site.configure(budget={"daily_tokens": 2000, "daily": 0}).start()
    assert "budget.daily_tokens" in (await said(site, "capped"))[0]
    line = "1,234 tokens of 2,000 tokens"
    assert line in (await said(site, "/cost"))[0]
    assert line in (await site.cli("costs")).out
    assert "1,234 tokens <small>/ 2,000 tokens" in (await site.http.get("/costs")).text
    assert 'daily_tokens_spent{agent=""} 1234' in (await site.http.get("/metrics")).text


async def test_the_default_max_tokens_shrinks_to_what_is_left(site, model):
    await site.configure(
        [{"id": "main", "tools": {"deny": ["*"]}}], budget={"daily_tokens": 8000}
    ).start()
    await site.chat("hello")
    assert model.asked[0].body["max_tokens"] == 4096


@pytest.mark.blank_database
def test_an_upgrade_counts_the_tokens_already_used_today(database_url):
    call = (
        "INSERT INTO calls (task, request, agent, history, purpose, model, prefix, last_entry, at, "
        "seconds, slot, input_tokens, output_tokens) VALUES (1, '', '{}', '', '', '', '', 0, 9, 1, 5, 70, 7)"
    )
    with transfer.opened(database_url) as engine:
        migrations.upgrade(engine, to="0008")
        with engine.begin() as connection:
            connection.exec_driver_sql("INSERT INTO spend_slots VALUES (5, 'paid', 0.5)")
            for agent in ("paid", "paid", "free"):
                connection.exec_driver_sql(call.format(agent))
        migrations.upgrade(engine)
        with engine.connect() as connection:
            rows = connection.exec_driver_sql("SELECT agent, cost, tokens FROM spend_slots").all()
    assert sorted(rows) == [("free", 0, 77), ("paid", 0.5, 154)]


async def test_a_cap_with_a_dot_between_its_thousands_is_refused(site):
    team = "agents: [{id: main, model: ollama/x}]\nbudget: {daily_tokens: 500.000}\n"
    site.write("crewgate.yaml", team)
    ran = await site.cli("check")
    assert (ran.code, "write a whole number" in ran.err) == (2, True)
