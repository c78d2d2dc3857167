"""The gateway's tools over MCP's streamable HTTP. It keeps no session, and answers in plain JSON."""

import asyncio
import base64
import mimetypes
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiohttp import web
from pydantic_core import from_json, to_json

from agents.coding.served_turn import ServedTurn
from agents.pictures import parts_of
from agents.tools.tool import Tool, ToolError
from crewgate import __version__
from crewgate.folders import stored_path

_VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
_KEEP_ALIVE_SECONDS = 20.0
_INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMS = -32600, -32601, -32602


async def serve_mcp(
    http: web.Request, tools: Mapping[str, Tool], turn: ServedTurn | None, has_listed: asyncio.Event
) -> web.StreamResponse:
    """Between turns the tools are listed, but not run."""
    try:
        message = from_json(await http.read())
    except ValueError:
        message = None
    if not isinstance(message, dict):
        return _error(None, _INVALID_REQUEST, "send one JSON-RPC message", status=400)
    if (id := message.get("id")) is None or "method" not in message:
        return web.Response(status=202)
    params = given if isinstance(given := message.get("params"), dict) else {}
    result: dict[str, Any]
    match message["method"], params.get("name"), params.get("arguments") or {}:
        case "initialize", _, _:
            asked = params.get("protocolVersion")
            result = {
                "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "crewgate", "version": __version__},
            }
        case "ping", _, _:
            result = {}
        case "tools/list", _, _:
            has_listed.set()
            result = {"tools": list(map(_listed, tools.values()))}
        case "tools/call", str(name), dict(arguments):
            return await _answer_slowly(http, id, asyncio.create_task(_call(turn, name, arguments)))
        case "tools/call", _, _:
            return _error(id, _INVALID_PARAMS, "give `name`, and `arguments` as an object")
        case _:
            return _error(id, _NO_SUCH_METHOD, "Method not found")
    return web.json_response({"jsonrpc": "2.0", "id": id, "result": result})


def _listed(tool: Tool) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}


def _error(id: object, code: int, message: str, status: int = 200) -> web.Response:
    error = {"code": code, "message": message}
    return web.json_response({"jsonrpc": "2.0", "id": id, "error": error}, status=status)


async def _answer_slowly(
    http: web.Request, id: object, call: asyncio.Task[dict[str, Any]]
) -> web.StreamResponse:
    """JSON may begin with blanks, which keep a client waiting. A call outlives its connection."""
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    try:
        with suppress(ConnectionError):
            await response.prepare(http)
            while not (await asyncio.wait([call], timeout=_KEEP_ALIVE_SECONDS))[0]:
                await response.write(b" ")
            await response.write_eof(to_json({"jsonrpc": "2.0", "id": id, "result": call.result()}))
        await call
    finally:
        call.cancel()
        await asyncio.wait([call])
    return response


async def _call(turn: ServedTurn | None, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        if turn is None:
            raise ToolError("the turn is over.")
        output = await turn.call_tool(name, arguments)
    except ToolError as error:
        return {"content": [_text(str(error))], "isError": True}
    pictures = (stored_path(turn.context.folder, each) for each in output.images)
    files = (file for each in pictures for file in parts_of(each) or [each] if file.is_file())
    return {"content": [_text(output.text), *map(_image, files)], "isError": False}


def _text(text: str) -> dict[str, str]:
    return {"type": "text", "text": text.encode(errors="replace").decode()}


def _image(file: Path) -> dict[str, str]:
    kind = mimetypes.guess_type(file)[0] or "image/png"
    return {"type": "image", "data": base64.b64encode(file.read_bytes()).decode(), "mimeType": kind}
