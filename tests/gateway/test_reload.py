"""Editing the team folder while it runs, and what admins are told."""

import pytest

from tests.support.wire import until


@pytest.fixture
def team(telegram, quick_reload, set_constant):
    set_constant("gateway.platforms.watchdog.ROUND_SECONDS", 0.05)
    people = [{"name": "Ann", "telegram": telegram.ANN, "admin": True}]
    return {"channels": {"telegram": {"main": telegram.account()}}, "people": people}


async def test_a_saved_file_takes_effect_and_leaves_unchanged_connections_alone(
    site, team, telegram, model
):
    gateway = (await site.configure(**team).start()).gateway
    listener = gateway.accounts.lines["telegram", "main"].listener
    team["channels"]["telegram"]["second"] = telegram.account("second")
    site.write("agents/main/SOUL.md", "You speak like a pirate.")
    site.configure(**team)
    await telegram.say("hi", bot="second")
    await telegram.wait_for("echo: hi")
    assert "pirate" in model.asked[0].system
    assert gateway.accounts.lines["telegram", "main"].listener is listener
    site.write("agents/main/SOUL.md", "You speak like a poet.")
    await until(lambda: "poet" in gateway.team.crew.personas["main"])


async def test_a_broken_edit_is_reported_and_the_last_good_team_runs_on(site, team, telegram):
    await site.configure(**team).start()
    site.write("crewgate.yaml", "agents: [{id: main, modle: x/y}]")
    assert "Did you mean `model`?" in (await telegram.wait_for("last good", telegram.ANN)).text
    await telegram.say("still there?")
    await telegram.wait_for("echo: still there?")


async def test_mending_a_new_agent_s_file_lets_it_load(site, team, telegram):
    gateway = (await site.configure(**team).start()).gateway
    (soul := site.write("agents/new/SOUL.md", "")).write_bytes("你好".encode("gbk"))
    site.configure([{"id": "main"}, {"id": "new"}], **team)
    await telegram.wait_for("Save it as UTF-8", telegram.ANN)
    soul.write_text("你好", encoding="utf-8")
    await until(lambda: "new" in gateway.team.crew.personas)


async def test_admins_hear_once_of_an_account_that_stays_down(site, team, telegram, set_constant):
    set_constant("gateway.platforms.watchdog.DOWN_SECONDS", 0)
    dead = {"token": "1:x", "base_url": f"{telegram.url}/nowhere"}
    team["channels"]["telegram"] = {"dead": dead} | team["channels"]["telegram"]
    await site.configure(**team).start()
    await telegram.wait_for("telegram.dead has been down", telegram.ANN)
    await telegram.say("ok")
    await telegram.wait_for("echo: ok")
    assert len(telegram.posted) == 2


async def test_admins_are_warned_before_a_monthly_quota_runs_out(site, team, telegram):
    team["channels"]["telegram"]["main"]["monthly_calls"] = 10
    await site.configure(**team).start()
    for _ in range(8):
        site.gateway.accounts.lines["telegram", "main"].count_call()
    await telegram.wait_for("used 8 of its 10", telegram.ANN)
    await telegram.say("/status")
    await telegram.wait_for("API calls this month: 8")
