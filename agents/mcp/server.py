"""An MCP server's connections. Each conversation has its own, since a server may keep state."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from agents.mcp.connection import Connection
from agents.services import McpServer

IDLE_SECONDS = 900.0
MAX_SESSIONS = 12


@dataclass(slots=True)
class _Session:
    connection: Connection
    users: int = 0
    expiry: asyncio.TimerHandle | None = None


class ServerConnections:
    def __init__(self, name: str, settings: McpServer, folder: Path) -> None:
        self.name, self.settings, self._folder = name, settings, folder
        self.catalogue = Connection(name, settings, folder)  # lists the tools
        self._sessions: dict[str, _Session] = {}  # by scope, the least recently used first
        self._released = asyncio.Event()
        self._closing: set[asyncio.Task[None]] = set()
        self._closed = False

    @asynccontextmanager
    async def connection(self, scope: str) -> AsyncIterator[Connection]:
        while not self._closed and scope not in self._sessions and not self._make_room():
            self._released.clear()
            await self._released.wait()
        if self.settings.shared or self._closed:  # a closed connection refuses, and says why
            yield self.catalogue
            return
        session = self._sessions.pop(scope, None)
        session = session or _Session(Connection(self.name, self.settings, self._folder))
        self._sessions[scope] = session
        session.users += 1
        try:
            yield session.connection
        finally:
            session.users -= 1
            if session.expiry:
                session.expiry.cancel()
            session.expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._end, scope)
            self._released.set()

    async def close(self) -> None:
        self._closed = True
        self._released.set()
        own = (session.connection for session in self._sessions.values())
        await asyncio.gather(*self._closing, *(each.close() for each in (self.catalogue, *own)))

    def _make_room(self) -> bool:
        return len(self._sessions) < MAX_SESSIONS or any(map(self._end, list(self._sessions)))

    def _end(self, scope: str) -> bool:
        """False if it is in use."""
        if (session := self._sessions[scope]).users:
            return False
        if session.expiry:
            session.expiry.cancel()
        closing = asyncio.create_task(self._sessions.pop(scope).connection.close())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
        return True
