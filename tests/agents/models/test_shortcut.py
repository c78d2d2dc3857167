"""A request that goes past the SDK looks, and ends, as one that goes through it."""

import gzip
import json

import pytest
from aiohttp import web
from openai import APIError

from agents.models.completions import PlainClient
from tests.support.wire import LocalServer

HEAD = {"id": "c", "created": 1, "model": "m"}
CHOICE = {"index": 0, "message": {"role": "assistant", "content": "hi"}, "finish_reason": "stop"}
GOOD = HEAD | {"object": "chat.completion", "choices": [CHOICE]}
CHUNK = HEAD | {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {}}]}


def events(*chunks):
    text = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
    return web.Response(text=f"{text}data: [DONE]\n\n", content_type="text/event-stream")


def zipped(body):
    headers = {"content-encoding": "gzip"}
    return web.Response(body=body, content_type="application/json", headers=headers)


ANSWERS = {
    "good": lambda _: web.json_response(GOOD | {"vendor": {"a": 1}}),
    "loose": lambda _: web.json_response({"choices": [CHOICE | {"finish_reason": "eos"}]}),
    "zipped": lambda _: zipped(gzip.compress(json.dumps(GOOD).encode())),
    "badly zipped": lambda _: zipped(b"no"),
    "error in a 200": lambda _: web.json_response({"error": {"message": "busy"}}),
    "throttled": lambda _: web.json_response({"error": {"message": "slow"}}, status=429),
    "page": lambda _: web.Response(text="<html>", content_type="text/html"),
    "cookie": lambda _: web.json_response(GOOD, headers={"set-cookie": "node=7"}),
    "moved": lambda _: web.Response(status=307, headers={"location": "/elsewhere"}),
    "hung up": lambda request: request.transport.close() or web.Response(),
    "stream": lambda _: events(CHUNK, CHUNK),
    "stream that fails": lambda _: events(CHUNK, {"error": {"message": "busy"}}),
}


async def ending(client, answer):
    stream = answer.startswith("stream")
    try:
        got = await client.chat.completions.create(model=answer, messages=[], stream=stream)
        got = [chunk async for chunk in got] if stream else [got]
    except APIError as error:
        return type(error), str(error), type(error.__cause__)
    return [each if isinstance(each, str) else each.model_dump(warnings=False) for each in got]


@pytest.mark.parametrize("answer", ANSWERS)
async def test_the_shortcut_changes_nothing(answer):
    server, seen, runs = LocalServer(), [], []

    async def complete(request):
        model = (await request.json())["model"] if request.path != "/elsewhere" else "good"
        seen.append((request.path, dict(request.headers), await request.read()))
        return ANSWERS[model](request)

    server.app.router.add_post("/{path:.*}", complete)
    async with server:
        for is_warm in (False, True):
            async with PlainClient(base_url=server.url, api_key="k", max_retries=0) as client:
                if is_warm:
                    await ending(client, "good")
                seen.clear()
                runs.append(([await ending(client, each) for each in (answer, "good")], [*seen]))
    assert runs[0] == runs[1]


async def test_only_the_first_request_is_built_by_the_sdk(model, monkeypatch):
    async with PlainClient(base_url=f"{model.url}/v1", api_key="k") as client:
        messages = [{"role": "system", "content": "You are a."}, {"role": "user", "content": "hi"}]
        await client.chat.completions.create(model="m", messages=messages)
        monkeypatch.setattr(client, "request", None)
        answer = await client.chat.completions.create(model="m", messages=messages)
    assert answer.choices[0].message.content == "echo: hi"
