"""A temperature reaches the model, or the user hears that it does not."""

import pytest
from structlog.testing import capture_logs

from gateway.providers.capability import Providers
from gateway.startup.online_check import probe
from tests.simulators.model import echo, failure
from tests.support.models import said
from tests.support.providers import start


def only_one(asked):
    if asked.body["max_tokens"] > 5000:
        return failure(400, "max_tokens is too large")
    allowed = asked.body.get("temperature", 1) == 1
    return (
        "ok" if allowed else failure(400, "invalid temperature: only 1 is allowed for this model")
    )


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("kimi/kimi-k2.6", False),
        ("openai/gpt-5.6-terra", False),
        ("openai/gpt-5.2", True),
        ("gemini/gemini-3.8-flash", False),
        ("anthropic/claude-sonnet-4-6", True),
        ("anthropic/claude-opus-5-5", False),
        ("anthropic/self-hosted", True),
        ("qwen/qwen-plus", True),
        ("deepseek/deepseek-flash", False),
    ],
)
async def test_it_is_sent_or_else_check_and_the_log_say_so(site, model, claude, name, sent):
    await start(site, name, claude=claude, temperature=0.2)
    with capture_logs() as logs:
        await site.chat("one")
        await site.chat("two")
    asked = model.asked + claude.asked
    assert [each.body.get("temperature") for each in asked] == [0.2 if sent else None] * 2
    assert sum("temperature" in line for line in logs) == (not sent)
    assert len(list(Providers.lint(site.gateway.team))) == (not sent)


async def test_one_that_is_refused_is_left_out_from_then_on(site, model):
    model.answer = only_one
    await start(site, "fake/main", temperature=0.2, max_tokens=100)
    assert await said(site, "one") + await said(site, "two") == ["ok", "ok"]
    assert [asked.body.get("temperature") for asked in model.asked] == [0.2, None, None]


async def test_the_online_check_uses_each_agents_settings(site, model):
    model.answer = lambda asked: echo(asked) if (said := only_one(asked)) == "ok" else said
    agents = [
        {"id": "a"},
        {"id": "b"},
        {"id": "c", "temperature": 0},
        {"id": "d", "max_tokens": 9000},
    ]
    await site.configure([agent | {"model": "fake/m"} for agent in agents]).start()
    assert [(each.ok, each.text) for each in await probe(site.gateway.team)] == [
        (True, "fake/m (a, b): calls a tool and answers, and reports usage"),
        (True, "fake/m (c): calls a tool and answers, but without `temperature: 0.0`"),
        (False, "fake/m (d): HTTP 400, max_tokens is too large"),
    ]
