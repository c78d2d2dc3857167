"""Each provider's wire format, and reasoning."""

import asyncio
import json

import pytest
from aiohttp import web

from agents.budget.prices import TokenUsage, listing
from agents.config import AgentsConfig
from agents.models.checks import check_model
from agents.models.providers import PRESETS, endpoint
from tests.simulators.anthropic import blocks_of, thinking, tool_use
from tests.simulators.model import call, failure
from tests.support.models import PROBES, Probes, Screen, said
from tests.support.providers import NAMED, start, streamed_or_not
from tests.support.wire import LocalServer


def assistants(asked):
    return [message for message in asked.messages if message["role"] == "assistant"]


@pytest.mark.parametrize("provider", NAMED)
async def test_a_provider_works_by_name_with_its_usual_key(site, model, provider):
    preset = PRESETS[provider]
    site.write(".env", "".join(f"{name}=key-of-{provider}\n" for name in preset.key_variables[:1]))
    model.answer = lambda asked: f"got {asked.results[0]}" if asked.results else call("look")
    await start(site, f"{provider}/{preset.starter_model or 'qwen3:8b'}", max_tokens=777)
    assert await said(site, "plain") == ["got seen"]
    screen = Screen(site)
    assert await said(site, "streamed") == ["got seen"]
    assert screen.shown[-1] == "got seen"
    limit = "max_completion_tokens" if provider == "openai" else "max_tokens"
    key = "none" if provider == "ollama" else f"key-of-{provider}"
    assert {(a.body[limit], a.headers["Authorization"]) for a in model.asked} == {
        (777, f"Bearer {key}")
    }
    assert site.rows("SELECT DISTINCT output_tokens, error FROM calls") == [(10, None)]


@pytest.mark.parametrize(
    "provider", ["anthropic", "openai", "deepseek", "kimi", "glm", "zai", "minimax", "gemini"]
)
def test_a_starter_model_has_a_listed_price(provider):
    name = f"{provider}/{PRESETS[provider].starter_model}"
    config = AgentsConfig(agents=[{"id": "main", "model": name}])
    assert (
        listing(config, endpoint(provider, None, {}), name).cost(TokenUsage(1000, 1000), 1.8e9) > 0
    )


@streamed_or_not
async def test_anthropic_gets_its_signed_thinking_back_and_caches_the_prefix(
    site, claude, streamed
):
    claude.usage = {"input_tokens": 1000, "output_tokens": 100, "cache_read_input_tokens": 10_000}
    claude.answer = lambda asked: (
        [thinking("hush"), "done"]
        if blocks_of(asked, "tool_result")
        else [thinking("plan"), tool_use("look", size=2)]
    )
    screen = await start(site, "anthropic/claude-sonnet-4-6", streamed, claude)
    assert await said(site, "hello") == ["done"]
    first, second = claude.asked
    assert blocks_of(second, "thinking") == [thinking("plan")]
    assert "seen seen" in str(blocks_of(second, "tool_result"))
    assert first.body["system"] == second.body["system"]
    assert "cache_control" in second.body["system"][-1]
    assert "cache_control" in second.messages[-1]["content"][-1]
    assert not screen or screen.shown == ["done"]
    cost = (1000 * 3 + 10_000 * 0.3 + 100 * 15) / 1e6
    assert site.rows("SELECT cached_tokens, cost FROM calls")[0] == (10_000, pytest.approx(cost))


async def test_an_error_after_http_200_gives_way_to_the_fallback(site, claude):
    claude.answer = lambda _: [
        "half",
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    ]
    await start(site, "anthropic/claude-sonnet-4-6", claude=claude, fallbacks="fake/spare")
    assert await said(site, "hello") == ["echo: Operator: hello"]


async def test_the_responses_api_gets_its_encrypted_reasoning_back(site):
    bodies = []

    async def respond(request):
        bodies.append(await request.json())
        thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
        look = {
            "type": "function_call",
            "id": "fc_1",
            "call_id": "c1",
            "name": "look",
            "arguments": "{}",
        }
        text = [{"type": "output_text", "text": "done", "annotations": []}]
        done = {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": text,
        }
        head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5.6-terra"}
        usage = {"input_tokens": 5, "output_tokens": 7, "total_tokens": 12}
        output = [done] if bodies[1:] else [thought, look]
        return web.json_response(head | {"status": "completed", "output": output, "usage": usage})

    server = LocalServer()
    server.app.router.add_post("/responses", respond)
    async with server:
        providers = {"openai": {"api": "openai-responses", "base_url": server.url}}
        agent = {"id": "main", "model": "openai/gpt-5.6-terra", **PROBES}
        Probes(await site.configure([agent], providers=providers).start())
        assert await said(site, "hello") == ["done"]
    thought, _, result = bodies[1]["input"][-3:]
    assert (thought["encrypted_content"], result["output"]) == ("sealed", "seen ")


async def test_each_request_begins_with_the_whole_of_the_one_before(site, model):
    await site.configure().start()
    for text in ("one", "two", "three"):
        await site.chat(text)
    for earlier, later in zip(model.asked, model.asked[1:], strict=False):
        assert later.messages[: len(earlier.messages)] == earlier.messages
        assert later.body.get("tools") == earlier.body.get("tools")


@streamed_or_not
@pytest.mark.parametrize("name", ["deepseek/deepseek-flash", "kimi/kimi-k2.6", "fake/deepseek-v4"])
async def test_reasoning_content_is_replayed_and_present_even_when_there_was_none(
    site, model, name, streamed
):
    script = iter(
        [call("look"), {"reasoning_content": "hmm", "tool_calls": call("look")}, "done", "again"]
    )
    model.answer = lambda _: next(script)
    await start(site, name, streamed)
    assert await said(site, "hello") + await said(site, "more") == ["done", "again"]
    for asked in model.asked[2:]:
        assert [each["reasoning_content"].strip() for each in assistants(asked)[:2]] == ["", "hmm"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("fake/main", "<think>secret @Dev</think>The answer"),
        ("minimax/MiniMax-M2.7", "<mm:think>secret @Dev</mm:think>\nThe answer"),
        ("fake/main", "The <mm:think>secret @Dev</mm:think>answer"),
        ("fake/qwen3-32b", "secret @Dev</think>\n\nThe answer"),
        ("own/any-name", "secret @Dev</think>\n\nThe answer"),
    ],
)
async def test_inline_reasoning_reaches_no_chat_preview_or_teammate(site, model, name, text):
    async def letters():
        for letter in text:
            yield letter
            await asyncio.sleep(0.002)  # or they arrive together, and are joined

    model.answer = lambda asked: {"content": letters() if asked.body.get("stream") else text}
    await site.configure(
        [{"id": "main", "model": name, "talks_to": "dev"}, {"id": "dev"}],
        providers={each: {"base_url": f"{model.url}/v1"} for each in ("minimax", "own")},
    ).start()
    screen = Screen(site)
    assert await said(site, "streamed") == ["The answer"]
    assert len(screen.shown) > 1
    assert all("The answer".startswith(each) for each in screen.shown)
    screen.streams = False
    assert await said(site, "plain") == ["The answer"]
    assert not model.asked_of("dev")


async def test_a_self_hosted_model_is_previewed_once_it_has_answered_plainly(site, model):
    model.answer = lambda _: "The answer"
    own = {"own": {"base_url": f"{model.url}/v1"}}
    await site.configure([{"id": "main", "model": "own/any-name"}], providers=own).start()
    screen = Screen(site)
    assert await said(site, "one") == ["The answer"] and not screen.shown
    assert await said(site, "two") == screen.shown[-1:] == ["The answer"]
    assert endpoint("deepseek", None, {}).preview_first_answer


@streamed_or_not
async def test_gemini_gets_its_thought_signature_back(site, model, streamed):
    extra = {"google": {"thought_signature": "opaque"}}
    function = {"name": "look", "arguments": "{}"}
    signed = {
        "index": 0,
        "id": "c1",
        "type": "function",
        "function": function,
        "extra_content": extra,
    }
    model.answer = lambda asked: "done" if asked.results else [signed]
    await start(site, "gemini/gemini-3.8-flash", streamed)
    assert await said(site, "hello") == ["done"]
    assert assistants(model.asked[1])[0]["tool_calls"][0]["extra_content"] == extra


@pytest.mark.parametrize(
    "spare", ["gemini/gemini-3.8-flash", "deepseek/deepseek-flash", "anthropic/claude-sonnet-4-6"]
)
async def test_history_is_converted_on_a_fallback_to_another_provider(site, model, claude, spare):
    function = {"name": "look", "arguments": "{}"}
    reused = {"index": 0, "id": "functions.look:0", "type": "function", "function": function}

    def answer(asked):
        if not asked.agent.startswith("kimi"):
            return "hello from the spare"
        thought = {"reasoning_content": "private", "tool_calls": [reused]}
        return thought if len(assistants(asked)) < 2 else failure(503)

    model.answer = answer
    await start(site, "kimi/kimi-k2.6", claude=claude, fallbacks=spare)
    assert (await said(site, "hello"))[0].startswith("hello from")
    asked = (claude.asked or model.asked)[-1]
    assert "private" not in asked.everything
    assert len(assistants(asked)) == 2
    for message in assistants(asked):
        if "gemini" in spare:
            assert message["tool_calls"][0]["extra_content"]["google"]["thought_signature"]
        if "deepseek" in spare:
            assert message["reasoning_content"] == ""


@pytest.mark.parametrize("only_streams", [False, True])
async def test_a_server_that_allows_one_way_of_answering_is_asked_that_way(
    site, model, only_streams
):
    words = (
        "This model only supports stream mode" if only_streams else "unknown field stream_options"
    )
    model.answer = lambda a: (
        "ok" if bool(a.body.get("stream")) == only_streams else failure(400, words)
    )
    await start(site, "fake/main", streamed=not only_streams)
    assert await said(site, "one") + await said(site, "two") == ["ok", "ok"]
    assert len(model.asked) == 3


async def test_a_server_that_ignores_stream_is_asked_without(site, model):
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": {"role": "assistant", "content": "ok"},
    }
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}
    model.answer = lambda _: web.json_response(body)
    await start(site, "fake/main", fallbacks="fake/spare")
    assert await said(site, "hello") == ["ok"]
    assert not model.asked_of("spare")


async def test_untagged_reasoning_that_runs_out_of_tokens_is_not_the_answer(site, model):
    model.answer = lambda _: {"content": "secret musings", "finish_reason": "length"}
    await start(site, "fake/qwq-32b")
    assert "ran out of `max_tokens`" in (await said(site, "hello"))[0]


@pytest.mark.parametrize("arguments", ["", "{broken", '{"size": "\\ud83d"}'])
async def test_odd_output_from_a_model_spoils_nothing(site, model, arguments):
    odd = {"id": "", "type": "function", "function": {"name": "look", "arguments": arguments}}
    model.answer = lambda asked: "half \ud83d\0" if asked.results else [odd, odd]
    await start(site, "fake/main")
    assert await said(site, "one") + await said(site, "two") == ["half ?"] * 2


async def test_a_stream_that_breaks_off_is_not_taken_for_the_answer(site, model):
    choices = [{"index": 0, "delta": {"content": "half"}}]
    chunk = json.dumps(
        {
            "id": "1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "m",
            "choices": choices,
        }
    )
    script = iter(
        [web.Response(text=f"data: {chunk}\n\n", content_type="text/event-stream"), "whole"]
    )
    model.answer = lambda _: next(script)
    await start(site, "fake/main", streamed=True)
    assert await said(site, "hello") == ["whole"]


async def test_a_model_can_be_tried_outside_any_task(site, model):
    await site.configure().start()
    models = site.gateway.team.crew.models
    assert await check_model(models, "fake/main") is None
    model.answer = lambda _: failure(404, "no such model")
    assert str(await check_model(models, "fake/main")) == "HTTP 404, no such model"
    assert "DEEPSEEK_API_KEY is not set" in str(
        await check_model(models, "deepseek/deepseek-flash")
    )


async def test_a_script_rehearses_tools_and_long_chats_without_a_model(site, model, set_constant):
    set_constant("agents.compaction.MAX_TURNS", 10)
    lines = "[{when: look, call: {look: {}}}, {after: tool, say: Looked}, {say: Hello}]"
    site.write("play.yaml", f"replies: {lines}")
    await start(site, "script/play", budget={"daily": 0})
    for text, reply in [("hi", "Hello")] * 10 + [("look", "Looked")]:
        (post,) = await said(site, text)
        assert post.startswith(f"{reply}\n\n*Rehearsal")
    assert site.rows("SELECT 1 FROM journal WHERE kind = 'summary'")
    assert not model.asked


@streamed_or_not
async def test_reasoning_tags_in_a_block_of_code_are_part_of_the_answer(site, model, streamed):
    answer = "Use:\n```xml\n<think>a</think>\n<thinking>b</thinking>\n```\nDone."
    model.answer = lambda _: f"<mm:think>secret\n```\n</mm:think>{answer}<think>secret</think>"
    await site.configure().start()
    if streamed:
        Screen(site)
    assert await said(site, "hello") == [answer]


@streamed_or_not
async def test_reasoning_that_runs_out_of_tokens_is_no_answer(site, model, streamed):
    model.answer = lambda _: {"content": "<think>secret, and cut off", "finish_reason": "length"}
    await site.configure().start()
    if streamed:
        Screen(site)
    [notice] = await said(site, "hello")
    assert "max_tokens" in notice and "secret" not in notice


@streamed_or_not
async def test_a_reasoning_tag_that_the_answer_speaks_of_cuts_nothing(site, model, streamed):
    answer = "A </think> tag ends it. Some models open with a <think> tag, or with <thinking>."
    model.answer = lambda _: f"<think>secret</think>{answer}\n<think>secret, and cut off"
    await site.configure().start()
    if streamed:
        Screen(site)
    assert await said(site, "hello") == [answer]


@streamed_or_not
@pytest.mark.parametrize("reasoning", ["secret", ""])
async def test_words_between_tags_stay_if_the_reasoning_came_apart(
    site, model, streamed, reasoning
):
    answer = "R1 writes <think>its plan</think> first:\n<think>\na plan\n</think>\nthe answer"
    model.answer = lambda _: {"reasoning_content": reasoning, "content": answer}
    await site.configure().start()
    screen = Screen(site)
    screen.streams = streamed
    [reply] = await said(site, "hello")
    assert reply == (answer if reasoning else answer.replace("<think>\na plan\n</think>", ""))
    assert all(reply.startswith(each) for each in screen.shown)
