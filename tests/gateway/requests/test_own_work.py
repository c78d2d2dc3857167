"""People stop, continue and change their own work only, and what is stopped stays stopped."""

import asyncio
import re

import pytest

from tests.simulators.model import call
from tests.support.wire import until
from tests.support.workflows import write_flow

TEAM = [
    {"id": "lead", "name": "Lead", "talks_to": "*", "tools": {"allow": "*"}},
    {"id": "pm", "name": "PM"},
]
STOPPED = "[These were stopped."


def hang(_):
    return asyncio.Event().wait()


@pytest.fixture
def group(site, telegram):
    """Ann and Bob are members, and Eve is an admin. `say` returns the gateway's answer."""

    async def say(text, user=telegram.ANN):
        message = await telegram.say(text, chat=telegram.GROUP, user=user)
        if text.startswith("/"):
            answers = (post for post in telegram.posted if post.reply_to == message)
            await until(lambda: any(post.reply_to == message for post in telegram.posted))
            return next(answers).text
        return None

    async def start(**config):
        channels = {"telegram": {"main": telegram.account(groups=[telegram.GROUP])}}
        people = [{"name": "Eve", "admin": True, "telegram": telegram.EVE}]
        await site.configure(TEAM, channels=channels, people=people, **config).start()
        return say

    return start


async def test_stop_and_new_spare_a_colleagues_work(
    group, model, telegram, database_url, monkeypatch
):
    monkeypatch.setenv("CREWGATE_DATABASE_URL", database_url)
    model.answer, say = hang, await group()
    await say("@Lead Ann's `report`")
    assert "Only Ann or an admin" in await say("/stop", telegram.BOB)
    assert "Ann" in (refused := await say("/new", telegram.BOB)) and "Started" not in refused
    request = re.search(r"request (\w+)", await say("/status"))[1]
    assert "Only Ann or an admin" in await say(f"/stop {request}", telegram.BOB)

    await say("@PM Bob's poem", telegram.BOB)
    notice = await say("/stop", telegram.BOB)
    assert all(part in notice for part in ("Stopped 1", "Bob's poem", "ask again", "goes on"))
    assert "report" not in notice and request in await say("/status")
    assert "still running" in await say("/new")
    assert request in await say("/stop", telegram.EVE)
    assert "Nothing is running" in await say("/status")


async def test_only_its_asker_continues_a_paused_request(group, model, telegram):
    model.answer = lambda asked: "@PM help" if len(model.asked) == 1 else "done"
    say = await group(limits={"turns_per_request": 1})
    await say("@Lead go")
    await telegram.wait_for("Paused")
    assert "Only Ann or an admin" in await say("/continue", telegram.BOB)
    assert len(model.asked) == 1
    assert "Continuing" in await say("/continue")


async def test_a_run_is_cancelled_and_retried_only_by_its_asker(site, group, model, telegram):
    write_flow(site, [{"id": "one", "agent": "lead"}])
    model.answer, say = hang, await group()
    run = re.search(r"run (\w+)", await say("/workflow run flow go"))[1]
    assert "Only Ann or an admin" in await say(f"/workflow cancel {run}", telegram.BOB)
    assert f"/workflow retry {run}" in await say("/stop")
    assert "Only Ann or an admin" in await say(f"/workflow retry {run}", telegram.BOB)
    assert "Going on" in await say(f"/workflow retry {run}")
    assert f"/workflow retry {run}" in await say(f"/workflow cancel {run}", telegram.EVE)


async def test_an_agent_does_not_end_a_project_or_process_for_a_colleague(
    site, group, model, telegram
):
    stages = [{"id": "build", "owner": "pm"}]
    process = None

    def answer(asked):
        nonlocal process
        if asked.agent == "pm":
            return hang(asked)
        if asked.results:
            process = process or asked.results[1].split()[0]
            return " | ".join(asked.results)
        if asked.last.endswith("begin"):
            start = call("process", command="sleep 600", wait=0)
            return [call("project_create", name="shop", stages=stages), start]
        fail = call("project_update", name="shop", stage="build", status="failed")
        look = call("process", action="list")
        return [fail, call("process", action="kill", id=process), look]

    model.answer, say = answer, await group(defaults={"sandbox": {"mode": "off"}})
    await say("@Lead begin")
    await telegram.wait_for("[running]")
    assert "sleep" not in await say("/stop", telegram.BOB)
    await say("@Lead end it", telegram.BOB)
    told = await telegram.wait_for("sleep 600")
    assert told.text.count("Ann or an admin") == 2 and "[running]" in told.text
    assert (await site.api.get("/projects/shop"))["state"] == "working"
    assert "Ended the background process sleep 600" in await say("/stop")
    await say("@Lead end it")
    await telegram.wait_for("[ended: stopped] sleep 600")


async def test_every_agent_that_sees_a_stopped_request_is_told_once(site, group, model, telegram):
    model.answer = lambda asked: hang(asked) if asked.last.endswith("the table") else "ok"
    say = await group()

    async def prompt_for(text):
        before = len(model.asked)
        await say(text, telegram.BOB)
        await until(lambda: len(model.asked) > before)
        return model.asked[-1].last.partition(STOPPED)[2]

    await say("@Lead drop the table")
    await until(lambda: model.asked)
    assert not await prompt_for("@PM hello")  # PM has now seen it, unmarked
    await say("@Lead and the backups")  # it never starts
    await say("/stop")
    for name in ("Lead", "PM"):
        marked = await prompt_for(f"@{name} what now?")
        assert "drop the table" in marked and "and the backups" in marked
        await site.settled()
        assert not await prompt_for(f"@{name} thanks")


async def test_a_retry_starts_clean_and_each_attempt_is_told_what_was_done(site, model):
    bills = iter(("rent", "power"))

    def answer(asked):
        if asked.agent == "main" and not asked.results:
            return call("kv_set", key=next(bills), value="paid")
        return hang(asked) if asked.agent == "main" else call("ask_human", question="Sure?")

    model.answer = answer
    agents = [{"id": "main", "fallback_agent": "spare", "timeout": "1s"}, {"id": "spare"}]
    await site.configure(agents).start()
    await site.chat("pay the bills")
    await site.api.post(f"/requests/{site.last_request}/stop")
    await site.api.post(f"/requests/{site.last_request}/retry")
    await until(lambda: len(model.asked_of("spare")) == 2)

    retry, stand_in = model.asked_of("main")[2].last, model.asked_of("spare")[1].last
    assert retry.count("rent") == 1 and "Do not repeat" in retry and STOPPED not in retry
    assert stand_in.count("rent") == stand_in.count("power") == 1
    assert site.rows("SELECT DISTINCT input FROM tasks WHERE parent IS NULL") == [
        ("Operator: pay the bills",)
    ]


async def test_a_retried_step_is_told_what_its_last_attempt_did(site, model):
    write_flow(site, [{"id": "one", "agent": "main"}])
    model.answer = lambda a: hang(a) if a.results else call("kv_set", key="rent", value="paid")
    await site.configure().start()
    run = (await site.api.post("/workflows/flow/runs"))["id"]
    await until(lambda: len(model.asked) == 2)
    for verb in ("cancel", "retry"):
        await site.api.post(f"/runs/{run}/{verb}")
    await until(lambda: len(model.asked) > 2)
    assert "rent" in model.asked[2].last and STOPPED not in model.asked[2].last


async def test_status_says_that_an_agent_waits_for_its_approval(site, model):
    model.answer = lambda _: call("write", path="a", content="b")
    await site.configure([{"id": "main", "confirm": ["write"]}]).start()
    await site.chat("go")
    [status] = await site.chat("/status")
    assert "waiting for a person" in status["text"]
    assert "teammates" not in status["text"]
