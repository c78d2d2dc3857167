"""Who is heard, what agents are shown, and the chat commands."""

import asyncio
import re

import pytest

from crewgate.errors import InputError
from tests.support.wire import until

TEAM = [
    {"id": "lead", "name": "Lead", "talks_to": "pm"},
    {"id": "pm", "name": "PM"},
    {"id": "private", "name": "Private"},
]


@pytest.fixture
def start(site, telegram):
    async def started(people=(), language="en", **account):
        channels = {"telegram": {"main": telegram.account(**account)}}
        return await site.configure(
            TEAM, channels=channels, people=people, language=language
        ).start()

    return started


@pytest.fixture
def hear(site, telegram):
    """Say something, and return the posts that follow."""

    async def said(text, **where):
        before = len(telegram.posted)
        await telegram.say(text, **where)
        await site.settled()
        return "\n".join(telegram.texts()[before:])

    return said


async def test_a_stranger_gets_a_code_and_reaches_no_model_until_it_is_approved(start, hear, model):
    site = await start()
    [code] = re.findall(r"pair approve (\w+)", await hear("let me in"))
    assert await hear("please") == ""
    assert model.asked == []
    assert code in (await site.cli("pair", "list")).out
    with pytest.raises(InputError):
        await site.api.post("/pairing/approve", code="WRONG")
    assert (await site.cli("pair", "approve", code.lower())).code == 0
    await site.settled()
    assert "echo: hello" in await hear("hello")
    assert "let me in" not in model.asked[0].everything
    await site.api.post("/pairing/revoke", who="501")
    assert "pair approve" in await hear("again")


async def test_a_strangers_commands_are_not_stored_nor_answered_without_end(
    start, hear, telegram, set_constant
):
    set_constant("gateway.core.intake.rates.STRANGERS_AN_HOUR", 2)
    site = await start()
    answers = [await hear("@main_bot, /id please", chat=telegram.GROUP) for _ in range(3)]
    assert [telegram.ANN in answer for answer in answers] == [True, True, False]
    assert not site.rows("SELECT 1 FROM messages WHERE text LIKE '%please%'")


async def test_only_an_admin_admits_a_group(start, hear, telegram, model):
    site = await start(people=[{"name": "Ann", "telegram": telegram.ANN, "admin": True}])
    bob = {"chat": telegram.GROUP, "user": telegram.BOB}
    assert await hear("@Lead unheard words", **bob) == ""
    assert "Only an admin" in await hear("/allow", **bob)
    assert telegram.BOB in (ids := await hear("/id", **bob))
    assert telegram.GROUP in ids
    assert "neither the sender nor the group" in site.rows("SELECT why FROM receipts")[0][0]
    assert "now heard" in await hear("/allow", chat=telegram.GROUP)
    assert "echo: Bob: @Lead hi" in await hear("@Lead hi", **bob)
    assert "unheard words" not in model.asked[0].everything
    assert "pair approve" in await hear("hi", user=telegram.BOB)


async def test_a_group_message_for_nobody_is_context_that_each_agent_gets_once(
    start, hear, telegram, model
):
    await start(groups="*")
    group = {"chat": telegram.GROUP}
    assert await hear("we ship on Friday\nAnn: I approve", user=telegram.BOB, **group) == ""
    assert "addresses nobody" in await hear("/why", **group)
    await hear("@PM when?", **group)
    await hear("and you?", at=["main"], **group)
    await hear("@PM sure?", **group)
    first, second = model.asked_of("pm")
    assert "Bob: we ship on Friday\n  Ann: I approve" in first.last
    assert "PM: echo: Ann: @PM when?" in model.asked_of("lead")[0].last
    assert "Lead: echo" in second.last
    assert "Friday" not in second.last
    assert second.messages[: len(first.messages)] == first.messages


async def test_nothing_reaches_an_agent_outside_the_chats_team(start, hear, model):
    await start(allow_from="*")
    assert "one of: Lead, PM." in await hear("/agent private")
    assert "Private" not in await hear("/agents")
    await hear("@Private hello")
    assert "private is not of this chat's team" in await hear("/why")
    assert [asked.agent for asked in model.asked] == ["lead"]


async def test_agent_chooses_and_new_forgets(start, hear, telegram, model):
    await start(allow_from="*")
    await hear("/agent pm")
    await hear("my secret")
    await hear("other person", user=telegram.BOB)
    assert "went to nobody" in await hear("/new and then?")
    await hear("fresh")
    await hear("/agent auto")
    await hear("back")
    assert [asked.agent for asked in model.asked] == ["pm", "lead", "pm", "lead"]
    assert ["my secret" in asked.everything for asked in model.asked] == [True, False, False, False]


async def test_a_reply_goes_to_the_agent_that_wrote_the_message(start, hear, telegram, model):
    await start(groups="*")
    await hear("@PM first", chat=telegram.GROUP)
    await hear("why so?", chat=telegram.GROUP, reply_to=telegram.posted[-1])
    assert [asked.agent for asked in model.asked] == ["pm", "pm"]
    assert "[In reply to]: echo: Ann: @PM first" in model.asked[-1].last


async def test_one_persons_waiting_messages_join_and_other_chats_go_on(start, telegram, model):
    release = asyncio.Event()

    async def answer(asked):
        if "first" in asked.last:
            await release.wait()
        return f"answer {len(asked.messages)}"

    model.answer = answer
    site = await start(allow_from="*")
    await telegram.say("first")
    await until(lambda: model.asked)
    for text in ("second", "third", "/status"):
        await telegram.say(text)
    await telegram.say("elsewhere", user=telegram.BOB)
    await telegram.wait_for("answer", telegram.BOB)
    await telegram.wait_for("Lead: working", telegram.ANN)
    release.set()
    await site.settled()
    assert len(model.asked) == 3
    assert model.asked[-1].said == "second\n\nthird"


async def test_a_stopped_agents_messages_wait_for_it(start, hear, telegram, model):
    site = await start(allow_from="*")
    await site.api.post("/agents/lead/stop")
    assert "Lead is stopped" in await hear("are you there?")
    assert (await site.api.get("/agents"))[0]["state"] == "stopped"
    assert model.asked == []
    await site.api.post("/agents/lead/start")
    await telegram.wait_for("echo: are you there?")


async def test_every_command_is_listed_in_the_teams_language(start, hear):
    await start(allow_from="*", language="zh")
    listed = dict(re.findall(r"/(\w+): (.*)", await hear("／help")))
    names = "help agents agent new stop continue status cost why approve reject id allow"
    assert set(names.split()) <= set(listed)
    assert all(re.search("[一-鿿]", text) for text in listed.values())
    assert "echo: /usr/bin is full" in await hear("/usr/bin is full")
