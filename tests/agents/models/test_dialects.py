"""Where providers depart from OpenAI's ways: usage, parallel calls, errors, regions, caching."""

import json
from dataclasses import replace
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from pydantic_ai.exceptions import ModelAPIError

from agents.models.faults import fault_of
from agents.models.messages import as_messages
from agents.models.model_call import ModelCall
from agents.models.providers import PRESETS
from gateway.startup.online_check import probe
from store.journal_entries import InputEntry
from tests.simulators.model import FakeModel, failure
from tests.support.model_streams import HEAD, delta, events
from tests.support.models import said
from tests.support.providers import start, streamed_or_not
from tests.support.wire import free_port

KEY = "sk-0a1b2c3d4e5f6g7h8i9jwxyz"
GEMINI = "gemini/gemini-3.8-flash"


def finish(reason="stop"):
    return HEAD | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}


@streamed_or_not
async def test_geminis_running_totals_count_once_and_its_thinking_counts(site, model, streamed):
    def usage(made):
        counts = {"prompt_tokens": 1000, "completion_tokens": made, "total_tokens": 1500 + made}
        return {"usage": counts}

    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "a"}}
    whole = HEAD | {"object": "chat.completion", "choices": [choice]} | usage(40)
    model.answer = lambda _: (
        events(*(delta(content="a") | usage(n) for n in range(40)), finish() | usage(40))
        if streamed
        else web.json_response(whole)
    )
    await start(site, GEMINI, streamed)
    await site.chat("hello")
    assert site.rows("SELECT input_tokens, output_tokens FROM calls") == [(1000, 540)]


def piece(arguments, id="", name="look", **index):
    function = {"name": name, "arguments": arguments}
    return delta(tool_calls=[{"id": id, "type": "function", "function": function, **index}])


ONE, TWO = '{"size": 1}', '{"size": 2}'
PARALLEL = {
    "one index": [piece(ONE, "a", index=0), piece(TWO, "b", index=0)],
    "one index and no id": [piece(ONE, index=0), piece(TWO, index=0)],
    "no index": [piece(ONE, "a"), piece("", "b"), piece(TWO, name=None)],
    "interleaved": [
        *(piece('{"size"', id, index=n) for n, id in enumerate("ab")),
        *(piece(f": {n + 1}}}", name=None, index=n) for n in range(2)),
    ],
}


@pytest.mark.parametrize("shape", PARALLEL)
async def test_parallel_calls_stay_apart(site, model, shape):
    model.answer = lambda a: "done" if a.results else events(*PARALLEL[shape], finish("tool_calls"))
    await start(site, GEMINI, streamed=True)
    assert await said(site, "hello") == ["done"]
    assert model.asked[1].results == ["seen ", "seen seen "]


def listed(status, message, *details):
    error = {"code": status, "message": message, "details": details}
    return web.json_response([{"error": error}], status=status)


def coded(status, code):
    error = {"message": "Quota exceeded", "type": code, "code": code}
    return web.json_response({"error": error}, status=status)


async def fault_from(site, name, response):
    site.model.answer = lambda _: response
    models = site.gateway.team.crew.models
    messages = as_messages([InputEntry("Hello")], name, ())
    question = ModelCall(site.gateway.team.config.default_agent, "Be brief.")
    with pytest.raises(ModelAPIError) as raised:
        await models.remote(name).request(question, messages, 10, False, None)
    return fault_of(raised.value, models.endpoint(name))


async def test_errors_are_read_as_their_provider_means_them(site):
    await start(site, GEMINI)
    fault = await fault_from(site, GEMINI, listed(429, "Slow down", {"retryDelay": "14.5s"}))
    assert (fault.reason.en, fault.kind, fault.wait) == ("HTTP 429, Slow down", "transient", 14.5)
    fault = await fault_from(site, GEMINI, listed(400, "Expired", {"reason": "API_KEY_INVALID"}))
    assert fault.account and not fault.refused
    too_long = listed(400, "The input token count (9) exceeds the maximum")
    assert (await fault_from(site, GEMINI, too_long)).kind == "overflow"
    assert (await fault_from(site, GEMINI, failure(451))).refused

    fault = await fault_from(site, "qwen/qwen-plus", coded(429, "insufficient_quota"))
    assert (fault.kind, fault.account) == ("transient", False)
    assert (await fault_from(site, "qwen/qwen-plus", coded(400, "Arrearage"))).account
    assert (await fault_from(site, "openai/gpt-4o", coded(429, "insufficient_quota"))).account


async def test_dashscopes_throttle_is_waited_out(site, model):
    model.answer = lambda _: "back" if model.asked[1:] else coded(429, "insufficient_quota")
    await start(site, "qwen/qwen-plus")
    assert await said(site, "hello") == ["back"]


async def test_a_403_keeps_its_words_and_no_part_of_the_key(site, model):
    site.write(".env", f"DEEPSEEK_API_KEY={KEY}\n")
    words = f"Region barred for {KEY} {KEY[:7]}*** sk-...{KEY[-4:]} {KEY[6:18]} today"
    model.answer = lambda asked: "ok" if asked.agent == "spare" else failure(403, words)
    await start(site, "deepseek/deepseek-flash", fallbacks="fake/spare")
    await site.chat("hello")
    error = site.rows("SELECT error FROM calls")[0][0]
    assert "HTTP 403, Region barred for *** *** *** *** today" in error


@pytest.mark.parametrize("name", ["anthropic/claude-sonnet-4.6", "google/gemini-3.8-flash"])
async def test_claude_gets_cache_marks_through_openrouter(site, model, name):
    await start(site, f"openrouter/{name}")
    await site.chat("one")
    await site.chat("two")
    marked = ["cache_control" in json.dumps(message) for message in model.asked[1].messages]
    assert marked[0] == marked[-1] == ("claude" in name)


@pytest.fixture
async def mainland(site, model, monkeypatch):
    """Kimi's last region. The first, `model`, refuses the key, and the second is out of reach."""
    site.write(".env", f"KIMI_API_KEY={KEY}\n")
    model.answer = lambda _: failure(401, "Invalid Authentication")
    async with FakeModel() as server:
        regions = (f"http://127.0.0.1:{free_port()}/v1", f"{server.url}/v1")
        preset = replace(PRESETS["kimi"], base_url=f"{model.url}/v1", other_regions=regions)
        monkeypatch.setitem(PRESETS, "kimi", preset)
        yield server


ON_KIMI = [{"id": "main", "model": "kimi/kimi-k2.6"}]


async def test_a_key_from_another_region_works_and_the_region_is_kept(site, model, mainland):
    await site.configure(ON_KIMI).start()
    for text in ("one", "two"):
        assert await said(site, text) == [f"echo: Operator: {text}"]
    assert (len(model.asked), len(mainland.asked)) == (1, 2)
    assert site.rows("SELECT error FROM calls") == [(None,)] * 2


@pytest.mark.parametrize("pinned", [False, True])
async def test_a_wrong_key_is_reported_and_a_set_address_is_the_only_one(
    site, model, mainland, pinned
):
    mainland.answer = model.answer
    providers = {"kimi": {"base_url": f"{model.url}/v1"}} if pinned else {}
    await site.configure(ON_KIMI, providers=providers).start()
    [finding] = await probe(site.gateway.team)
    assert "refused the API key" in finding.text
    assert len(mainland.asked) == (0 if pinned else 1)


def test_a_key_goes_only_to_its_own_company():
    companies = [
        {"moonshot.ai", "moonshot.cn"},
        {"minimax.io", "minimaxi.com"},
        {"bigmodel.cn", "z.ai"},
        {"aliyuncs.com"},
    ]
    domains = [
        {".".join(urlsplit(url).hostname.split(".")[-2:]) for url in (p.base_url, *p.other_regions)}
        for p in PRESETS.values()
        if p.other_regions
    ]
    assert set(map(frozenset, domains)) == set(map(frozenset, companies))
