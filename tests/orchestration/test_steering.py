"""A message for an agent at work joins that work at its next step."""

import asyncio
import random
import re
from collections import Counter

import pytest
from PIL import Image

from store import tasks, turn_notes
from tests.simulators.model import call, failure
from tests.support import tool_calls
from tests.support.any_chat import PlatformChat
from tests.support.pictures import encoded
from tests.support.wire import until

SIGN = "has your message"
TEAM = [
    {"id": "lead", "name": "Lead", "talks_to": "*", "tools": {"allow": "*"}},
    {"id": "backend", "name": "Backend"},
]
PROJECT = call("project_create", name="shop", stages=[{"id": "build", "owner": "backend"}])


def step(value="Postgres"):
    return call("kv_set", key="database", value=value)


class Driver:
    """Holds each model call until the test answers it."""

    def __init__(self, model):
        self._calls = {}
        model.answer = self._hold

    def _queue(self, agent):
        return self._calls.setdefault(agent, asyncio.Queue())

    async def _hold(self, asked):
        answer = asyncio.get_running_loop().create_future()
        asked.reply = answer.set_result
        self._queue(asked.agent).put_nowait(asked)
        return await answer

    async def __call__(self, agent="main"):
        return await asyncio.wait_for(self._queue(agent).get(), 30)


@pytest.fixture
def next_call(model):
    return Driver(model)


@pytest.fixture
async def chat(site, telegram):
    return PlatformChat(site, telegram)


async def send(chat, text, /, **where):
    if isinstance(chat, PlatformChat):
        return await chat.platform.say(text, **where)
    return await chat.site.api.post("/chat", text=text)


async def posts(chat):
    await chat.site.settled()
    if isinstance(chat, PlatformChat):
        return "\n".join(chat.platform.texts())
    return "\n".join(post["text"] for post in (await chat.site.api.get("/chat"))["items"])


async def start_stage(chat, next_call, /, team=TEAM, **where):
    await chat.start(team)
    await send(chat, "build a shop", **where)
    (await next_call("lead")).reply(PROJECT)
    (await next_call("lead")).reply("It has begun.")
    return await next_call("backend")


async def held(site):
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE waits_for = 'next step'"))


async def test_a_correction_comes_before_calls_that_have_not_begun(any_chat, site, next_call):
    await any_chat.start()
    await send(any_chat, "build it")
    asked = await next_call()
    await send(any_chat, "wait, use SQLite")
    asked.reply(step())
    asked = await next_call()
    assert re.search(r"\n(Ann|Operator): wait, use SQLite$", asked.last)
    assert asked.messages[-2]["content"].startswith("Not run")
    asked.reply({"content": "Switching now.", "tool_calls": step("SQLite")})
    (await next_call()).reply("Built.")
    said = await posts(any_chat)
    assert [said.count(each) for each in (SIGN, "Switching now.", "Built.")] == [1, 1, 1]
    assert site.rows("SELECT state, result FROM tasks") == [("done", "Built.")] * 2
    assert not site.rows("SELECT 1 FROM kv WHERE value LIKE '%Postgres%'")
    assert "joined main's work on request" in await any_chat.say("/why")

    await send(any_chat, "thanks")
    assert (await next_call()).everything.count("wait, use SQLite") == 1


async def test_a_running_tool_finishes_and_the_calls_behind_it_do_not_start(site, next_call):
    await tool_calls.start(site)
    first = await site.api.post("/chat", text="build it")
    wait = call("exec", command="touch begun; until [ -e go ]; do sleep 0.02; done; echo finished")
    (await next_call("dev")).reply([wait, call("write", path="postgres.txt", content="x")])
    begun = await until(lambda: next(site.path.rglob("begun"), None))
    caller = asyncio.create_task(site.chat("use SQLite"))
    await until(lambda: len(site.rows("SELECT 1 FROM tasks")) == 2)
    begun.with_name("go").touch()
    asked = await next_call("dev")
    ran, skipped, correction = (each["content"] for each in asked.messages[-3:])
    assert "finished" in ran and "Not run" in skipped and "use SQLite" in correction
    asked.reply("Built.")
    sign, answer = await caller
    assert SIGN in sign["text"] and answer["text"] == "Built."
    assert not begun.with_name("postgres.txt").exists()
    trace = await site.api.get(f"/requests/{site.last_request}")
    assert first["request"] in trace["decisions"][0]["why"]


async def test_after_the_last_call_it_starts_the_next_turn(any_chat, next_call):
    await any_chat.start()
    await send(any_chat, "build it")
    asked = await next_call()
    await send(any_chat, "use SQLite")
    asked.reply("Built.")
    asked = await next_call()
    assert asked.everything.count("use SQLite") == 1
    asked.reply("Changed.")
    said = await posts(any_chat)
    assert "Built." in said and "Changed." in said and SIGN not in said


async def test_a_hand_off_is_corrected_before_it_is_made_and_while_it_runs(chat, next_call):
    await chat.start(TEAM)
    await send(chat, "build it")
    asked = await next_call("lead")
    await send(chat, "use SQLite")
    asked.reply("@Backend build it on Postgres")
    asked = await next_call("lead")
    assert "use SQLite" in asked.last and "not passed on" in asked.last
    asked.reply("@Backend build it on SQLite")
    asked = await next_call("backend")
    await send(chat, "@Backend in memory")
    asked.reply("Built on disk.")
    (await next_call("backend")).reply("Built in memory.")
    asked = await next_call("lead")
    assert asked.last.endswith("Backend: Built in memory.")
    asked.reply("Done.")
    assert not re.search("Postgres|on disk", await posts(chat))


@pytest.mark.parametrize("response", [step(), "Built on Postgres."], ids=["midway", "last call"])
async def test_a_stage_is_corrected_with_no_second_worker(any_chat, site, next_call, response):
    asked = await start_stage(any_chat, next_call)
    await send(any_chat, "@Backend use SQLite")
    await held(site)
    asked.reply(response)
    asked = await next_call("backend")
    assert "use SQLite" in asked.last and "[Project" in asked.everything
    asked.reply("Built on SQLite.")
    said = await posts(any_chat)
    assert said.count(SIGN) == said.count("Built on SQLite.") == 1
    assert len(site.model.asked_of("backend")) == 2
    assert (await site.api.get("/projects/shop"))["state"] == "done"


async def test_a_correction_that_a_teammate_passes_on_reaches_the_stage(chat, site, next_call):
    working = await start_stage(chat, next_call)
    await send(chat, "tell Backend to use SQLite")
    (await next_call("lead")).reply("@Backend use SQLite")
    await held(site)
    working.reply(step())
    asked = await next_call("backend")
    assert asked.last.endswith("\nLead: @Backend use SQLite") and "[Project" in asked.everything
    site.model.answer = lambda _: "Good."
    asked.reply("Built on SQLite.")
    await site.settled()
    assert site.rows("SELECT DISTINCT state FROM tasks") == [("done",)]
    assert len(site.model.asked_of("backend")) == 2


@pytest.mark.parametrize("agent", [None, "lead"], ids=["team room", "direct chat"])
@pytest.mark.parametrize(
    "order", ["@Backend build it", call("delegate", agent="backend", task="build it")]
)
async def test_a_correction_that_is_passed_on_reaches_a_teammate(site, next_call, agent, order):
    await site.configure(TEAM).start()
    await site.api.post("/chat", text="build it", agent=agent)
    (await next_call("lead")).reply(order)
    working = await next_call("backend")
    await site.api.post("/chat", text="wait, use SQLite", agent=agent)
    (await next_call("lead")).reply("@Backend use SQLite")
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE input LIKE 'Lead:%SQLite'"))
    working.reply(step())
    asked = await next_call("backend")
    assert asked.last.endswith("]\nLead: @Backend use SQLite")
    site.model.answer = lambda _: "Good."
    asked.reply("Built on SQLite.")
    await site.settled()
    assert site.rows("SELECT DISTINCT state FROM tasks") == [("done",)]
    assert len(site.model.asked_of("backend")) == 2


async def test_whoever_works_on_the_project_later_is_told_once(chat, site, model, next_call):
    asked = await start_stage(chat, next_call, [*TEAM, {"id": "qa"}])
    await send(chat, "@Backend use SQLite")
    await held(site)
    asked.reply(step())
    asked = await next_call("backend")
    await send(chat, "@Backend FORBIDDEN")
    await held(site)
    model.answer = lambda a: failure(400, "no") if "FORBIDDEN" in a.everything else "Built."
    asked.reply(step())
    await site.settled()
    for agent, change in (
        ("backend", {"stage": "build", "status": "pending"}),
        ("qa", {"stage": "test", "owner": "qa"}),
        ("qa", {"stage": "test", "status": "pending", "goal": "Use files", "reason": "Simpler"}),
    ):
        update, before = call("project_update", name="shop", **change), len(model.asked)
        model.answer = lambda a, u=update: u if a.agent == "lead" and not a.results else "Done."
        await chat.say("go on")
        [told] = [each for each in model.asked[before:] if each.agent == agent]
        assert (told.last if agent == "qa" else told.everything).count("use SQLite") == 1
        assert "FORBIDDEN" not in told.everything
        assert ("before the last change of goal" in told.last) == ("goal" in change)


async def test_a_colleagues_turn_knows_that_it_cannot_reach_the_stage(chat, telegram, next_call):
    group = {"chat": telegram.GROUP, "at": ["main"]}
    await start_stage(chat, next_call, **group)
    await send(chat, "@Backend use Mongo", user=telegram.BOB, **group)
    assert "Nothing said now reaches that work" in (await next_call("backend")).last


async def test_a_stage_that_waits_gets_it_after_the_approved_call(chat, site, telegram, next_call):
    asked = await start_stage(chat, next_call, [TEAM[0], TEAM[1] | {"confirm": ["kv_set"]}])
    asked.reply(step())
    card = await telegram.wait_for("kv_set")
    await send(chat, "@Backend and keep it small")  # straight after the card: answered at once
    (await next_call("backend")).reply("I will.")
    await telegram.wait_for("I will.")
    await send(chat, "@Lead hello")
    (await next_call("lead")).reply("Hello.")
    await telegram.wait_for("Hello.")
    await send(chat, "@Backend use SQLite next")
    await telegram.wait_for("gets your message when it goes on")
    assert SIGN not in await posts(chat)
    await telegram.press(card, "Approve")
    asked = await next_call("backend")
    assert asked.everything.count("keep it small") == 1 and "newer than it" in asked.system
    assert "use SQLite next" in asked.last and "Not run" not in asked.everything
    await telegram.wait_for(SIGN)


async def test_a_message_held_for_a_stage_that_ends_gets_a_turn(chat, site, next_call):
    asked = await start_stage(chat, next_call)
    await send(chat, "@Backend use SQLite")
    await held(site)
    ((stage,),) = site.rows("SELECT id FROM tasks WHERE state = 'running' AND agent = 'backend'")
    await site.gateway.store.run(lambda tx: tasks.stop(tx, tasks.get(tx, stage)))
    asked = await next_call("backend")
    assert asked.last.endswith("use SQLite")


async def test_an_agent_that_waits_for_a_teammate_answers_at_once(chat, next_call):
    await chat.start(TEAM)
    await send(chat, "build it")
    (await next_call("lead")).reply(call("delegate", agent="backend", task="the store"))
    working = await next_call("backend")
    await send(chat, "keep it small")
    (await next_call("lead")).reply("Will do.")
    await chat.platform.wait_for("Will do.")
    working.reply("Built.")
    asked = await next_call("lead")
    assert asked.everything.count("keep it small") == 1 and "newer than it" in asked.system


async def test_a_parked_turn_has_the_correction_when_its_model_is_back(chat, site, model):
    model.answer = lambda _: failure(503)
    await chat.start()
    await send(chat, "build it")
    await until(lambda: model.asked)
    await send(chat, "use SQLite")
    tries = len(model.asked)
    await until(lambda: model.asked[tries:])
    assert SIGN not in "".join(chat.platform.texts())
    model.answer = lambda asked: "Built." if "SQLite" in asked.last else step()
    assert (await posts(chat)).count("Built.") == 1
    assert site.rows("SELECT state, result FROM tasks") == [("done", "Built.")] * 2


async def test_its_picture_comes_with_it(any_chat, site, next_call):
    await any_chat.start([{"id": "main"}])
    await send(any_chat, "build it")
    asked, data = await next_call(), encoded(Image.new("RGB", (40, 40), "red"))
    platform = getattr(any_chat, "platform", None)
    if platform is None:
        sent = await site.http.post("/api/v1/uploads", params={"name": "a.png"}, content=data)
        await site.api.post("/chat", files=[sent.json()["id"]])
    elif platform.channel == "feishu":
        await platform.share("image", {"image_key": platform.resource("img", data)})
    else:
        await platform.say("", **platform.photo(data))
    await send(any_chat, "like this")
    asked.reply(step())
    asked = await next_call()
    assert all(part in asked.last for part in ("[Image: inbox/", "like this", "data:image/"))


async def test_only_the_asker_or_an_admin_steers(chat, telegram, next_call):
    await chat.start()
    group = {"chat": telegram.GROUP, "at": ["main"]}
    for asker, other, joins in (
        (telegram.ANN, telegram.BOB, False),
        (telegram.BOB, telegram.ANN, True),
    ):
        await send(chat, "build it", user=asker, **group)
        asked = await next_call()
        await send(chat, f"use SQLite {other}", user=other, **group)
        asked.reply(step())
        asked = await next_call()
        assert (f"use SQLite {other}" in asked.everything) == joins
        asked.reply("Built.")
        if not joins:
            (await next_call()).reply("Yours.")
        await chat.site.settled()


async def test_a_caller_may_ask_for_an_answer_of_its_own(site, next_call):
    await site.configure().start()
    await site.api.post("/chat", text="one")
    asked = await next_call()
    await site.api.post("/chat", text="two", steer=False)
    asked.reply(step())
    assert "two" not in (await next_call()).everything


async def corrected(chat, next_call, text="use SQLite"):
    await send(chat, "build it")
    asked = await next_call()
    await send(chat, text)
    asked.reply(step())
    return await next_call()


async def test_stop_and_retry_cover_the_correction(chat, site, next_call):
    await chat.start()
    await corrected(chat, next_call)
    await chat.say("/stop")
    assert site.rows("SELECT state FROM tasks") == [("stopped",)] * 2
    await site.api.post(f"/requests/{site.rows('SELECT request FROM tasks')[0][0]}/retry")
    assert (await next_call()).last.endswith("build it\n\nuse SQLite")


async def test_a_refused_correction_is_left_out_alone(chat, site, model, next_call):
    await chat.start()
    asked = await corrected(chat, next_call)
    await send(chat, "FORBIDDEN")
    model.answer = lambda a: failure(400, "no") if "FORBIDDEN" in a.everything else "Built."
    asked.reply(step("SQLite"))
    said = await posts(chat)
    assert "goes on without: a message from `Ann`".replace("`", "") in said.replace("`", "")
    assert "Built." in said and "use SQLite" in model.asked[-1].everything


async def test_a_summary_keeps_it_for_its_turn_and_does_not_bring_it_back(chat, model, next_call):
    await chat.start([{"id": "main", "context_window": 8000}])
    asked, steps = await corrected(chat, next_call), iter(range(12))

    def work(asked):
        if asked.system.startswith("Summarise"):
            return "So far, so good."
        return "Built." if (n := next(steps, None)) is None else step(f"{n} " * 900)

    model.answer = work
    asked.reply(step("SQLite"))
    await posts(chat)
    assert "So far" in model.asked[-1].everything and "use SQLite" in model.asked[-1].everything
    await chat.say("thanks")
    assert "SQLite" not in model.asked[-1].last


async def test_a_note_reaches_a_stage_once_and_its_stand_in_too(chat, site, next_call):
    team = [TEAM[0], TEAM[1] | {"fallback_agent": "spare"}, {"id": "spare"}]
    asked = await start_stage(chat, next_call, team)
    ((stage,),) = site.rows("SELECT id FROM tasks WHERE state = 'running' AND agent = 'backend'")
    await site.gateway.store.run(lambda tx: turn_notes.add(tx, tasks.get(tx, stage), "[New goal]"))
    await send(chat, "@Backend use SQLite")
    asked.reply("Built.")
    asked = await next_call("backend")
    assert asked.everything.count("[New goal]") == 1
    site.model.answer = lambda a: "Built." if a.agent == "spare" else failure(404)
    asked.reply(failure(404))
    await site.settled()
    told = site.model.asked_of("spare")[0].everything
    assert (told.count("[New goal]"), told.count("use SQLite")) == (1, 1)


@pytest.mark.parametrize("when", ["before it joins", "after it joins"])
async def test_it_is_given_once_across_a_kill(site, telegram, model, next_call, when):
    channels = {"telegram": {"main": telegram.account(allow_from="*")}}
    await site.configure(channels=channels).spawn()
    await telegram.say("build it")
    asked = await next_call()
    await telegram.say("use SQLite")
    if when == "after it joins":
        asked.reply(step())
        await next_call()
        await telegram.wait_for(SIGN)
        await until(lambda: not site.rows("SELECT 1 FROM outbox WHERE state = 'running'"))
    await site.kill()
    model.answer = lambda _: "Built."
    await site.spawn()
    await telegram.wait_for("Built.")
    await site.settled()
    assert model.asked[-1].everything.count("use SQLite") == 1
    assert site.rows("SELECT state, result FROM tasks") == [("done", "Built.")] * 2
    assert "\n".join(telegram.texts()).count(SIGN) == 1


async def test_a_correction_crosses_nodes(cluster, next_call):
    cluster.site.configure(TEAM)
    ingress, *_ = await cluster.start("ingress", "worker", "worker")
    await ingress.api.post("/chat", text="build a shop")
    (await next_call("lead")).reply(PROJECT)
    asked = await next_call("lead")
    await ingress.api.post("/chat", text="@Lead keep it small")
    asked.reply(step())
    asked = await next_call("lead")
    assert asked.last.endswith("keep it small")
    asked.reply("It has begun.")
    asked = await next_call("backend")
    await ingress.api.post("/chat", text="@Backend use SQLite")
    asked.reply("Built on Postgres.")
    asked = await next_call("backend")
    assert "use SQLite" in asked.last and "[Project" in asked.everything
    asked.reply("Built on SQLite.")
    await cluster.settled()
    assert cluster.rows("SELECT DISTINCT state FROM tasks") == [("done",)]
    assert cluster.rows("SELECT count(*) FROM journal WHERE kind = 'steering'") == [(2,)]


@pytest.mark.parametrize("seed", range(2))
async def test_random_corrections_are_given_once_and_only_to_their_own_work(
    site, model, telegram, set_constant, seed
):
    set_constant("agents.compaction.MAX_TURNS", 100)  # so that the last prompt shows everything
    chance, sent = random.Random(seed), []
    people = {"ann": telegram.ANN, "bob": telegram.BOB, "eve": telegram.EVE}

    async def work(asked):
        await asyncio.sleep(chance.random() * 0.02)
        return "Done." if chance.random() < 0.3 else step(str(len(model.asked)))

    async def write(name):
        for number in range(10):
            await asyncio.sleep(chance.random() * 0.12)
            sent.append(text := f"<{name} {number}>")
            await telegram.say(text, user=people[name], chat=telegram.GROUP, at=["main"])

    model.answer = work
    account = telegram.account(allow_from="*", groups=[telegram.GROUP], streaming=False)
    await site.configure(channels={"telegram": {"main": account}}).start()
    await asyncio.gather(*map(write, people))
    await until(lambda: site.rows("SELECT DISTINCT state FROM tasks") == [("done",)])

    given, asker, steered = [], "", 0
    for text in (m["content"] for m in model.asked[-1].messages if m["role"] == "user"):
        found = re.findall(r"<(\w+) (\d+)>", text)
        if text.startswith("[This came while you work"):
            steered += len(found)
        else:
            asker = found[-1][0]
        assert {name for name, _ in found} == {asker}
        given += found
    assert Counter(f"<{name} {number}>" for name, number in given) == Counter(sent)
    for name in people:
        assert [int(number) for who, number in given if who == name] == list(range(10))
    assert steered
