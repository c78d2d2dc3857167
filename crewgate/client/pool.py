"""Runs agents."""

import asyncio
import json
import logging
import os
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

from crewgate.client.api import Unreachable
from crewgate.client.server import Server
from crewgate.errors import CrewgateError, InputError

log = logging.getLogger("crewgate")

MAX_RUNS = 256  # each holds a connection, and a process may open only about a thousand
_POLL_SECONDS = 30
_RESTART_PATIENCE = 60.0
_STOP_PATIENCE = 5.0


class Answer(str):
    """An agent's reply: a string that knows its request, for `crewgate trace`."""

    request: str

    def __new__(cls, text: str, request: str = "") -> Self:
        answer = super().__new__(cls, text)
        answer.request = request
        return answer

    def json(self) -> Any:
        """The reply of an agent that has a `schema`."""
        return json.loads(self)


class RunFailed(CrewgateError):
    """The run failed for good, or someone stopped it."""

    def __init__(self, reason: str, request: str) -> None:
        Exception.__init__(self, reason, request)  # both, so that it can be pickled
        self.reason: str = reason  # type: ignore[assignment]  # as the gateway worded it
        self.request = request

    def __str__(self) -> str:
        return f"{self.reason} (request {self.request})"


class AgentPool:
    """A running team. What is not given is read from `CREWGATE_*`, then from the team folder."""

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._server = Server(url, token, dir)
        self._places: dict[asyncio.AbstractEventLoop, asyncio.Semaphore] = {}

    async def agents(self) -> list[str]:
        return [agent["id"] for agent in await self._server.call("GET", "agents")]

    async def run(
        self,
        agent: str,
        task: str,
        *,
        context: Any = None,
        timeout: float | None = None,
        conversation: str | None = None,
    ) -> Answer:
        """Have an agent do a task. `context` is text or anything that JSON can hold.

        Each run starts afresh, unless it names a `conversation`. After `timeout` seconds, or if
        the caller is cancelled, the run is stopped. Raises `RunFailed` or `TimeoutError`.
        """
        if timeout is not None and not timeout > 0:
            raise InputError("`timeout` is a number of seconds above 0, or None.")
        request = secrets.token_hex(6)
        body = {"task": task, "context": context, "conversation": conversation, "request": request}
        async with self._place():
            starting = asyncio.create_task(self._start(agent, body))
            try:
                async with asyncio.timeout(timeout):
                    await asyncio.shield(starting)
                    return await self._follow(agent, request)
            except TimeoutError:
                await self._stop(request, starting)
                raise TimeoutError(f"{agent} took over {timeout:g} s (request {request})") from None
            except asyncio.CancelledError:
                await self._stop(request, starting)
                raise

    def _place(self) -> asyncio.Semaphore:
        """A semaphore belongs to one event loop, and a pool may outlive that."""
        self._places = {loop: each for loop, each in self._places.items() if not loop.is_closed()}
        return self._places.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(MAX_RUNS))

    async def _start(self, agent: str, body: dict[str, Any]) -> None:
        """Sent twice, it starts one run, since the body holds the request's id."""
        start = partial(self._server.call, "POST", "agents", agent, "runs", body=body)
        try:
            await start()
        except Unreachable as error:
            if not error.in_doubt:
                raise
            await _through_a_restart(start, body["request"])

    async def _follow(self, agent: str, request: str) -> Answer:
        read, seen = partial(self._server.call, "GET", "requests", request, "progress"), 0
        while True:
            wait = partial(read, until="result", wait=_POLL_SECONDS, after=seen)
            progress = await _through_a_restart(wait, request)
            if progress["ending"] == "done":
                return Answer(progress["result"], request)
            if progress["ending"] == "stopped":
                raise RunFailed(f"{agent} was stopped", request)
            if progress["ending"] == "failed":
                raise RunFailed(f"{agent} failed: {progress['result']}", request)
            for post in progress["messages"]:  # a question or a pause must not look like a hang
                log.warning("%s (request %s): %s", agent, request, post["text"])
                seen = post["id"]

    async def _stop(self, request: str, starting: Awaitable[None]) -> None:
        with suppress(CrewgateError, TimeoutError):
            async with asyncio.timeout(_STOP_PATIENCE):
                await starting  # or the stop might overtake it
                await self._server.call("POST", "requests", request, "stop")


async def _through_a_restart(call: Callable[[], Awaitable[Any]], request: str) -> Any:
    """A run is stored, so it outlives a restart of the gateway, and so does its caller's wait."""
    away_since = None
    while True:
        try:
            return await call()
        except Unreachable as error:
            away_since = away_since or time.monotonic()
            if time.monotonic() - away_since > _RESTART_PATIENCE:
                raise Unreachable(f"{error} Request {request} may go on there.") from None
            await asyncio.sleep(0.25)
