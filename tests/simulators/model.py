"""An OpenAI-compatible model server. A test says what it answers."""

import inspect
import itertools
import json
import re
from dataclasses import dataclass

from aiohttp import web

from tests.support.wire import LocalServer


@dataclass
class Asked:
    body: dict
    headers: dict
    size: int

    @property
    def agent(self):
        return self.body["model"]

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def system(self):
        return self.messages[0]["content"]

    @property
    def last(self):
        return str(self.messages[-1]["content"])

    @property
    def said(self):
        """`last`, without the line of time and place that opens a turn."""
        return re.sub(r"\A\[(\w{3} \d{4}-.*|\d\d:\d\d)\]\n+", "", self.last)

    @property
    def is_greeting(self):
        """Sent after a refusal, to see whether the model refuses everything."""
        return self.last == "Answer only: OK"

    @property
    def everything(self):
        return json.dumps(self.messages, ensure_ascii=False)

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    @property
    def results(self):
        """The tool results that the conversation ends with."""
        tail = itertools.takewhile(lambda m: m["role"] == "tool", reversed(self.messages))
        return [message["content"] for message in tail][::-1]


@dataclass
class Call:
    name: str
    arguments: dict


def call(name, /, **arguments):
    return Call(name, arguments)


def failure(status, message="The server had an error", **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


def echo(asked):
    """The default answer. It passes `check --online`."""
    if "test_code" in asked.tools and not asked.results:
        return call("test_code", name="crewgate")
    return f"echo: {asked.last.splitlines()[-1]}"


class FakeModel(LocalServer):
    """`answer(asked)` may be async. It returns text, calls, a message's fields, or a response."""

    def __init__(self):
        super().__init__()
        self.asked = []
        self.answer = echo
        self.usage = lambda asked: (asked.size // 4, 10)
        self._ids = itertools.count(1)
        self.app.router.add_post("/v1/chat/completions", self._complete)
        self.ollama_window, self._loaded = 0, []  # with a window, it also has Ollama's own API
        self.app.router.add_post("/api/generate", self._load)
        self.app.router.add_get("/api/ps", self._list_loaded)

    async def _load(self, request):
        if not self.ollama_window:
            raise web.HTTPNotFound
        self._loaded.append(name := (await request.json())["model"])
        return web.json_response({"model": name, "response": "", "done": True})

    async def _list_loaded(self, _):
        loaded = [
            {"name": f"{n}:latest", "context_length": self.ollama_window} for n in self._loaded
        ]
        return web.json_response({"models": loaded})

    def asked_of(self, agent):
        return [asked for asked in self.asked if asked.agent == agent]

    async def _complete(self, request):
        raw = await request.read()
        self.asked.append(asked := Asked(json.loads(raw), dict(request.headers), len(raw)))
        if fault := _unpaired_call(asked.messages):
            return failure(400, fault)
        answer = self.answer(asked)
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, web.Response):  # a test may give one twice; aiohttp sends it once
            return web.Response(body=answer.body, status=answer.status, headers=answer.headers)
        if isinstance(answer, web.StreamResponse):
            return answer
        message = self._message(answer)
        finish = message.pop("finish_reason", "tool_calls" if "tool_calls" in message else "stop")
        given, made = self.usage(asked)
        usage = {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made}
        head = {"id": f"chatcmpl-{next(self._ids)}", "created": 1, "model": asked.agent}
        if asked.body.get("stream"):
            return await _stream(request, head, message, finish, usage)
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return web.json_response(
            head | {"object": "chat.completion", "choices": choices, "usage": usage}
        )

    def _message(self, answer):
        if isinstance(answer, str | Call | list):
            answer = {"content": answer} if isinstance(answer, str) else {"tool_calls": answer}
        message = {"role": "assistant", "content": None} | answer
        if calls := message.get("tool_calls"):
            calls = calls if isinstance(calls, list) else [calls]
            message["tool_calls"] = [self._call(index, each) for index, each in enumerate(calls)]
        return message

    def _call(self, index, each):
        if not isinstance(each, Call):
            return each
        function = {"name": each.name, "arguments": json.dumps(each.arguments)}
        return {
            "index": index,
            "id": f"call_{next(self._ids)}",
            "type": "function",
            "function": function,
        }


def _unpaired_call(messages):
    """Real providers refuse a tool call without its result, and a result without its call."""
    waiting = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a tool message must answer a preceding tool call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = {each["id"] for each in message.get("tool_calls") or ()}
    return "tool calls must be followed by their results" if waiting else None


async def _stream(request, head, message, finish, usage):
    """`content` may be an async iterator of pieces, for a test that watches a stream."""
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)

    async def emit(**fields):
        chunk = head | {"object": "chat.completion.chunk"} | fields
        await response.write(f"data: {json.dumps(chunk)}\n\n".encode())

    async def delta(fields, reason=None):
        await emit(choices=[{"index": 0, "delta": fields, "finish_reason": reason}])

    content = message.pop("content") or ""
    await delta(message)
    if isinstance(content, str):
        for start in range(0, len(content), size := max(5, len(content) // 20)):
            await delta({"content": content[start : start + size]})
    else:
        async for piece in content:
            await delta({"content": piece})
    await delta({}, finish)
    await emit(choices=[], usage=usage)
    await response.write(b"data: [DONE]\n\n")
    return response
