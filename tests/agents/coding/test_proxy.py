"""What a program can and cannot get from its loopback, through the providers' own SDKs."""

import asyncio
import base64
import json
import shutil

import aiohttp
import anthropic
import openai
import pytest
from aiohttp import web

from tests.simulators.anthropic import FakeAnthropic, tool_use
from tests.simulators.model import call, failure
from tests.simulators.responses import FakeResponses
from tests.support.coding_agents import answer_to
from tests.support.documents import pdf, scan
from tests.support.model_proxy import STAND_IN, open_turn
from tests.support.wire import need, until

KEY = "made-up-provider-key-0123456789"
HELLO = [{"role": "user", "content": "hello"}]
PRICE = {"input": 1, "output": 100, "cache_read": 0.1, "cache_write": 2}
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}
CALLS = (
    "SELECT input_tokens, output_tokens, cached_tokens, round(cost, 7), error FROM calls "
    "WHERE request = ? AND fence IS NULL ORDER BY id"
)


async def start(site, servers, **settings):
    """One agent for each server, with the id of its API."""
    need(shutil.which("bwrap"), "bubblewrap")
    providers, agents = {}, []
    for name, server in servers.items():
        api = {"chat": "openai", "responses": "openai-responses"}.get(name, name)
        url = server.url + "/v1" * (name != "anthropic")
        providers[f"own{name}"] = {"api": api, "base_url": url, "api_key": KEY}
        agents.append({"id": name, "model": f"own{name}/m"} | STAND_IN | settings)
    prices = {agent["model"]: PRICE for agent in agents}
    await site.configure(agents, providers=providers, prices=prices).start()


def sdk(turn):
    return openai.AsyncOpenAI(base_url=f"{turn.url}/v1", api_key=turn.token, max_retries=0)


async def post(turn, body, path="/v1/chat/completions", token=None):
    headers = {"Authorization": f"Bearer {token or turn.token}"}
    data = body if isinstance(body, str) else json.dumps(body)
    async with aiohttp.request("POST", turn.url + path, data=data, headers=headers) as response:
        return response.status, await response.text()


async def test_the_three_apis_stream_with_a_limit_and_are_metered(site, model):
    async with FakeAnthropic() as claude, FakeResponses() as gpt:
        await start(site, {"chat": model, "responses": gpt, "anthropic": claude})
        model.usage = gpt.usage = lambda asked: (1000, 10)

        async with open_turn(site, "chat") as turn, sdk(turn) as client:
            go = asyncio.Event()

            async def pieces():
                yield "one "
                await go.wait()
                yield "two"

            model.answer = lambda asked: {"content": pieces()}
            system = [{"role": "system", "content": "Be brief."}]
            ask, text = {"model": turn.env["OPENAI_MODEL"], "messages": system + HELLO}, ""
            async for chunk in await client.chat.completions.create(**ask, stream=True):
                text += chunk.choices[0].delta.content or ""  # it did not ask for usage
                if text:
                    go.set()
            model.answer = lambda asked: "whole"
            whole = await client.chat.completions.create(**ask, max_completion_tokens=20_000)
            assert (text, whole.choices[0].message.content) == ("one two", "whole")
        assert [asked.body["max_tokens"] for asked in model.asked] == [8192, 20_000]
        assert model.asked[0].headers["Authorization"] == f"Bearer {KEY}"
        assert site.rows(CALLS, turn.request) == [(1000, 10, 0, 0.002, None)] * 2
        first = (await site.api.get(f"/requests/{turn.request}"))["tasks"][0]["calls"][0]
        assert (await site.api.get(f"/calls/{first['id']}"))["instructions"] == "Be brief."
        assert KEY not in str(turn.env)
        assert (await post(turn, ask))[0] == 400 and len(model.asked) == 2  # its process lives on

        async with open_turn(site, "responses") as turn, sdk(turn) as client:
            tools = [{"type": "web_search"}, {"type": "function", "name": "look"}]
            ask = {"model": "m", "input": "hello", "tools": tools, "service_tier": "priority"}
            events = [each async for each in await client.responses.create(**ask, stream=True)]
            assert events[-1].response.output_text == "hello from Responses"
        (sent,) = (asked.body for asked in gpt.asked)
        assert sent["max_output_tokens"] == 8192
        assert sent["tools"] == tools[1:] and "service_tier" not in sent
        assert site.rows(CALLS, turn.request) == [(1000, 10, 0, 0.002, None)]

        claude.usage |= {"cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200}
        async with open_turn(site, "anthropic") as turn:
            async with anthropic.AsyncAnthropic(base_url=turn.url, api_key=turn.token) as client:
                ask = {"model": "m", "messages": HELLO, "extra_headers": {"anthropic-beta": "new"}}
                hour = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
                system = [{"type": "text", "text": "Be brief."} | hour]
                ask["messages"] = [*HELLO, {"role": "system", "content": system}]
                async with client.messages.stream(**ask, max_tokens=500) as stream:
                    assert await stream.get_final_text() == "hello from Claude"
                assert (await client.messages.count_tokens(**ask)).input_tokens > 0
            assert (await post(turn, {"messages": HELLO}))[0] == 400  # another API
        (_, reminder) = claude.asked[0].messages
        assert reminder["role"] == "user" and "ttl" not in reminder["content"][0]["cache_control"]
        (headers,) = ({k.lower(): v for k, v in asked.headers.items()} for asked in claude.asked)
        assert (headers["authorization"], headers["anthropic-beta"]) == (f"Bearer {KEY}", "new")
        assert site.rows(CALLS, turn.request) == [(1300, 10, 1000, 0.0016, None)]


async def test_bad_requests_go_nowhere_and_no_answer_holds_the_key(site, model, set_constant):
    set_constant("agents.coding.proxy.metering.RETRY_SECONDS", 0.01)
    await start(site, {"chat": model})
    ask = {"model": "m", "messages": HELLO}
    picture = {"type": "image_url", "image_url": {"url": "https://example.invalid/a.png"}}
    async with open_turn(site, "chat") as turn:
        for body, words in (
            ("{", "not JSON"),
            ([], "needs `messages`"),
            (ask | {"model": "dearer"}, "only the model `m`"),
            (ask | {"n": 8}, "one answer"),
            (ask | {"max_tokens": -1}, "positive"),
            (ask | {"messages": [{"role": "user", "content": [picture]}]}, "not its address"),
        ):
            status, text = await post(turn, body)
            assert status == 400 and words in text
        stored = {"input": [{"id": "msg_1"}]}  # a reference needs no `type`
        assert "not its address or id" in (await post(turn, stored, PATHS["responses"]))[1]
        assert (await post(turn, ask, token="another"))[0] == 401
        assert (await post(turn, ask, "/v1/files"))[0] == 404
        assert model.asked == []

        model.answer = lambda asked: failure(400, f"prompt is too long for {KEY}")
        status, text = await post(turn, ask)
        assert status == 400 and "too long for ***" in text and "context_length_exceeded" in text

        answers = iter([failure(503), failure(400, "max_tokens is at most 4096"), f"I saw {KEY}"])
        model.answer = lambda asked: next(answers)
        assert "I saw ***" in (await post(turn, ask))[1]
        assert [asked.body["max_tokens"] for asked in model.asked[1:]] == [8192, 8192, 4096]

        silent = {"choices": [{"message": {"content": "x" * 300}}]}
        model.answer = lambda asked: web.json_response(silent)
        await post(turn, ask)

        model.answer = lambda asked: asyncio.Event().wait()
        cut_off = asyncio.create_task(post(turn, ask))
        await until(lambda: len(model.asked) == 6)
    with pytest.raises(aiohttp.ClientError):
        await cut_off
    *refused, _, unreported, last = site.rows(CALLS, turn.request)
    assert [row[3] for row in refused] == [0, 0, 0]
    assert unreported[1] == 101 and unreported[3] > 0.01
    assert last[3] > 0 and last[4] == "cut off before it answered"


async def test_a_refusal_of_the_work_fails_the_turn_whatever_becomes_of_a_title(site, model):
    """The program answers "ok" each time, as some give an error as their answer."""
    await start(site, {"chat": model})
    model.answer = lambda asked: failure(400, "no such flag") if asked.last == "bad" else "fine"
    tools = {"tools": [{"type": "function", "function": {"name": "look"}}]}
    good, bad = ({"messages": [{"role": "user", "content": each}]} for each in ("good", "bad"))
    for requests, words in (
        ([bad | tools, good], "no such flag"),
        ([bad, good | tools, bad, good | {"model": "small"}], "ok"),
        ([good | tools, good | tools | {"n": 2}, good], "one answer at a time"),
    ):
        async with open_turn(site, "chat") as turn:
            for body in requests:
                await post(turn, body)
        state, result = await answer_to(site, turn.request)
        assert state == ("done" if words == "ok" else "failed") and words in result


@pytest.mark.parametrize("api", PATHS)
async def test_a_refused_summary_fails_the_turn_unless_the_work_gets_past_it(site, model, api):
    """A program asks for the summary of a long history as it does for a title: with no tools."""

    def answer(asked):
        if "bad" in str(asked.body):
            return failure(400, "no such flag")
        return (
            (tool_use if api == "anthropic" else call)("look") if "step" in str(asked.body) else "."
        )

    def ask(text, **more):
        field = "input" if api == "responses" else "messages"
        return {field: [{"role": "user", "content": text}], **more}

    tools = [{"type": "function", "name": "look", "function": {"name": "look"}}]
    step, last, title = ask("step", tools=tools), ask("last", tools=tools), ask("", model="small")
    async with FakeAnthropic() as claude, FakeResponses() as gpt:
        server = {"chat": model, "responses": gpt, "anthropic": claude}[api]
        server.answer = answer
        await start(site, {api: server})
        for requests, words in (
            ([step | {"stream": True}, title, ask("bad"), title], "no such flag"),
            ([step, ask("bad"), last, ask("bad")], "ok"),
            ([step, title], "only the model `m`"),
        ):
            async with open_turn(site, api) as turn:
                for body in requests:
                    await post(turn, body, PATHS[api])
            state, result = await answer_to(site, turn.request)
            assert state == ("done" if words == "ok" else "failed") and words in result


@pytest.mark.parametrize("budget", [{"per_task": 1}, {}], ids=["capped", "free"])
async def test_under_a_cap_a_file_goes_as_text_since_its_bytes_bound_nothing(site, model, budget):
    """A provider charges some thousand tokens for each page, and a page may take 150 bytes."""
    pytest.importorskip("pypdfium2")
    data, scanned = (base64.b64encode(each).decode() for each in (pdf([["Tea: 3"]] * 400), scan(1)))
    url, source = f"data:application/pdf;base64,{data}", {"type": "base64", "data": data}
    document = {"type": "document", "source": source | {"media_type": "application/pdf"}}
    picture = {"url": "data:image/png;base64,AAAA", "detail": "original"}
    parts = {
        "chat": [
            {"type": "file", "file": {"file_data": url}},
            {"type": "image_url", "image_url": {"url": url}},
            {"type": "input_audio", "input_audio": {"data": scanned, "format": "mp3"}},
            {"type": "image_url", "image_url": picture},
        ],
        "responses": [{"type": "input_file", "file_data": each} for each in (url, scanned, "é")],
        "anthropic": [document | {"cache_control": {"type": "ephemeral"}}],
    }
    async with FakeAnthropic() as claude, FakeResponses() as gpt:
        servers = {"chat": model, "responses": gpt, "anthropic": claude}
        await start(site, servers, budget=budget)
        model.usage = lambda asked: (400 * 3000 if data in asked.everything else 2000, 10)
        sent = {}
        for api, server in servers.items():
            field = "input" if api == "responses" else "messages"
            async with open_turn(site, api) as turn:
                body = {field: [{"role": "user", "content": parts[api]}]}
                assert (await post(turn, body, PATHS[api]))[0] == 200
            sent[api] = server.asked[0].body[field][0]["content"]
    if not budget:
        assert sent == parts
        return
    assert site.rows("SELECT max(cost) FROM calls")[0][0] <= 1
    for part in (*sent["chat"][:2], sent["responses"][0], *sent["anthropic"]):
        assert part["text"].count("Tea: 3") == 400
    for part in (sent["chat"][2], *sent["responses"][1:]):
        assert "was left out" in part["text"]
    assert sent["chat"][3]["image_url"] == picture | {"detail": "high"}
    assert [each[0]["type"] for each in sent.values()] == ["text", "input_text", "text"]
    assert "cache_control" in sent["anthropic"][0]


async def test_calls_at_once_and_in_a_loop_spend_no_more_than_the_cap(site, model):
    await start(site, {"chat": model}, budget={"per_task": 1})
    model.usage = lambda asked: (asked.size // 4, asked.body["max_tokens"])
    billed = []

    def answer(asked):
        given, made = model.usage(asked)
        billed.append((given * PRICE["input"] + made * PRICE["output"]) / 1e6)
        return "more"

    async def loop():
        ask = {"messages": HELLO, "max_tokens": 1500, "stream": True}
        while (await post(turn, ask))[0] == 200:
            pass

    model.answer = answer
    async with open_turn(site, "chat") as turn:
        await asyncio.gather(*(loop() for _ in range(8)), return_exceptions=True)
    assert 0.85 < sum(billed) <= 1
    assert site.rows("SELECT sum(cost) FROM calls")[0][0] == pytest.approx(sum(billed))
    assert len(site.rows("SELECT 1 FROM messages WHERE text LIKE 'Stopped:%per_task%'")) == 1


async def test_an_mcp_client_gets_only_the_allowed_tools_and_only_within_the_turn(site, model):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    await start(site, {"chat": model}, tools={"allow": ["memory_save", "exec"]})
    async with open_turn(site, "chat") as turn:
        headers = {"Authorization": f"Bearer {turn.token}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False) as http,
            Client(streamable_http_client(f"{turn.url}/mcp", http_client=http)) as client,
        ):
            assert [tool.name for tool in (await client.list_tools()).tools] == ["memory_save"]
            assert not (await client.call_tool("memory_save", {"text": "Tabs."})).is_error
            assert (await client.call_tool("memory_save", {})).is_error
            assert (await client.call_tool("kv_set", {"key": "a", "value": "b"})).is_error
    late = {"name": "memory_save", "arguments": {"text": "Spaces."}}
    _, text = await post(turn, {"id": 1, "method": "tools/call", "params": late}, "/mcp")
    assert "the turn is over" in text
    assert site.rows("SELECT text FROM notes") == [("Tabs.",)]
