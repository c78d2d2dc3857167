"""Whom a person may address: `people[].agents`, and direct chats that belong to one agent."""

import pytest

from tests.support.any_chat import PlatformChat

TEAM = [{"id": "lead", "talks_to": "pm"}, {"id": "pm"}, {"id": "dev"}]
BOB = {"agents": ["dev"]}


def own_bots(chat):
    bindings = [{"agent": each, "match": {"account": each}} for each in ("lead", "dev")]
    return {"bots": ("lead", "dev"), "bindings": bindings}


def asked(model):
    return [each.agent for each in model.asked]


async def test_a_limited_colleague_reaches_only_their_agents(platform_chat, site, model):
    for agent in ("lead", "dev"):
        site.write(f"workflows/by-{agent}.yaml", f"steps: [{{id: a, agent: {agent}, task: go}}]")
    await platform_chat.start(TEAM, BOB)
    say, platform = platform_chat.say, platform_chat.platform
    bob, group = {"user": platform.BOB}, {"chat": platform.GROUP, "at": ["main"]}
    await say("hello", **group)
    post = platform.posted[-1]
    for text, where in [
        ("@pm hello", {}),
        ("/agent lead", {}),
        ("@lead hello", group),
        ("and me?", {"chat": platform.GROUP, "reply_to": post}),
    ]:
        assert "You may address only dev here" in await say(text, **bob, **where)
    assert "lets the sender address only dev" in await say("/why", **bob, **group)
    assert "lead" not in await say("/agents", **bob)
    offered = await say("/workflow run by-lead now", **bob)
    assert "by-dev" in offered and "by-lead" not in offered
    await say("hello", **bob)
    await say("@lead @dev hello", **bob, **group)
    assert asked(model) == ["lead", "dev", "dev"]


async def test_the_limit_holds_on_another_agents_own_bot(platform_chat, model):
    await platform_chat.start(TEAM, BOB, **own_bots(platform_chat))
    say, platform = platform_chat.say, platform_chat.platform
    assert "no agent here" in await say("@dev hello", user=platform.BOB, bot="lead")
    refused = await say("hello", user=platform.BOB, chat=platform.GROUP, at=["lead"])
    assert refused.count("You may address") == 1
    await say("hello", user=platform.BOB, bot="dev")
    assert asked(model) == ["dev"]


async def test_a_routing_model_chooses_within_the_limit(site, telegram, model):
    chat, model.answer = PlatformChat(site, telegram), lambda asked: "lead"
    await chat.start(TEAM, BOB, bindings=[{"llm": {"router": "lead", "among": ["lead", "dev"]}}])
    await chat.say("hello", user=telegram.BOB)
    assert set(asked(model)) == {"dev"}


async def test_the_limit_opens_no_group_that_is_bound_to_others(site, telegram, model):
    chat = PlatformChat(site, telegram)
    await chat.start(TEAM, BOB, bindings=[{"agent": "pm", "match": {"peer": telegram.GROUP}}])
    said = await chat.say("@dev hello", user=telegram.BOB, chat=telegram.GROUP, at=["main"])
    assert "no agent here" in said and not model.asked


async def test_the_limit_names_real_agents(site):
    ran = await site.configure(TEAM, people=[{"name": "Bob", "agents": ["deb"]}]).cli("check")
    assert ran.code and "no agent has the id `deb`" in ran.err + ran.out


@pytest.fixture(params=["feishu", "telegram", "api", "terminal"])
async def say_to_lead(request, site, platforms):
    if platform := platforms.get(request.param):
        chat = PlatformChat(site, platform)
        await chat.start(TEAM, **own_bots(chat))
        return lambda text: chat.say(text, bot="lead")
    await site.configure(TEAM).start()

    async def say(text):
        if request.param == "terminal":
            return (await site.cli("chat", "--agent", "lead", text)).out
        return str(await site.chat(text, agent="lead"))

    return say


async def test_a_direct_chat_stays_with_its_agent(say_to_lead, model):
    model.answer = lambda asked: "It is fine."
    assert "direct chat with lead" in await say_to_lead("/agent pm")
    await say_to_lead("between us: is the spec that @pm wrote any good?")
    assert asked(model) == ["lead"]


async def test_an_admins_workflows_are_limited_too(site, telegram):
    site.write("workflows/plan.yaml", "steps: [{id: a, agent: lead, task: go}]")
    chat = PlatformChat(site, telegram)
    await chat.start(TEAM, BOB | {"admin": True})
    assert "No workflow" in await chat.say("/workflow run plan now", user=telegram.BOB)
