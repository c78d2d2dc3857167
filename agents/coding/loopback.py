"""What the gateway serves to one program: its model and our tools, behind a throwaway token."""

import asyncio
import hmac
import secrets
import socket
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiohttp import web

from agents.coding.mcp_server import serve_mcp
from agents.coding.proxy.metering import ModelProxy
from agents.coding.proxy.relay import error_response
from agents.coding.proxy.requests import CHAT, MESSAGES, RESPONSES, Api
from agents.coding.served_turn import ServedTurn
from agents.models.sizes import BYTES_PER_TOKEN
from agents.tools.tool import Tool
from store.engine import StoreUnavailable
from store.lanes import Superseded

_APIS = {f"/v1{api.path}": api for api in (CHAT, RESPONSES, MESSAGES)}
_LARGEST_REQUEST = 32 << 20
_MOST_AT_ONCE = 16  # each is held in memory; the others wait unread


class Loopback:
    """It lives as long as the program's process, which may be for several turns."""

    def __init__(self) -> None:
        self.token = f"crewgate-{secrets.token_hex(20)}"
        self.busy = 0  # model calls in flight
        self.has_listed = asyncio.Event()  # the program has asked for our tools
        self._turn: ServedTurn | None = None
        self._proxy: ModelProxy | None = None
        self._tools: Mapping[str, Tool] = {}
        self._model = ""
        self._work: set[asyncio.Task[web.StreamResponse]] = set()
        self._places = asyncio.Semaphore(_MOST_AT_ONCE)
        app = web.Application(client_max_size=_LARGEST_REQUEST)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)

    async def start(self, listener: socket.socket) -> None:
        """The caller still owns `listener`."""
        await self._runner.setup()
        await web.SockSite(self._runner, listener.dup()).start()

    async def close(self) -> None:
        await self._runner.cleanup()

    @asynccontextmanager
    async def serving(self, turn: ServedTurn) -> AsyncIterator[None]:
        """At the exit, calls in flight are ended. The turn's next commit settles them."""
        self._turn, self._proxy, self._tools = turn, ModelProxy(turn), turn.tools
        self._model = (turn.context.agent.model or "").partition("/")[2]
        try:
            yield
        finally:
            self._turn = self._proxy = None
            for work in self._work:
                work.cancel()
            await asyncio.gather(*self._work, return_exceptions=True)
            with suppress(Superseded, StoreUnavailable):
                await turn.journal.flush()

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        if not self._has_token(http):
            return error_response(401, "send the token that this session was given")
        match http.method, http.path:
            case "POST", "/mcp":
                return await self._within_turn(
                    serve_mcp(http, self._tools, self._turn, self.has_listed)
                )
            case _, "/mcp":
                return web.Response(status=405, headers={"Allow": "POST"})
            case "POST", path if path in _APIS:
                return await self._within_turn(self._call_model(_APIS[path], http))
            case "POST", "/v1/messages/count_tokens":
                size = len(await http.read())
                return web.json_response({"input_tokens": size // BYTES_PER_TOKEN})
            case "GET", "/v1/models":
                models = [{"id": self._model, "object": "model", "type": "model"}]
                return web.json_response({"object": "list", "data": models, "has_more": False})
        return error_response(404, f"crewgate serves only {', '.join(_APIS)} and /mcp")

    def _has_token(self, http: web.Request) -> bool:
        bearer = http.headers.get("Authorization", "").removeprefix("Bearer ")
        given = (
            each.encode(errors="replace") for each in (bearer, http.headers.get("x-api-key", ""))
        )
        return any(hmac.compare_digest(each, self.token.encode()) for each in given)

    async def _within_turn(
        self, serve: Coroutine[Any, Any, web.StreamResponse]
    ) -> web.StreamResponse:
        """In a task of its own, so that the turn's end can cancel it."""
        self._work.add(work := asyncio.create_task(serve))
        work.add_done_callback(self._work.discard)
        return await work

    async def _call_model(self, api: Api, http: web.Request) -> web.StreamResponse:
        if not (self._turn and self._proxy):
            return error_response(400, "the turn is over")
        journal = self._turn.journal
        self.busy += 1
        try:
            async with self._places:
                response = await self._proxy.serve(api, http)
            await asyncio.shield(journal.flush())
        except (Superseded, StoreUnavailable):
            return error_response(400, "the turn is over")
        finally:
            self.busy -= 1
        return response
