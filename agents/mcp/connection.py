"""One connection to an MCP server, held by a task of its own so that its failures reach no turn."""

import asyncio
import shlex
import shutil
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
import structlog
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from agents.services import McpServer
from agents.tools.tool import ToolError
from crewgate.folders import STATE_NAME, state_folder
from crewgate.network.transport import Transport

log = structlog.get_logger()

START_PATIENCE = 10.0  # how long after its first start turns wait for a server
RETRY_SECONDS = 15.0
_CONNECT_SECONDS = 120.0  # `npx` and `uvx` may download the server first
_CALL_SECONDS = 300.0
_REFRESH_SECONDS = 60.0
_MAX_PAGES = 50
_LARGEST_LOG = 1 << 20
_OTHER_TRANSPORT = (400, 404, 405)  # the statuses after which the protocol says to try it


class Connection:
    def __init__(self, name: str, settings: McpServer, folder: Path) -> None:
        self.name, self.settings, self._folder = name, settings, folder
        self.tools: tuple[types.Tool, ...] = ()  # the last that it listed, kept while it is down
        self.fault = ""
        self._client: Client | None = None
        self._settled, self._broken = asyncio.Event(), asyncio.Event()
        self._task: asyncio.Task[None] | None = None
        self._wait_until = self._now() + START_PATIENCE
        self._retry_at = 0.0
        self._status = 0  # of the latest HTTP request, which the SDK's errors leave out
        self._closed = False  # a turn that began before a reload may still hold it

    async def ready(self) -> None:
        """Start it if it is down. Wait only for its first start."""
        if self._now() >= self._retry_at:
            self._start()
        if not self._settled.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout_at(self._wait_until):
                    await self._settled.wait()

    async def settle(self) -> None:
        """Start it, and wait until it has listed its tools or failed."""
        self._start()
        await self._settled.wait()

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if self._client is None:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CONNECT_SECONDS):
                    if self._broken.is_set() and self._task:
                        await asyncio.wait([self._task])
                    await self.settle()
        if (client := self._client) is None:
            raise ToolError(f"the MCP server {self.name} is away: {self.fault or 'still starting'}")
        try:
            return await client.call_tool(tool, arguments, _CALL_SECONDS)
        except Exception as error:
            code = error.code if isinstance(error, MCPError) else types.CONNECTION_CLOSED
            if code == types.CONNECTION_CLOSED and client is self._client:
                self._client = None
                self._broken.set()
            unanswered = code in (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT)
            doubt = " The call may or may not have taken effect." if unanswered else ""
            raise ToolError(f"{self.name}: {self._describe(error)}.{doubt}") from None

    async def close(self) -> None:
        self._closed, self.fault = True, "it was shut down or set up anew"
        if self._task:
            self._broken.set()
            if not self._settled.is_set():
                self._task.cancel()
            await asyncio.wait([self._task], timeout=START_PATIENCE)
            self._task.cancel()

    def without_secrets(self, text: str) -> str:
        secrets = (self.settings.env | self.settings.headers).values()
        for secret in (each.get_secret_value().removeprefix("Bearer ") for each in secrets):
            if len(secret) >= 12 and not secret.startswith(("/", "http")):
                text = text.replace(secret, "***")
        return text

    def _start(self) -> None:
        if not self._closed and (self._task is None or self._task.done()):
            self._settled.clear()
            self._broken.clear()
            self._task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        structlog.contextvars.clear_contextvars()  # it outlives the request that started it
        try:
            async with asyncio.timeout(_CONNECT_SECONDS) as limit, AsyncExitStack() as stack:
                client = await self._connect(stack)
                limit.reschedule(None)
                while not self._broken.is_set():  # listing again finds new tools, or a dead server
                    self.tools = await _list_tools(client)
                    self._client, self.fault = client, ""
                    self._settled.set()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._broken.wait(), _REFRESH_SECONDS)
        except Exception as error:
            self.fault, self._retry_at = self._describe(error), self._now() + RETRY_SECONDS
            log.warning("MCP server is away", server=self.name, reason=self.fault)
        finally:
            self._client = None
            self._settled.set()

    async def _connect(self, stack: AsyncExitStack) -> Client:
        """A URL speaks streamable HTTP or the older SSE. Its path says only which to try first."""
        if not (url := self.settings.url):
            return await stack.enter_async_context(Client(self._process(stack)))
        first, second = self._sse, self._streamable
        if not urlsplit(url).path.rstrip("/").endswith("/sse"):
            first, second = second, first
        self._status = 0
        try:
            return await stack.enter_async_context(first(url))
        except Exception:
            if (status := self._status) in _OTHER_TRANSPORT:
                with suppress(Exception):
                    return await stack.enter_async_context(second(url))
                if self._status not in (401, 403):
                    self._status = status
            raise

    @asynccontextmanager
    async def _streamable(self, url: str) -> AsyncIterator[Client]:
        async with (
            self._http("POST") as http,
            Client(streamable_http_client(url, http_client=http)) as client,
        ):
            yield client

    def _sse(self, url: str) -> AbstractAsyncContextManager[Client]:
        def http(*_: Any, **__: Any) -> httpx2.AsyncClient:
            return self._http("GET", "POST")

        return Client(sse_client(url, httpx_client_factory=http), mode="legacy")

    def _http(self, *methods: str) -> httpx2.AsyncClient:
        async def note_status(response: httpx2.Response) -> None:
            if response.request.method in methods:
                self._status = response.status_code

        return httpx2.AsyncClient(
            transport=Transport(),
            headers={k: v.get_secret_value() for k, v in self.settings.headers.items()},
            timeout=httpx2.Timeout(30, read=_CALL_SECONDS),
            event_hooks={"response": [note_status]},
        )

    def _process(self, stack: AsyncExitStack) -> Any:
        settings = self.settings
        secrets = {k: v.get_secret_value() for k, v in settings.env.items()}
        program, *arguments = settings.command
        if not arguments and not shutil.which(program):  # written as one line
            program, *arguments = shlex.split(program)
        (logs := state_folder(self._folder) / "mcp").mkdir(exist_ok=True)
        errors = stack.enter_context((logs / f"{self.name}.log").open("a"))
        if errors.tell() > _LARGEST_LOG:
            errors.truncate(0)
        how = StdioServerParameters(command=program, args=arguments, env=secrets, cwd=self._folder)
        return stdio_client(how, errors)

    def _describe(self, error: BaseException) -> str:
        """Most errors are named by type only, since their text may quote a key in the URL."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, FileNotFoundError):
            return "its command was not found"
        is_safe = isinstance(error, MCPError | httpx2.ConnectError)
        message = str(error) if is_safe else type(error).__name__
        message = self.without_secrets(message.replace(self.settings.url or "\0", "its URL"))[:500]
        if isinstance(error, MCPError | httpx2.HTTPStatusError) and self._status >= 400:
            return f"{message} (HTTP {self._status})"
        ended = isinstance(error, MCPError) and error.code == types.CONNECTION_CLOSED
        if ended and self.settings.command:
            return f"its command ended; see {STATE_NAME}/mcp/{self.name}.log"
        return message

    @staticmethod
    def _now() -> float:
        return asyncio.get_running_loop().time()


async def _list_tools(client: Client) -> tuple[types.Tool, ...]:
    tools: list[types.Tool] = []
    cursor = None
    async with asyncio.timeout(_REFRESH_SECONDS):
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor, cache_mode="refresh")
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
    return tuple(tools)
