"""A server of OpenAI's Responses API. `answer(asked)` returns text, a call, an item or a response."""

import inspect
import itertools
import json

from aiohttp import web

from tests.simulators.model import Asked, Call, failure
from tests.support.wire import LocalServer


class FakeResponses(LocalServer):
    def __init__(self):
        super().__init__()
        self.asked = []
        self.answer = lambda asked: "hello from Responses"
        self.usage = lambda asked: (asked.size // 4, 10)
        self._ids = itertools.count(1)
        self.app.router.add_post("/v1/responses", self._create)

    async def _create(self, request):
        raw = await request.read()
        self.asked.append(asked := Asked(json.loads(raw), dict(request.headers), len(raw)))
        if _has_unpaired_call(asked.body["input"]):
            return failure(400, "No tool output found for function call")
        answer = self.answer(asked)
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, web.StreamResponse):
            return answer
        given, made = self.usage(asked)
        response = {
            "id": f"resp_{next(self._ids)}",
            "object": "response",
            "created_at": 1,
            "model": asked.agent,
            "status": "completed",
            "output": [self._item(answer)],
            "usage": {"input_tokens": given, "output_tokens": made, "total_tokens": given + made},
        }
        if asked.body.get("stream"):
            return await _stream(request, response)
        return web.json_response(response)

    def _item(self, answer):
        number = next(self._ids)
        head = {"id": f"item_{number}", "status": "completed"}
        if isinstance(answer, str):
            content = [{"type": "output_text", "text": answer, "annotations": []}]
            return head | {"type": "message", "role": "assistant", "content": content}
        if isinstance(answer, Call):
            arguments = json.dumps(answer.arguments)
            answer = {"type": "function_call", "name": answer.name, "arguments": arguments}
        return head | {"call_id": f"call_{number}"} | answer


def _has_unpaired_call(items):
    def ids(ending):
        return {each["call_id"] for each in items if each.get("type", "").endswith(ending)}

    return isinstance(items, list) and ids("_call") != ids("_call_output")


async def _stream(request, response):
    stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await stream.prepare(request)
    numbers = itertools.count()

    async def emit(kind, **fields):
        event = {"type": f"response.{kind}", "sequence_number": next(numbers)} | fields
        await stream.write(f"event: response.{kind}\ndata: {json.dumps(event)}\n\n".encode())

    (item,) = response["output"]
    await emit(
        "created", response=response | {"status": "in_progress", "output": [], "usage": None}
    )
    empty = {"content": []} if item["type"] == "message" else {}
    await emit("output_item.added", output_index=0, item=item | empty)
    for part in item.get("content", ()):
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        await emit("output_text.delta", **place, delta=part["text"])
    await emit("output_item.done", output_index=0, item=item)
    await emit("completed", response=response)
    return stream
