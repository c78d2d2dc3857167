"""Topic groups, whose events may lack `thread_id`."""

import asyncio

import pytest

from tests.simulators.feishu import MENTION_ONLY, FakeFeishu
from tests.simulators.feishu_api import CHATS
from tests.support.wire import until

GROUP = FakeFeishu.GROUP
TOPICS = {"chat_mode": "topic"}


async def ask(feishu, text, **where):
    """The question's id, and the topic that its answer went to."""
    before = len(feishu.posted)
    question = await feishu.say(text, chat=GROUP, at=["main"], **where)
    return question, (await until(lambda: feishu.posted[before:]))[0].thread


@pytest.mark.parametrize(
    ("mode", "kind"), [("websocket", TOPICS), ("webhook", {"group_message_type": "thread"})]
)
async def test_topics_stay_apart_for_one_call_across_restarts(
    feishu, join, site, model, mode, kind
):
    feishu.modes[GROUP] = kind
    await join(feishu, mode=mode)
    apples, topic = await ask(feishu, "apples")
    assert topic == apples
    pears, topic = await ask(feishu, "pears")
    assert topic == pears
    await site.stop()
    await join(feishu, mode=mode)
    assert (await ask(feishu, "more", thread=apples))[1] == apples
    assert "apples" in model.asked[-1].everything and "pears" not in model.asked[-1].everything
    assert feishu.calls.count("chat") == 1


@pytest.mark.parametrize("lacks", [set(), {CHATS}])
async def test_a_reply_in_an_ordinary_group_opens_no_topic(feishu, join, lacks):
    await join(feishu, scopes=MENTION_ONLY - lacks)
    first, topic = await ask(feishu, "one")
    assert (topic, (await ask(feishu, "two", reply_to=first))[1]) == ("", "")
    assert feishu.calls.count("chat") == 1


async def test_a_slow_look_up_holds_no_message_back(feishu, join, site, set_constant):
    set_constant("channels.feishu.topics.PATIENCE", 0.01)
    feishu.modes[GROUP], feishu.chat_gate = TOPICS, asyncio.Event()
    line = await join(feishu)
    await ask(feishu, "early")
    feishu.chat_gate.set()
    await until(lambda: line.recall(f"topics:{GROUP}"))
    late, topic = await ask(feishu, "late")
    assert (topic, feishu.calls.count("chat")) == (late, 1)


async def test_a_group_that_is_switched_back_is_one_conversation_again(feishu, join, set_constant):
    set_constant("channels.feishu.topics.SECONDS_IN_DOUBT", 0)
    feishu.modes[GROUP] = {"group_message_type": "thread"}
    line = await join(feishu)
    assert (await ask(feishu, "one"))[1]
    feishu.modes.clear()
    await ask(feishu, "two")

    async def relearned():
        return (await line.recall(f"topics:{GROUP}")).startswith("[false")

    await until(relearned)
    assert not (await ask(feishu, "three"))[1]


async def test_an_app_without_the_scope_asks_once_for_all_its_groups(feishu, join):
    await join(feishu, scopes=MENTION_ONLY - {CHATS})
    await ask(feishu, "one")
    await feishu.say("two", chat="oc_another", at=["main"])
    await ask(feishu, "three")
    assert feishu.calls.count("chat") == 1
