"""Agents in a group: requests, results, delegation and the allowance."""

import asyncio

from crewgate.message import Address
from store import tasks
from store.tasks import Origin, records
from tests.simulators.model import call, failure
from tests.support.wire import until

TEAM = [
    {"id": "lead", "name": "Lead", "talks_to": ["pm", "dev"]},
    {"id": "pm", "name": "PM", "talks_to": "*"},
    {"id": "dev", "name": "Dev", "talks_to": "*"},
]


def has_results(asked):
    return "[Answers to what you asked]" in asked.last


def in_group(site, telegram, agents=TEAM, **config):
    account = telegram.account(groups=[telegram.GROUP])
    config.setdefault("people", [{"name": "Ann", "admin": True, "telegram": telegram.ANN}])
    return site.configure(agents, channels={"telegram": {"main": account}}, **config)


async def test_requests_run_together_and_the_asker_gets_one_turn_with_every_result(site, model):
    both_asked = asyncio.Barrier(2)

    async def answer(asked):
        if asked.agent == "lead":
            return "PM and Dev are done" if has_results(asked) else "@PM spec it, @dev build it"
        if "build it" in asked.last:  # not the probe that follows a refusal
            await both_asked.wait()
        return "the spec, @Lead" if asked.agent == "pm" else failure(400, "bad prompt")

    model.answer = answer
    await site.configure(TEAM).start()
    posts = await site.chat("@Lead a login page")
    assert sorted(post["name"] for post in posts) == ["", "Lead", "Lead", "PM"]
    assert f"bad prompt (request {site.last_request})" in next(
        p["text"] for p in posts if not p["name"]
    )
    _, summing_up = model.asked_of("lead")
    assert summing_up.last.count("the spec") == 1
    assert "Dev: (failed" in summing_up.last
    assert "a login page" in model.asked_of("pm")[0].last


async def test_no_reply_posts_nothing_and_returns_an_empty_result(site, model):
    model.answer = lambda a: (
        "**NO_REPLY**" if a.agent == "pm" else "ok" if has_results(a) else "@PM?"
    )
    await site.configure(TEAM).start()
    assert [post["text"] for post in await site.chat("hi")] == ["@PM?", "ok"]
    assert "PM: (no reply)" in model.asked[-1].last


async def test_a_mention_outside_talks_to_or_in_reasoning_is_text(site, model):
    model.answer = lambda _: "<think>ask @PM</think>Ask @Dev, or see `@PM`"
    await site.configure([TEAM[0] | {"talks_to": "pm"}, *TEAM[1:]]).start()
    assert [post["text"] for post in await site.chat("hi")] == ["Ask @Dev, or see `@PM`"]
    assert {asked.agent for asked in model.asked} == {"lead"}


async def test_an_endless_loop_stops_at_the_allowance_across_a_kill(site, model, telegram):
    held = asyncio.Event()

    async def answer(asked):
        if len(model.asked) >= 4:
            await held.wait()
        return "@Lead @PM @Dev your turn"

    def turns():
        return sum("your turn" in text for text in telegram.texts())

    model.answer = answer
    await in_group(site, telegram, limits={"turns_per_request": 9}).spawn()
    await telegram.say("@Lead @PM go", chat=telegram.GROUP)
    await until(lambda: len(model.asked) >= 4)
    await until(lambda: turns() == 3 and not site.rows("SELECT 1 FROM outbox"))
    await site.kill()
    held.set()
    await site.spawn()
    await telegram.wait_for("Paused")
    await site.settled()
    assert (turns(), len(telegram.posts())) == (9, 10)

    await site.kill()
    await site.start()
    await telegram.say("/continue", chat=telegram.GROUP)
    await site.settled()
    assert turns() == 18
    assert sum("Paused" in text for text in telegram.texts()) == 2
    await telegram.say("/stop", chat=telegram.GROUP)
    await telegram.say("/status", chat=telegram.GROUP)
    await telegram.wait_for("Nothing is running")


async def test_two_agents_that_delegate_to_each_other_at_once_do_not_deadlock(
    site, model, telegram
):
    def answer(asked):
        if asked.results:
            return f"{asked.agent} got {asked.results[0]}"
        if "help me" in asked.last:
            return f"help from {asked.agent}"
        return call("delegate", agent={"pm": "dev", "dev": "pm"}[asked.agent], task="help me")

    model.answer = answer
    await in_group(site, telegram, limits={"concurrency": 1}).start()
    await telegram.say("@PM @Dev go", chat=telegram.GROUP)
    await site.settled()
    said = sorted(text.splitlines()[-1] for text in telegram.texts())
    assert said == ["dev got help from pm", "pm got help from dev"]


async def test_delegation_stops_at_its_depth_and_at_talks_to(site, model):
    def answer(asked):
        if asked.results:
            return " | ".join(asked.results)
        other = {"lead": "pm", "pm": "dev", "dev": "pm"}[asked.agent]
        return [call("delegate", agent=other, task="go"), call("delegate", agent="ops", task="go")]

    model.answer = answer
    await site.configure(TEAM).start()
    [post] = await site.chat("go")
    assert "may go no deeper" in post["text"]
    assert "may delegate only to pm, dev" in post["text"]
    assert len(model.asked) == 6


async def test_a_chat_goes_on_while_its_agent_waits_for_a_delegate(site, model):
    release = asyncio.Event()

    async def answer(asked):
        if asked.agent == "pm":
            await release.wait()
            return "the answer"
        if asked.results:
            return f"PM says {asked.results[0]}"
        return call("delegate", agent="pm", task="think") if "slow" in asked.last else "quick"

    model.answer = answer
    await site.configure(TEAM).start()
    slow = asyncio.create_task(site.chat("slow question"))
    await until(lambda: model.asked_of("pm"))
    assert [post["text"] for post in await site.chat("another")] == ["quick"]
    release.set()
    assert [post["text"] for post in await slow] == ["PM says the answer"]


async def test_stop_ends_a_running_turn_and_what_is_queued(site, model, telegram):
    async def answer(asked):
        if "third" not in asked.last:
            await asyncio.Event().wait()
        return "only this"

    model.answer = answer
    await in_group(site, telegram).start()
    await telegram.say("@Lead first", chat=telegram.GROUP)
    await until(lambda: model.asked)
    await telegram.say("@Lead second", chat=telegram.GROUP, user=telegram.BOB)
    await telegram.say("/stop", chat=telegram.GROUP)
    await telegram.say("@Lead third", chat=telegram.GROUP)
    await site.settled()
    stopped, answered = telegram.texts()
    assert stopped.startswith("Stopped 2 task(s)") and answered.endswith("only this")


async def test_stop_with_a_request_that_is_not_here_stops_nothing_else(site, model, telegram):
    model.answer = lambda _: asyncio.Event().wait()
    await in_group(site, telegram).start()
    await telegram.say("@Lead one", chat=telegram.GROUP)
    await telegram.say("@PM elsewhere", chat=telegram.GROUP, thread=telegram.THREAD)
    (here,), (elsewhere,) = site.rows("SELECT request FROM tasks ORDER BY id")
    for request in (elsewhere, here[:-1], here):
        await telegram.say(f"/stop {request}", chat=telegram.GROUP)
    await telegram.wait_for("Stopped 1")
    assert sum("is not running here" in text for text in telegram.texts()) == 2
    assert site.rows("SELECT request FROM tasks WHERE state = 'stopped'") == [(here,)]


async def test_status_and_stop_do_not_read_a_backlog(
    site, model, telegram, database_url, monkeypatch
):
    monkeypatch.setenv("CREWGATE_DATABASE_URL", database_url)
    model.answer = lambda _: asyncio.Event().wait()
    await in_group(site, telegram).start()
    address = Address("telegram", "main", telegram.GROUP, "group")

    def flood(tx):
        for _ in range(200):
            tasks.start(tx, Origin(address, address.room), turns=1, agent="pm", conversation="c")

    await site.gateway.store.run(flood)
    await until(lambda: model.asked)
    read = []
    monkeypatch.setattr(records, "Task", lambda *a, **k: read.append(k) or tasks.Task(*a, **k))
    for command in ("/status", "/continue", "/stop", "/status"):
        await telegram.say(command, chat=telegram.GROUP)
    await telegram.wait_for("Nothing is running")
    status, _, stopped, _ = telegram.texts()
    assert all(part in status for part in ("PM: working", "+180"))
    assert stopped.startswith("Stopped 200 task(s)") and 0 < len(read) < 40


async def test_a_command_for_somebody_elses_bot_is_not_ours(site, feishu):
    await site.configure(channels={"feishu": {"main": feishu.account(groups="*")}}).start()
    await feishu.say("/new", chat=feishu.GROUP, at=["theirs"])
    await feishu.say("/status", chat=feishu.GROUP, at=["main"])
    await site.settled()
    assert feishu.texts() == ["Nothing is running here."]


async def test_a_command_after_an_agents_name_bypasses_its_queue(site, model, telegram):
    model.answer = lambda _: asyncio.Event().wait()
    await in_group(site, telegram).start()
    for text in ("@Lead work", "@Lead /status returns 500", "＠Lead，\u200b/Stop。"):
        await telegram.say(text, chat=telegram.GROUP, user=telegram.BOB if "500" in text else None)
    await site.settled()
    assert [text.splitlines()[0] for text in telegram.texts()] == ["Stopped 2 task(s):"]
