"""Who answers in a group with several of our bots, whichever bot's copy comes first."""

from functools import partial

import pytest

from tests.simulators.model import call
from tests.support.wire import until
from tests.support.workflows import last_run, write_flow

TEAM = [{"id": "lead", "name": "Lead"}, {"id": "pm", "name": "PM"}]
OWN = [{"agent": name, "match": {"account": name}} for name in ("lead", "pm")]


@pytest.fixture(params=[("lead", "pm"), ("pm", "lead")], ids="-".join)
def start(request, site, telegram, set_constant):
    """Returns a way to write in a basic group. One copy is stored before the next comes."""
    push = telegram.push

    async def in_turn(update, bots, hides_reply):
        for bot in filter(bots.__contains__, request.param):
            seen = dict(update["message"])
            if hides_reply and seen["reply_to_message"]["from"] != telegram.bots[bot].user:
                del seen["reply_to_message"]
            await push({"message": seen}, [bot])
        await site.settled()

    async def say(text, hides_reply=False, **more):
        telegram.push = partial(in_turn, hides_reply=hides_reply)
        await telegram.say(text, chat=telegram.BASIC_GROUP, **more)

    async def started(bindings=OWN, wait=1000, only_pm_hears=False):
        for name in ("UNSEEN", "REPLIED"):
            set_constant(f"gateway.core.intake.groups.WAIT_FOR_{name}_BOT", wait)
        bots = {
            name: telegram.account(name, groups="*", require_mention=False)
            for name in ("lead", "pm")
        }
        if only_pm_hears:
            bots["lead"] |= {"groups": [], "allow_from": []}
        await site.configure(TEAM, channels={"telegram": bots}, bindings=bindings).start()
        await until(lambda: all(line.up for line in site.gateway.accounts.lines.values()))
        return say

    return started


async def test_a_first_message_and_a_reply_wake_only_the_agent_addressed(
    start, site, telegram, model
):
    say = await start()
    await say("@PM hello")
    await say("and more", reply_to=telegram.posted[-1])
    await say("and still more", reply_to=telegram.posted[-1], hides_reply=True)
    assert [asked.agent for asked in model.asked] == ["pm"] * 3
    assert {each["state"] for each in (await site.api.get("/requests"))["items"]} == {"done"}
    await say("/why")
    assert "went to PM" in telegram.texts()[-1] and "went to Lead" not in telegram.texts()[-1]


async def test_nothing_waits_once_every_bots_copy_has_come(start, model):
    say = await start()
    await say("@PM hello")
    await say("good morning")
    assert sorted(asked.agent for asked in model.asked) == ["lead", "pm", "pm"]


async def test_one_bot_that_hears_a_person_is_enough_for_their_approval(start, site, telegram):
    write_flow(site, [{"id": each, "approve": "Go?"} for each in "ab"])
    say = await start(only_pm_hears=True)
    await say("/workflow run flow")
    await say("/approve")
    await say("/approve")
    await last_run(site, "done")
    assert not any("admitted" in text for text in telegram.texts())


async def test_a_shared_bot_leaves_a_first_message_to_the_agent_that_it_names(start, model):
    await (await start(OWN[1:]))("@PM hello", at=["lead"])
    assert [asked.agent for asked in model.asked] == ["pm"]


async def test_an_agent_whose_bot_is_not_there_leaves_nobody_in_silence(start, telegram, model):
    telegram.removed.add(("pm", telegram.BASIC_GROUP))
    await (await start(wait=0.05))("@PM hello")
    assert [asked.agent for asked in model.asked] == ["lead"]


async def test_a_command_in_reply_to_a_question_answers_that_one(start, telegram, model):
    model.answer = lambda a: (
        f"{a.agent} heard {a.results}" if a.results else call("ask_human", question=f"{a.agent}?")
    )
    say = await start()
    await say("@Lead @PM go")
    await say("/answer blue", reply_to=await telegram.wait_for("pm?"))
    [heard] = [text for text in telegram.texts() if "heard" in text]
    assert "pm heard" in heard and "blue" in heard


async def test_a_model_chooses_once_and_why_names_its_choice(start, telegram, model):
    model.answer = lambda a: "pm" if a.system.startswith("Choose") else "here"
    say = await start([{"llm": {"router": "lead", "among": ["lead", "pm"]}}], wait=0.05)
    await say("hello")
    await say("/why")
    assert [asked.agent for asked in model.asked] == ["lead", "pm"]
    assert "went to PM" in telegram.texts()[-1] and "went to Lead" not in telegram.texts()[-1]


async def test_a_held_message_outlives_a_restart(
    site, model, telegram, database_url, set_constant, monkeypatch
):
    monkeypatch.setenv("CREWGATE_DATABASE_URL", database_url)
    set_constant("gateway.core.intake.groups.WAIT_FOR_UNSEEN_BOT", 0.5)
    bots = {name: telegram.account(name, groups="*") for name in ("lead", "pm")}
    await site.configure(TEAM, channels={"telegram": bots}, bindings=OWN[1:]).start()
    telegram.removed.add(("pm", telegram.GROUP))
    await telegram.say("@PM hello", chat=telegram.GROUP, at=["lead"])
    await site.stop()
    await site.start()
    await until(telegram.texts)
    assert model.asked[-1].agent == "lead"


async def test_a_bot_that_is_switched_off_carries_no_answer(site, telegram):
    bots = {name: telegram.account(name, groups="*") for name in ("old", "new")}
    await site.configure(TEAM, channels={"telegram": bots}).start()
    await telegram.say("good morning", chat=telegram.GROUP)
    await site.stop()
    bots["old"]["enabled"] = False
    telegram.removed.add(("old", telegram.GROUP))
    await site.configure(TEAM, channels={"telegram": bots}).start()
    await telegram.say("@Lead hello", chat=telegram.GROUP)
    await site.settled()
    assert (telegram.posted[-1].bot, site.rows("SELECT count(*) FROM tasks")) == ("new", [(1,)])
    assert '"account":"new"' in site.rows("SELECT origin FROM tasks")[0][0]
