"""Routing by a model."""

import asyncio

import pytest

from tests.simulators.model import failure
from tests.support.models import forever, said
from tests.support.wire import until


def routed(site, model, choose):
    model.answer = lambda a: choose(a) if a.system.startswith("Choose") else f"{a.agent} here"
    agents = [
        {"id": "desk"},
        {"id": "dev", "description": "Writes code"},
        {"id": "pm"},
        {"id": "boss"},
    ]
    return site.configure(agents, bindings=[{"llm": {"router": "desk", "among": ["dev", "pm"]}}])


@pytest.mark.parametrize(
    ("choice", "agent", "why"),
    [
        ("dev", "dev", "chose dev"),
        ('<think>dev or boss?</think>{"agent": "PM"}', "pm", "chose pm"),
        ("应该交给dev处理", "dev", "chose dev"),
        ("boss", "desk", "named no single one"),
        ("dev or pm", "desk", "named no single one"),
        (503, "desk", "failed (fake/desk: HTTP 503"),
        (None, "desk", "no answer in time"),
    ],
)
async def test_the_choice_is_validated_and_its_reason_kept(
    site, model, set_constant, choice, agent, why
):
    if choice is None:
        set_constant("orchestration.llm_routing.PATIENCE", 0.1)
    await routed(
        site, model, lambda _: failure(503) if choice == 503 else choice or forever()
    ).start()
    assert await said(site, "help") == [f"{agent} here"]
    assert why in (await said(site, "/why"))[0]


async def test_later_messages_wait_and_a_follow_up_is_shown_where_the_last_one_went(site, model):
    decided = asyncio.Event()

    async def choose(asked):
        await decided.wait()
        return "dev"

    await routed(site, model, choose).start()
    for text in ("fix the build", "@pm and you?", "any news?"):
        await site.api.post("/chat", text=text)
    await until(lambda: model.asked)
    assert site.rows("SELECT state FROM tasks ORDER BY id") == [
        ("running",),
        ("queued",),
        ("queued",),
    ]
    decided.set()
    await site.settled()
    first, second = model.asked_of("desk")
    assert "- dev: Writes code" in first.system
    assert "fix the build" in second.last
    assert "The last message went to pm" in second.last
