"""Reminders and tasks that people schedule in a chat."""

import asyncio
import json
import time

import pytest
import time_machine

from gateway.data.retention import Retention
from tests.simulators.model import call
from tests.support.capabilities import capability
from tests.support.wire import until

HOUR, DAY = 3600, 86400
TEAM = [{"id": "lead", "name": "Lead", "talks_to": "dev"}, {"id": "dev", "name": "Dev"}]
MONDAY_NOON = 1_799_064_000  # 2027-01-04 12:00 UTC


def ask(action="add", **arguments):
    """A message that makes the fake model call the tool with these arguments."""
    return "please " + json.dumps({"action": action} | arguments, ensure_ascii=False)


def obey(asked):
    if asked.results:
        return f"result: {asked.results[0]}"
    _, found, arguments = asked.last.rpartition("please ")
    if found and "[Schedule " not in asked.last:
        return call("schedule", **json.JSONDecoder().raw_decode(arguments)[0])
    return "the report"


@pytest.fixture(autouse=True)
def obedient_model(model):
    model.answer = obey


@pytest.fixture
def wall(set_constant):
    """The wall clock, which a test can set."""
    set_constant("gateway.core.clock.LOOK_SECONDS", 0.02)
    with time_machine.travel(MONDAY_NOON) as traveller:
        yield traveller


@pytest.fixture(params=["feishu", "telegram"])
def either(request, feishu, telegram):
    return {"feishu": feishu, "telegram": telegram}[request.param]


class Chat:
    """Ann is in Berlin, Bob is admitted with the group, and Eve is an admin."""

    def __init__(self, site, platform):
        self.site, self.platform = site, platform

    def configure(self, agents=TEAM, account=None, **config):
        on = self.platform
        people = [
            {"name": "Ann", on.channel: on.ANN, "timezone": "Europe/Berlin"},
            {"name": "Eve", on.channel: on.EVE, "admin": True},
        ]
        settings = on.account(**{"groups": [on.GROUP], "streaming": False} | (account or {}))
        config = {"people": people, "timezone": "Asia/Shanghai"} | config
        return self.site.configure(agents, channels={on.channel: {"main": settings}}, **config)

    async def say(self, text, user=None, group=False):
        """Returns all that is posted in answer."""
        on, before = self.platform, len(self.platform.posted)
        await on.say(text, user=user, **({"chat": on.GROUP, "at": ["main"]} if group else {}))
        await self.site.settled()
        return "\n".join(on.texts()[before:])

    def reminders(self):
        return [post for post in self.platform.posted if "⏰" in post.text]

    async def set_clock(self, wall, moment):
        """Returns once what is due then has been dealt with."""
        wall.move_to(moment)
        await until(
            lambda: not self.site.rows("SELECT 1 FROM chat_schedules WHERE due <= ?", moment)
        )


@pytest.fixture
def chat(site, telegram):
    return Chat(site, telegram)


async def test_a_reminder_is_confirmed_in_its_makers_zone_and_mentions_them(
    site, model, either, feishu, wall
):
    chat = Chat(site, either)
    await chat.configure().start()
    anns = await chat.say(ask(text="call the bank", at="14:00"), group=True)
    assert "Scheduled: reminder at Mon 2027-01-04 14:00 (Europe/Berlin)" in anns
    bobs = await chat.say(ask(text="go home", at="2027-01-04T21:00"), either.BOB, group=True)
    assert "Mon 2027-01-04 21:00 (Asia/Shanghai)" in bobs and not chat.reminders()
    calls = len(model.asked)

    await chat.set_clock(wall, MONDAY_NOON + HOUR)
    await site.settled()
    anns, bobs = chat.reminders()
    assert "call the bank" in anns.text and "go home" in bobs.text and "late" not in anns.text
    assert anns.chat == bobs.chat == either.GROUP and len(model.asked) == calls
    for post, user in ((anns, either.ANN), (bobs, either.BOB)):
        [mentioned] = post.mentions
        assert mentioned in (user, feishu.open_id(user, "main"))
    assert "no schedules" in await chat.say("/schedules", group=True)
    await chat.say("which bank?", group=True)
    assert "call the bank" in model.asked[-1].last


async def test_a_task_repeats_until_deleted_and_makes_no_schedule(site, model, either, wall):
    chat = Chat(site, either)
    await chat.configure().start()
    told = await chat.say(ask(text="sum up the issues", cron="0 9 * * *", run=True))
    assert "task for Lead, repeating 0 9 * * *, next at Tue 2027-01-05 09:00" in told

    def try_to_schedule(asked):
        if asked.results:
            return f"the report; {asked.results[0]}"
        if asked.agent == "lead":
            return call("delegate", agent="dev", task="set a reminder")
        return call("schedule", action="add", text="again", after="1s")

    model.answer, before = try_to_schedule, len(model.asked)
    for day in range(2):
        await chat.set_clock(wall, MONDAY_NOON + 20 * HOUR + day * DAY)
        await site.settled()
    reports = [post for post in either.posted if "the report" in post.text]
    assert [post.chat for post in reports] == [either.direct_chat(either.ANN)] * 2
    assert "no tool" in reports[0].text
    assert not any("schedule" in asked.tools for asked in model.asked[before:])
    last_run = model.asked_of("lead")[-2]
    assert "due Wed 2027-01-06 09:00 (Europe/Berlin)." in last_run.last
    assert "Ann: sum up the issues" in last_run.last and len(last_run.messages) == 2
    assert site.rows("SELECT DISTINCT source FROM tasks WHERE id > 1") == [("schedules:chat:Ann",)]
    assert "Thu 2027-01-07 09:00" in await chat.say("/schedules")
    assert "Cancelled schedule 1" in await chat.say("/schedules delete 1")
    assert not site.rows("SELECT 1 FROM chat_schedules")


@pytest.mark.parametrize("agent", [None, "dev"])
async def test_in_the_console(site, agent):
    async def texts():
        page = await site.api.get("/chat", agent=agent or "")
        return " | ".join(each["text"] for each in page["items"] if each["role"] != "person")

    await site.configure(TEAM, language="zh").start()
    await site.chat(ask(text="喝水", after="50ms"), agent)
    await site.chat(ask(text="write it", after="50ms", run=True), agent)
    await until(lambda: not site.rows("SELECT 1 FROM chat_schedules"))
    await site.settled()
    shown = await texts()
    assert all(part in shown for part in ("已安排：提醒", "⏰", "the report"))
    await site.chat(ask(text="站会", cron="0 9 * * 1"), agent)
    assert "下次 周一" in (await site.chat("/schedules", agent))[0]["text"]
    assert "已取消" in (await site.chat("/schedules 删除 3", agent))[0]["text"]


async def test_only_its_maker_or_an_admin_reads_or_cancels_it(chat, telegram):
    bob, eve = telegram.BOB, telegram.EVE
    await chat.configure().start()
    await chat.say(ask(text="ship *it*", after="1h"), group=True)
    await chat.say(ask(text="see the doctor", after="1h"))

    for how in ("/schedules", ask("list")):
        assert "by Ann" in (bobs := await chat.say(how, bob, group=True)) and "ship" not in bobs
        for user in (telegram.ANN, eve):
            assert "ship *it*" in (shown := await chat.say(how, user, group=True))
            assert "doctor" not in shown
    assert "ship" in (own := await chat.say("/schedules")) and "doctor" in own
    assert "ship" not in await chat.say(ask("list"))
    assert "doctor" in await chat.say("/schedules all", eve)
    assert "Only an admin" in await chat.say("/schedules all")
    assert "Only an admin" in await chat.say("/schedules all", eve, group=True)

    for how in ("/schedules delete 1", ask("cancel", id=1)):
        assert "Only Ann or an admin" in await chat.say(how, bob, group=True)
    for number in ("2", "x", "9" * 30):
        assert "no schedule" in await chat.say(f"/schedules delete {number}", bob, group=True)
    assert "Cancelled schedule 1" in await chat.say(ask("cancel", id=1), group=True)
    assert "Cancelled schedule 2" in await chat.say("/schedules delete 2", eve)


async def test_a_reminder_of_an_admin_who_joins_a_turn_is_their_own(site, chat, model, telegram):
    await chat.configure().start()
    group, wish = {"chat": telegram.GROUP, "at": ["main"]}, {"text": "tea", "at": "17:00"}
    attempts = [{}, {"id": "Eve", "run": True}, {"id": "Eve"}]

    async def work(asked):
        if len(model.asked) == 1:
            await telegram.say("remind me of tea", user=telegram.EVE, **group)
            return call("schedule", action="list")
        return call("schedule", action="add", **wish | attempts.pop(0)) if attempts else "Done."

    model.answer = work
    assert "17:00 (Asia/Shanghai)" in await chat.say("build it", group=True)
    assert "Ann or Eve" in model.asked[2].last and "ask again" in model.asked[3].last
    assert site.rows("SELECT owner, run FROM chat_schedules") == [("chat:Eve", 0)]


async def test_what_an_admin_asks_in_a_colleagues_turn_is_done_with_their_own_rights(
    site, chat, model, telegram
):
    await chat.configure().start()
    group = {"chat": telegram.GROUP, "at": ["main"]}
    task = call("schedule", action="add", text="report", at="17:00", run=True)
    answers = [task, task, "Built.", task, "Scheduled."]

    async def work(asked):
        if len(model.asked) == 1:
            await telegram.say("report at five", user=telegram.EVE, **group)
            return call("schedule", action="list")
        return answers.pop(0)

    model.answer = work
    await chat.say("build it", group=True)
    assert "Eve's message gets a turn of its own" in model.asked[3].last
    assert model.asked[4].last.endswith("report at five") and not answers
    assert site.rows("SELECT owner, run FROM chat_schedules") == [("chat:Eve", 1)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"account": {"groups": []}}, "its maker has no access"),
        ({"people": [{"name": "Bob", "telegram": 502, "agents": "dev"}]}, "its maker has no"),
        ({"agents": TEAM[1:]}, "its agent is no longer"),
        ({"bindings": [{"agent": "dev", "match": {"kind": "group"}}]}, "its maker has no access"),
    ],
)
async def test_it_ends_with_its_makers_access_or_its_agent(
    site, chat, model, telegram, wall, change, reason
):
    await chat.configure().start()
    await chat.say(ask(text="report", cron="0 * * * *", run=True), telegram.BOB, group=True)
    await site.stop()
    wall.shift(HOUR)
    await chat.configure(**change).start()
    await telegram.wait_for(f"Schedule 1 has ended: {reason}")
    assert len(model.asked) == 2 and not site.rows("SELECT 1 FROM chat_schedules")


async def test_out_of_the_group_a_repeating_one_rests_and_a_single_one_ends(
    site, chat, telegram, wall
):
    await chat.configure().start()
    await chat.say(ask(text="hourly", cron="0 * * * *"), group=True)
    await chat.say(ask(text="once", at="14:00"), group=True)
    await telegram.set_member(telegram.GROUP, False)
    await chat.set_clock(wall, MONDAY_NOON + HOUR)
    await telegram.wait_for("Schedule 2 has ended: no bot can post", telegram.EVE)
    await telegram.set_member(telegram.GROUP, True)
    await chat.set_clock(wall, MONDAY_NOON + 2 * HOUR)
    await site.settled()
    assert ["hourly" in post.text for post in chat.reminders()] == [True]


async def test_bad_times_and_limits_are_refused_with_their_cause(site, wall):
    limits = {"schedules_per_person": 1, "schedule_interval": "10m"}
    await site.configure(timezone="Europe/Berlin", limits=limits).start()
    for arguments, cause in [
        ({}, "exactly one"),
        ({"after": "1h", "cron": "0 9 * * *"}, "exactly one"),
        ({"after": "1h", "text": " "}, "give a `text`"),
        ({"after": "1h", "text": "x" * 2001}, "2000 characters"),
        ({"after": "1h", "chat": "other"}, "not chat"),
        ({"after": "soon"}, "such as 90s"),
        ({"after": "0s"}, "more than zero"),
        ({"after": "9" * 400 + "d"}, "5 years"),
        ({"at": "9999-12-31 23:59"}, "5 years"),
        ({"at": "2027-01-04 12:59"}, "in the past: it is now Mon 2027-01-04 13:00"),
        ({"at": "0001-01-01 00:00"}, "in the past"),
        ({"at": "2027-02-30 09:00"}, "YYYY-MM-DD HH:MM"),
        ({"at": "2027-02-03"}, "YYYY-MM-DD HH:MM"),
        ({"at": "2027-03-28 02:30"}, "daylight saving skips it"),
        ({"cron": "daily"}, "not a schedule"),
        ({"cron": "0 9 30 2 *"}, "not a schedule"),
        ({"cron": "0,55 9,10 * * *"}, "at most every 600 s"),
    ]:
        [answer] = await site.chat(ask(**{"text": "hi"} | arguments))
        assert cause in answer["text"], arguments
    assert not site.rows("SELECT 1 FROM chat_schedules")

    twice = ask(text="hi", at="2027-10-31 02:30")
    assert "02:30 (Europe/Berlin, UTC+0200)" in (await site.chat(twice))[0]["text"]
    assert "does this already" in (await site.chat(twice))[0]["text"]
    assert "may have 1 schedules" in (await site.chat(ask(text="more", after="1h")))[0]["text"]


async def test_work_that_no_person_asked_for_is_not_offered_the_tool(site, model):
    site.write("agents/main/HEARTBEAT.md", "- look at the disk")
    await site.configure([{"id": "main", "heartbeat": {"every": 0.1}}]).start()
    await site.api.post("/agents/main/runs", task="a program's task")
    body = {"model": "main", "messages": [{"role": "user", "content": "a client's question"}]}
    assert (await site.http.post("/v1/chat/completions", json=body)).is_success
    for text in ("the disk", "program's task", "client's question"):
        asked = await until(lambda t=text: next((a for a in model.asked if t in a.last), None))
        assert "schedule" not in asked.tools and "read" in asked.tools


async def test_missed_ticks_fire_once_and_say_that_they_are_late(site, chat, model, telegram, wall):
    await chat.configure().start()
    await chat.say(ask(text="stretch", cron="0 * * * *"))
    await chat.say(ask(text="report", after="2h", run=True))
    await site.stop()
    wall.shift(DAY)
    await site.start()
    await telegram.wait_for("the report")
    [late] = chat.reminders()
    assert "This is late: it was due Mon 2027-01-04 14:00" in late.text
    await telegram.wait_for("Schedule 2 starts late: it was due Mon 2027-01-04 15:00")
    assert "so it is late" in model.asked[-1].last


async def test_a_clock_that_is_set_moves_no_duration_and_strands_no_repeat(site, chat, wall):
    await chat.configure().start()
    await chat.say(ask(text="tea", after="1h"))
    await chat.say(ask(text="stand up", cron="0 9 * * *"))
    wall.shift(365 * DAY)
    await until(chat.reminders)
    wall.move_to(MONDAY_NOON)
    tomorrow = MONDAY_NOON + 20 * HOUR
    await until(lambda: site.rows("SELECT 1 FROM chat_schedules WHERE due = ?", tomorrow))
    assert ["stand up" in post.text for post in chat.reminders()] == [True]


async def test_nothing_piles_up_behind_a_model_or_a_platform(site, chat, model, telegram, wall):
    await chat.configure().start()
    await chat.say(ask(text="report", cron="0 * * * *", run=True))
    await chat.say(ask(text="stretch", cron="0 * * * *"), group=True)
    back = asyncio.Event()

    async def answer_later(asked):
        await back.wait()
        return obey(asked)

    model.answer = answer_later
    telegram.faults += ["outage"] * 1000
    for hour in (1, 2, 3):
        await chat.set_clock(wall, MONDAY_NOON + hour * HOUR)
    telegram.faults.clear()
    back.set()
    await site.settled()
    for text in ("the report", "⏰", "Schedule 1 is skipped until"):
        assert sum(text in each for each in telegram.texts()) == 1


async def test_a_reminder_that_the_platform_holds_up_says_that_it_is_late(
    chat, telegram, wall, set_constant
):
    set_constant("gateway.schedules.firing.LATE_SECONDS", 0.05)
    await chat.configure().start()
    await chat.say(ask(text="tea", at="14:00"))
    telegram.faults += ["rate_limit"]
    wall.move_to(MONDAY_NOON + HOUR)
    await telegram.wait_for("tea\n\nThis is late: it was due Mon 2027-01-04 14:00")


async def test_a_task_counts_against_the_cap(site, chat, model, telegram, wall):
    await chat.configure().start()
    await chat.say(ask(text="report", at="14:00", run=True))
    await site.stop()
    await chat.configure(budget={"daily_tokens": 100}).start()
    before = len(telegram.posted)
    await chat.set_clock(wall, MONDAY_NOON + HOUR)
    await site.settled()
    assert len(model.asked) == 2 and "cap" in " ".join(telegram.texts()[before:])


async def test_it_outlives_kill_9_retention_and_a_restore(site, chat, telegram, tmp_path):
    await chat.configure().spawn()
    await chat.say(ask(text="next year", after="365d"))
    await chat.say(ask(text="tea", after="1h"))
    await site.kill()
    assert (await site.cli("backup", file := tmp_path / "backup.tar.gz")).code == 0
    with time_machine.travel(time.time() + 2 * HOUR):
        await site.start()
        await until(chat.reminders)
        await site.settled()
        await capability(site, Retention).sweep(time.time() + DAY)
        assert "next year" in (left := await chat.say("/schedules")) and "tea" not in left
        assert ["tea" in post.text for post in chat.reminders()] == [True]
        await chat.say("/schedules delete 1")
        await site.stop()
    assert (await site.cli("restore", file, "--force")).code == 0
    assert ("next year",) in site.rows("SELECT text FROM chat_schedules")


async def test_on_a_cluster_each_fires_once_though_its_node_is_killed(cluster, model):
    cluster.site.configure(limits={"schedule_interval": "1s"})
    [doomed] = await cluster.spawn("all")
    await doomed.chat(ask(text="tick", cron="* * * * * *"))
    await cluster.start("all", "all")
    await doomed.chat(ask(text="tea", after="1s"))
    await doomed.chat(ask(text="report", after="1s", run=True))
    await doomed.kill()

    def times_of(text):
        return cluster.rows("SELECT floor(at) FROM messages WHERE text LIKE %s", text)

    await until(lambda: cluster.rows("SELECT count(*) FROM chat_schedules") == [(1,)])
    before = len(times_of("⏰%tick"))
    await until(lambda: len(times_of("⏰%tick")) > before and times_of("the report"))
    assert len(times_of("⏰%tea")) == len(times_of("the report")) == 1
    assert len(ticks := times_of("⏰%tick")) == len(set(ticks))
