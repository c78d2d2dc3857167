"""Webhooks, schedules and the command line; and runs that outlive their process."""

import asyncio
import hashlib
import hmac
import json
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from gateway.app import open_gateway
from gateway.team.folder import Folder
from orchestration.cron import next_tick
from orchestration.workflows.state import RunInput
from orchestration.workflows.triggers import fire_schedules, start_workflow
from store import runs
from tests.simulators.model import call
from tests.support.wire import until
from tests.support.workflows import TEAM, in_group, last_run, order, script, to_group, write_flow

SECRET = "a-secret-of-some-length"
NEW_YORK = "America/New_York"


async def test_a_matching_event_goes_to_the_workflow_and_its_text_mentions_nobody(
    site, model, telegram
):
    steps = [
        {
            "id": "tell",
            "message": "Broke: ${trigger.workflow_run.name}",
            "mention": "${trigger.sender.login}",
        }
    ]
    wanted = {"event": "workflow_run", "conclusion": ["failure", "timed_out"]}
    write_flow(site, steps, trigger={"webhook": "github", "filter": wanted})
    github = {"github": {"ci": {"secret": SECRET, "deliver_to": to_group(telegram)}}}
    await in_group(site, telegram, channels=github).start()
    for number, conclusion in ((1, "success"), (2, "failure"), (2, "failure")):
        run = {"id": number, "run_attempt": 1, "name": "@Ann ${input}", "conclusion": conclusion}
        payload = {"action": "completed", "workflow_run": run, "sender": {"login": "Bob-GH"}}
        body = json.dumps(payload | {"repository": {"full_name": "o/r"}}).encode()
        headers = {
            "x-github-event": "workflow_run",
            "x-github-delivery": str(number),
            "x-hub-signature-256": "sha256="
            + hmac.new(SECRET.encode(), body, hashlib.sha256).hexdigest(),
        }
        (
            await site.http.post("/channels/github/ci", content=body, headers=headers)
        ).raise_for_status()
    await site.settled()
    (post,) = telegram.posts()
    assert "Ann ${input}" in post.text
    assert (post.mentions, model.asked) == ([telegram.BOB], [])


@pytest.mark.parametrize(
    ("cron", "day", "expected"),
    [
        ("30 2 * * *", "2027-03-14", ["03:00 EDT"]),
        ("30 1 * * *", "2027-11-07", ["01:30 EDT"]),
        ("0 8 * * *", "2027-11-07", ["08:00 EST"]),
    ],
)
def test_a_daily_tick_comes_once_on_the_days_that_clocks_change(cron, day, expected):
    zone = ZoneInfo(NEW_YORK)
    midnight = datetime.fromisoformat(day).replace(tzinfo=zone).timestamp()
    ticks = set()
    for minute in range(0, 23 * 60, 10):  # wherever in the day a server starts
        tick = next_tick(cron, NEW_YORK, now := midnight + 60 * minute)
        assert tick > now
        ticks.add(datetime.fromtimestamp(tick, zone).strftime("%F %H:%M %Z"))
    assert [tick[11:] for tick in ticks if tick.startswith(day)] == expected


async def test_missed_ticks_fire_once_in_all_however_many_nodes_look(
    site, database_url, monkeypatch
):
    monkeypatch.setenv("CREWGATE_DATABASE_URL", database_url)
    monkeypatch.setattr("store.leases.now", lambda tx: tx.now)  # the database's clock
    write_flow(site, [{"id": "a", "agent": "writer"}], trigger={"cron": "0 8 * * *"})
    site.configure(TEAM, timezone="Asia/Shanghai")
    async with open_gateway(Folder(site.path)) as gateway:

        def look(tx, when):
            tx.now = datetime.fromisoformat(f"{when}+08:00").timestamp()
            fire_schedules(tx, gateway.team.crew)

        async def runs_after(when):
            await asyncio.gather(*(gateway.store.run(look, when) for _ in range(4)))
            return len(await gateway.store.run(runs.page, runs.WORKFLOW, None, None, 99))

        times = ("01T07:00", "01T07:59", "01T08:00", "01T08:01", "09T12:00", "09T13:00")
        assert [await runs_after(f"2030-01-{each}") for each in times] == [0, 0, 1, 1, 2, 2]


async def test_a_schedule_fires_in_a_server_and_posts_its_result(site, model, telegram):
    script(model)
    steps = [{"id": "a", "agent": "writer"}]
    write_flow(site, steps, trigger={"cron": "* * * * * *"}, deliver_to=to_group(telegram))
    await in_group(site, telegram).start()
    assert await telegram.wait_for("writer did it", telegram.GROUP)


async def test_admins_hear_of_a_failed_run_that_has_no_chat(site, model, telegram):
    hook = {"webhook": {"alerts": {"secret": SECRET}}}
    trigger = {"webhook": "alerts", "filter": {"level": 1, "test": "no"}}
    write_flow(site, [{"id": "a", "message": "${trigger.host}"}], trigger=trigger)
    await in_group(site, telegram, channels=hook).start()
    headers = {"Authorization": f"Bearer {SECRET}"}
    event = {"level": 1, "test": False}
    await site.http.post("/channels/webhook/alerts", json=event, headers=headers)
    notice = await telegram.wait_for("finds no", telegram.ANN)
    await telegram.say(notice.text.split("again: ")[1])
    assert await telegram.wait_for("Going on", telegram.ANN)


async def test_admins_hear_of_a_paused_run_that_has_no_chat_and_refill_it(site, model, telegram):
    script(model, lead=[call("delegate", agent="writer", task="help"), "done"])
    write_flow(site, [{"id": "a", "agent": "lead"}])
    agents = [{"id": "lead", "talks_to": "*"}, TEAM[1]]
    await in_group(site, telegram, agents, limits={"turns_per_request": 1}).start()
    crew = site.gateway.team.crew
    await site.gateway.store.run(start_workflow, crew, "flow", RunInput(started_by="cron"))
    notice = await telegram.wait_for("is paused", telegram.ANN)
    await telegram.say(notice.text.split("go on: ")[1])
    await last_run(site, "done")


async def test_the_command_line_runs_and_approves_with_no_server(site, model, telegram):
    script(model)
    send = {"id": "send", "channel": "telegram", "target": -100777, "message": "${a}!"}
    steps = [{"id": "a", "agent": "writer", "task": "${input}"}, {"id": "ok", "approve": "Go?"}]
    write_flow(site, [*steps, send], deliver_to=to_group(telegram))
    write_flow(site, steps, deliver_to=to_group(telegram), name="other")
    async with open_gateway(Folder(in_group(site, telegram).path)) as gateway:
        await gateway.store.run(start_workflow, gateway.team.crew, "other", RunInput("left over"))
    ran = await site.cli("workflow", "run", "flow", "--input", "tides")
    assert (ran.code, ran.out, len(model.asked)) == (0, "", 1)  # it ran its own request alone
    assert "crewgate approve" in ran.err
    ran = await site.cli("approve", "flow")
    assert (ran.code, ran.out) == (0, "writer did it!\n")
    assert telegram.texts(telegram.GROUP)[1:] == ["writer did it!"]
    assert ["tides" in asked.last for asked in model.asked] == [True]


async def test_no_finished_step_runs_twice_with_a_kill_after_every_step(site, model):
    """A step's first request shows that the step before has ended; it is met with kill -9."""
    begun, answered, arrived = set(), Counter(), asyncio.Event()

    async def reply(asked):
        step = asked.agent, len(asked.messages)
        if step not in begun:
            begun.add(step)
            arrived.set()
            await asyncio.Event().wait()
        answered[step] += 1
        return "REVISE" if step == ("reviewer", 2) else "APPROVED"

    model.answer = reply
    steps = [
        {"id": "draft", "agent": "writer"},
        {"id": "review", "agent": "reviewer", "next": {"REVISE": "draft"}},
        {"id": "send", "message": "shipped"},
    ]
    write_flow(site, steps)
    async with open_gateway(Folder(site.configure(TEAM).path)) as gateway:
        await gateway.store.run(start_workflow, gateway.team.crew, "flow", RunInput())
    for _ in range(4):
        await site.spawn()
        await until(arrived.is_set)
        arrived.clear()
        await site.kill()
    await site.start()
    await last_run(site, "done")
    assert list(answered.values()) == [1] * 4
    assert order(model) == ["writer", "writer", "reviewer", "reviewer"] * 2
    assert site.rows("SELECT count(*) FROM messages WHERE text = 'shipped'") == [(1,)]


async def test_a_flood_of_events_leaves_workers_for_people(site, model):
    released = asyncio.Event()

    async def answer(asked):
        if asked.agent == "writer":
            await released.wait()
        delegates = asked.agent == "artist" and not asked.results
        return [call("delegate", agent="writer", task="help")] * 2 if delegates else "done"

    model.answer = answer
    write_flow(site, [{"id": "a", "agent": "artist"}], trigger={"webhook": "alerts"})
    agents = [*TEAM[:2], {"id": "artist", "talks_to": "writer"}]
    channels = {"webhook": {"alerts": {"secret": SECRET}}}
    await site.configure(agents, channels=channels, limits={"concurrency": 8}).start()
    for number in range(12):
        headers = {"Authorization": f"Bearer {SECRET}"}
        await site.http.post("/channels/webhook/alerts", json={"n": number}, headers=headers)
    await until(lambda: len(model.asked_of("writer")) >= 2)
    assert [post["text"] for post in await site.chat("Hello", "lead")] == ["done"]
    released.set()
    await site.settled()
    assert site.rows("SELECT count(*) FROM tasks WHERE kind = 'run' AND state = 'done'") == [(12,)]
