"""Offers each MCP server's tools, as `<server>__<tool>`, to the agents that list the server."""

import asyncio
import base64
import json
import re
import time
import zlib
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mcp import types

from agents.config import AgentsConfig
from agents.mcp.server import ServerConnections
from agents.media import save_and_show
from agents.tools.output import cut
from agents.tools.tool import Result, Tool, ToolContext, ToolError, ToolOutput, Toolset

_LONGEST_NAME = 64
_LONG_POLL_SECONDS = 1.0  # a call that lasts this long may be waiting for something


def tool_name(server: str, tool: str) -> str:
    """Providers take 64 letters, digits, - and _. A name that had to change gets a checksum."""
    name = f"{server}__{tool}"
    if (safe := re.sub(r"[^A-Za-z0-9_-]", "_", name)) == name and len(name) <= _LONGEST_NAME:
        return name
    return f"{safe[: _LONGEST_NAME - 9]}_{zlib.crc32(name.encode()):08x}"


class McpTools(Toolset):
    """It outlives readings of the team folder, so an unchanged server is not started again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._servers: dict[str, ServerConnections] = {}
        self._offered: dict[str, tuple[object, list[Tool]]] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def follow(self, config: AgentsConfig) -> None:
        wanted = {name: config.mcp[name] for agent in config.agents for name in agent.mcp}
        for name, server in list(self._servers.items()):
            if server.settings != wanted.get(name):
                self._closing.add(closing := asyncio.create_task(self._servers.pop(name).close()))
                closing.add_done_callback(self._closing.discard)
        for name in wanted.keys() - self._servers.keys():
            self._servers[name] = ServerConnections(name, wanted[name], self._folder)

    async def start(self) -> None:
        await asyncio.gather(*(each.catalogue.ready() for each in self._servers.values()))

    async def close(self) -> None:
        await asyncio.gather(*self._closing, *(each.close() for each in self._servers.values()))

    async def tools(self, context: ToolContext) -> Sequence[Tool]:
        if not (servers := self._of(context)):
            return ()
        await asyncio.gather(*(each.catalogue.ready() for each in servers))
        return [tool for each in servers for tool in self._tools_of(each)]

    async def brief(self, context: ToolContext, offered: Collection[str]) -> str:
        catalogues = (each.catalogue for each in self._of(context))
        unavailable = [each.name for each in catalogues if each.fault and not each.tools]
        return (
            f"The tools of these servers are unavailable now: {', '.join(unavailable)}."
            if unavailable
            else ""
        )

    def _of(self, context: ToolContext) -> list[ServerConnections]:
        return [self._servers[name] for name in context.agent.mcp if name in self._servers]

    def _tools_of(self, server: ServerConnections) -> list[Tool]:
        listed, tools = self._offered.get(server.name, (None, []))
        if listed is not server.catalogue.tools:
            tools = [
                Tool(
                    tool_name(server.name, each.name),
                    each.description or each.title or "",
                    {"type": "object", "properties": {}} | each.input_schema,
                    partial(_call, server, each.name),
                    f"mcp:{server.name}",
                    repeatable=bool(each.annotations and each.annotations.read_only_hint),
                )
                for each in server.catalogue.tools
            ]
            self._offered[server.name] = server.catalogue.tools, tools
        return tools


async def _call(
    server: ServerConnections, tool: str, context: ToolContext, arguments: dict[str, Any]
) -> Result:
    async with server.connection(context.task.origin.scope) as connection:
        began = time.monotonic()
        result = await connection.call(tool, arguments)
        waited = time.monotonic() - began >= _LONG_POLL_SECONDS
    lines: list[str] = []
    images: list[str] = []
    for block in result.content:
        part = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(part, types.TextContent | types.TextResourceContents):
            lines.append(part.text)
        elif isinstance(part, types.ResourceLink):
            lines.append(f"{part.name}: {part.uri}")
        else:
            coded = part.blob if isinstance(part, types.BlobResourceContents) else part.data
            data = base64.b64decode(coded)
            saved = await save_and_show(context, connection.name, part.mime_type or "", data)
            lines.append(saved.text)
            images += saved.images
    if not lines and result.structured_content is not None:
        lines.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = cut(context, connection.without_secrets("\n".join(lines))) or "(no output)"
    if result.is_error:
        raise ToolError(text)
    return ToolOutput(text, images, waited and not images)
