"""The outbox when things go wrong: nothing is lost, and no chat is held up for ever."""

import asyncio

import pytest

from crewgate.message import Address
from store import outbox
from store.outbox import Post
from tests.simulators.model import call
from tests.simulators.telegram import Refusal
from tests.support.wire import until

TEAM = [{"id": "lead", "name": "Lead", "talks_to": "pm"}, {"id": "pm", "name": "PM"}]


@pytest.fixture(autouse=True)
def short_pauses(set_constant):
    set_constant("gateway.core.outbox_sender.LONGEST_PAUSE", 0.01)


@pytest.fixture
def two_bots(site, telegram):
    """Lead and PM each have a bot of their own."""
    bots = {name: telegram.account(name, groups="*", allow_from="*") for name in ("lead", "pm")}
    bindings = [{"agent": name, "match": {"channel": "telegram", "account": name}} for name in bots]
    return site.configure(TEAM, channels={"telegram": bots}, bindings=bindings)


@pytest.fixture
def one_bot(site, telegram):
    return site.configure(TEAM, channels={"telegram": {"main": telegram.account(allow_from="*")}})


async def post(site, telegram, *texts):
    address = Address("telegram", "main", telegram.ANN)
    for text in texts:
        await site.gateway.store.run(outbox.add, Post(address, text))
    await site.settled()


async def test_a_long_reply_resumes_at_the_part_that_failed(one_bot, telegram):
    telegram.faults = [None, "outage", "outage"]
    await post(await one_bot.start(), telegram, "a" * 4000 + "\n\n" + "b" * 4000, "later")
    assert [text[0] for text in telegram.texts()] == ["a", "b", "l"]


async def test_a_refused_reply_is_explained_kept_and_can_be_sent_again(one_bot, telegram):
    site = await one_bot.start()
    telegram.faults = [Refusal(400, "Bad Request: Blocked words")] * 2  # as HTML, then as text
    await telegram.say("hello")
    await site.settled()
    [(row, request)] = site.rows("SELECT id, request FROM outbox WHERE state = 'failed'")
    assert f"Blocked words (request {request})" in telegram.texts()[0]
    await site.gateway.store.run(outbox.requeue, row)
    await telegram.wait_for("echo: hello")


async def test_a_post_that_outlasts_our_patience_lets_the_next_pass(
    one_bot, telegram, set_constant
):
    set_constant("gateway.core.outbox_sender.PATIENCE", 0)
    telegram.faults = ["outage"]
    await post(site := await one_bot.start(), telegram, "first", "second")
    assert (telegram.texts(), site.rows("SELECT state FROM outbox")) == (["second"], [("failed",)])


async def test_an_adapter_closed_under_a_send_costs_no_reply(one_bot, telegram):
    adapter = (site := await one_bot.start()).gateway.accounts.channel("telegram", "main")

    async def closed_once(*_):
        del adapter.send
        raise RuntimeError("Session is closed")

    adapter.send = closed_once
    await post(site, telegram, "first", "second")
    assert telegram.texts() == ["first", "second"]


async def test_a_post_that_breaks_the_gateway_does_not_block_its_chat(
    one_bot, telegram, monkeypatch
):
    from gateway.core.outbox_sender import plan

    def breaking(tx, team, post, *rest):
        return plan(tx, team, post, *rest) if post.text != "poison" else 1 / 0

    monkeypatch.setattr("gateway.core.outbox_sender.plan", breaking)
    await post(site := await one_bot.start(), telegram, "poison", "next")
    assert (telegram.texts(), site.rows("SELECT state FROM outbox")) == (["next"], [("failed",)])


async def test_half_an_emoji_does_not_block_a_chat(one_bot, telegram, model):
    model.answer = lambda _: "half \ud83d of it"
    await post(site := await one_bot.start(), telegram, "cut \ud83d")
    await telegram.say("hello")
    await site.settled()
    assert [text.split()[-1] for text in telegram.texts()] == ["?", "it"]


@pytest.mark.parametrize("broken", ["lead", "pm"])
async def test_one_broken_bot_does_not_hold_up_a_group(two_bots, telegram, model, broken):
    await two_bots.start()
    await telegram.say("good morning", chat=telegram.GROUP)

    def answer(asked):
        telegram.revoked.add(broken)
        return "spec" if asked.agent == "pm" else "done" if "spec" in asked.last else "@PM go"

    model.answer = answer
    asking = asyncio.create_task(telegram.say("plan", chat=telegram.GROUP, at=["lead"]))
    await telegram.wait_for("done")
    asking.cancel()
    expected = {"lead": ["Lead\n@PM go", "spec", "Lead\ndone"], "pm": ["PM\nspec", "done"]}[broken]
    assert telegram.texts()[-len(expected) :] == expected
    assert broken not in {each.bot for each in telegram.posted}


async def test_a_direct_reply_waits_for_its_own_bot(two_bots, telegram, model):
    model.answer = lambda _: telegram.revoked.add("pm") or "private"
    site = await two_bots.start()
    asking = asyncio.create_task(telegram.say("hello", bot="pm"))
    await until(lambda: telegram.attempts > 8)
    telegram.revoked.clear()
    await asking
    await site.settled()
    assert [(each.bot, each.text) for each in telegram.posted] == [("pm", "private")]


async def test_what_follows_a_delegation_leaves_through_the_bot_that_was_asked(
    two_bots, telegram, model
):
    def answer(asked):
        if asked.agent == "pm" or asked.results:
            return "done"
        return call("delegate", agent="pm", task="think")

    model.answer = answer
    await two_bots.start()
    await telegram.say("hello", bot="lead")
    assert (await telegram.wait_for("done")).bot == "lead"


async def test_shutting_down_loses_no_queued_message_and_costs_no_retry(site, telegram, model):
    account = telegram.account(groups="*")
    site.configure(TEAM, channels={"telegram": {"main": account}}, limits={"retries": 0})
    echo, model.answer = model.answer, lambda _: asyncio.Event().wait()
    await site.start()
    for number, user in enumerate([telegram.ANN, telegram.BOB, telegram.EVE, "504"]):
        await telegram.say(f"@Lead {number}", chat=telegram.GROUP, user=user)
    for restart in range(1, 4):
        await until(lambda restart=restart: len(model.asked) == restart)
        await site.stop()
        model.answer = echo if restart == 3 else model.answer
        await site.start()
    await site.settled()
    assert [text[-1] for text in telegram.texts()] == ["0", "1", "2", "3"]
    assert site.rows("SELECT DISTINCT attempts, crashes FROM tasks") == [(0, 0)]


async def test_a_finished_reply_survives_a_kill_without_a_second_model_call(
    one_bot, telegram, model
):
    telegram.faults = ["outage"] * 1000
    site = await one_bot.spawn()
    await telegram.say("hello")
    await until(lambda: telegram.attempts)
    await site.kill()
    telegram.faults.clear()
    await site.start()
    await site.settled()
    assert (telegram.texts(), len(model.asked)) == (["Lead\necho: hello"], 1)
