"""Streamed answers, written chunk by chunk."""

import json

from aiohttp import web

HEAD = {"id": "1", "object": "chat.completion.chunk", "created": 1, "model": "m"}


def delta(**fields):
    return HEAD | {"choices": [{"index": 0, "delta": fields}]}


def events(*each):
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in each)
    return web.Response(text=text, content_type="text/event-stream")
