"""A team in a Feishu group, through one app or through one for each agent."""

import asyncio

import pytest

from tests.payloads.feishu import CHAT, SENDER, group_text
from tests.simulators.feishu import MENTION_ONLY, FakeFeishu
from tests.support.teams import TEAM
from tests.support.wire import until

GROUP, ANN = FakeFeishu.GROUP, FakeFeishu.ANN


def teamwork(asked):
    if asked.agent != "lead":
        return f"{asked.agent} has answered"
    return "All done" if "[Answers to" in asked.last else "@PM spec it, @Dev build it"


def own_apps(site, feishu, agents=TEAM, people=(), **settings):
    ids = [agent["id"] for agent in agents]
    return site.configure(
        agents,
        channels={"feishu": {each: feishu.account(each, **settings) for each in ids}},
        bindings=[{"agent": each, "match": {"channel": "feishu", "account": each}} for each in ids],
        people=people,
    )


def mention(feishu, bot, text, message_id):
    app = feishu.apps[bot]
    event = group_text(text, app.verification_token, message_id, mentioned=app.open_id)
    feishu.store(message_id, CHAT, "text", event["event"]["message"]["content"], SENDER)
    return [(app, event)]


@pytest.mark.parametrize("mode", ["websocket", "webhook"])
async def test_one_app_that_hears_only_its_mentions_carries_the_team(site, model, feishu, mode):
    model.answer = teamwork
    account = feishu.account(scopes=MENTION_ONLY, mode=mode, groups=CHAT, allow_from=ANN)
    site.configure(TEAM, channels={"feishu": {"main": account}})
    await (site.spawn() if mode == "websocket" else site.start())
    feishu.gateway_url = site.url
    for _ in range(2):
        await feishu.deliver(mention(feishu, "main", "@Lead build a login system", "om_1"))
    await feishu.wait_for("All done")
    first, *answers, last = feishu.texts(CHAT)
    assert (first, last) == ("Lead\n@PM spec it, @Dev build it", "Lead\nAll done")
    assert sorted(answers) == ["Dev\ndev has answered", "PM\npm has answered"]

    await feishu.deliver(mention(feishu, "main", "@PM and the deadline?", "om_2"))
    await until(lambda: len(feishu.posted) == 5)
    assert (feishu.posted[4].text, feishu.posted[4].reply_to) == ("PM\npm has answered", "om_2")

    await feishu.say("/agent pm")
    await feishu.say("between us")
    await feishu.wait_for("pm has answered", feishu.direct_chat(ANN))
    assert "login" not in str(model.asked[-1].body)


async def test_three_apps_each_speak_for_their_own_agent(site, model, feishu):
    model.answer = teamwork
    await own_apps(site, feishu, scopes=MENTION_ONLY, groups=CHAT, allow_from=ANN).spawn()
    await until(lambda: all(app.pings for app in feishu.apps.values()))
    await feishu.deliver(mention(feishu, "lead", "build a login system", "om_1"))
    await feishu.wait_for("All done")
    first, *answers, last = feishu.posts(CHAT)
    assert (first.bot, first.mentions) == ("lead", ["ou_bot-pm", "ou_bot-dev"])
    assert sorted((post.bot, post.text) for post in answers) == [
        ("dev", "dev has answered"),
        ("pm", "pm has answered"),
    ]
    assert (last.bot, last.text) == ("lead", "All done")

    await feishu.say("between us", bot="pm")
    assert (await feishu.wait_for("answered", feishu.direct_chat(ANN, "pm"))).bot == "pm"
    assert "login" not in str(model.asked[-1].body)


async def started(site, feishu):
    await site.start()
    await until(lambda: all(app.pings for app in feishu.apps.values()))


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
async def test_copies_in_any_order_start_each_mentioned_agent_once(site, model, feishu, order):
    model.answer = teamwork
    await started(own_apps(site, feishu, groups=GROUP), feishu)
    _, copies = feishu.copies("text", {"text": "@_user_1 @_user_2 ?"}, chat=GROUP, at=["pm", "dev"])
    for index in order * 2:
        await feishu.deliver([copies[index]])
    await site.settled()
    assert sorted(post.bot for post in feishu.posted) == ["dev", "pm"]
    assert len(model.asked) == 2
    assert site.rows("SELECT count(*) FROM receipts WHERE tier = 'ignored'") == [(1,)]


async def test_an_agent_knows_what_another_bot_said_and_echoes_wake_nobody(site, model, feishu):
    model.answer = lambda asked: f"{asked.agent} says @Lead hello"
    await started(own_apps(site, feishu, groups=GROUP, require_mention=False), feishu)
    await feishu.say("speak", chat=GROUP, at=["pm"])
    await feishu.echo(await feishu.wait_for("pm says"))
    await feishu.say("comment on that", chat=GROUP, at=["dev"])
    await feishu.wait_for("dev says")
    await site.settled()
    assert {asked.agent for asked in model.asked} == {"pm", "dev"}
    assert str(model.asked_of("dev")[0].body).count("pm says") == 1


async def test_one_union_id_admits_a_person_on_every_app(site, model, feishu):
    model.answer = lambda _: "hello @Ann"
    await started(own_apps(site, feishu, people=[{"name": "Ann", "feishu": ANN}]), feishu)
    for bot in feishu.apps:
        await feishu.say("hi", bot=bot)
        assert (await feishu.wait_for("hello", feishu.direct_chat(ANN, bot))).mentions == [ANN]
    assert "user" not in feishu.calls
    assert not feishu.refused


async def test_the_asked_bot_speaks_for_an_agent_whose_own_is_outside(site, model, feishu):
    model.answer = teamwork
    await started(own_apps(site, feishu, groups=GROUP), feishu)
    feishu.removed.add(("dev", GROUP))
    await feishu.say("go", chat=GROUP, at=["lead"])
    await feishu.wait_for("All done")
    stand_in = await feishu.wait_for("dev has answered")
    assert (stand_in.bot, stand_in.text) == ("lead", "Dev\ndev has answered")


async def test_a_hand_off_in_a_topic_stays_there_through_every_bot(site, model, feishu):
    model.answer = teamwork
    await started(own_apps(site, feishu, scopes=MENTION_ONLY, groups=GROUP), feishu)
    await feishu.say("go", chat=GROUP, at=["lead"], thread=feishu.THREAD)
    await feishu.wait_for("All done")
    assert {(post.bot, post.thread) for post in feishu.posted} == {
        (bot, feishu.THREAD) for bot in ("lead", "pm", "dev")
    }


async def test_six_agents_answering_at_once_all_arrive_in_order_once(site, model, feishu):
    agents = [{"id": f"a{n}", "name": f"A{n}", "talks_to": "*"} for n in range(6)]
    together = asyncio.Barrier(6)

    async def answer(asked):
        await together.wait()
        return "\n\n".join(f"| {asked.agent}-{n} |\n|---|\n| x |" for n in range(4))  # two cards

    model.answer = answer
    await started(own_apps(site, feishu, agents, groups=GROUP), feishu)
    await feishu.say("report", chat=GROUP, at=list(feishu.apps))
    await until(lambda: len(feishu.posted) >= 12)
    await site.settled()
    finished = [author for (author,) in site.rows("SELECT author FROM messages ORDER BY id")][1:]
    assert sorted(finished) == list(feishu.apps)
    heads = [(post.bot, post.text.split()[0]) for post in feishu.posted]
    assert heads == [(each, f"{each}-{table}") for each in finished for table in (0, 3)]
    assert set(feishu.refused) <= {230020}
