"""How a command reaches the gateway: the same HTTP operations, with or without a server."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2

from crewgate.client.api import call_api, checked_url, open_http
from gateway.team.folder import NODE_HEADER, Folder, FolderBusy

_PATIENCE = 10.0  # for a server that is starting, or another command that is ending
_RESEND_PAUSES = (0.1, 1.0, 3.0)


OwnGateway = Callable[[Folder], AbstractAsyncContextManager[httpx2.ASGITransport]]


class Connection:
    def __init__(self, http: httpx2.AsyncClient, *, is_own: bool = False) -> None:
        self.http = http
        self.is_own = is_own  # no server runs: the gateway is in this process, and ends with it

    async def get(self, path: str, **query: Any) -> Any:
        given = {name: value for name, value in query.items() if value is not None}
        return await call_api(self.http, "GET", path, params=given)

    async def post(self, path: str, **body: Any) -> Any:
        """If its answer is lost it is sent again; its key makes it take effect once."""
        key = {"Idempotency-Key": uuid.uuid4().hex}
        return await call_api(
            self.http, "POST", path, body, headers=key, resend_pauses=_RESEND_PAUSES
        )

    async def follow(self, request: str, after: int = 0) -> AsyncIterator[dict[str, Any]]:
        """The request's progress, each time with its new messages, until it ends or waits."""
        while True:
            progress = await self.get(f"/requests/{request}/progress", after=after, wait=30)
            after = max([after, *(message["id"] for message in progress["messages"])])
            yield progress
            if progress["state"] != "working":
                return


@asynccontextmanager
async def connect(folder: Folder, own_gateway: OwnGateway) -> AsyncIterator[Connection]:
    variables = folder.variables()
    if not (variables.get("CREWGATE_URL") and variables.get("CREWGATE_TOKEN")):
        folder.require_team()
    async with AsyncExitStack() as stack:
        deadline, transport = time.monotonic() + _PATIENCE, None
        while not (transport or (url := await server_url(folder))):
            try:
                transport = await stack.enter_async_context(own_gateway(folder))
            except FolderBusy:  # another command took the folder while this one was loading
                if time.monotonic() > deadline:
                    raise
        is_here = not variables.get("CREWGATE_URL")
        http = open_http(
            url or "http://crewgate", folder.token(), is_here=is_here, transport=transport
        )
        yield Connection(await stack.enter_async_context(http), is_own=transport is not None)


async def server_url(folder: Folder) -> str | None:
    """`CREWGATE_URL`, or where a server of this folder runs."""
    if given := folder.variables().get("CREWGATE_URL"):
        return checked_url(given, "CREWGATE_URL")
    return await _node_url(folder) or await _lone_server_url(folder)


async def _node_url(folder: Folder) -> str | None:
    """A killed node leaves its file, and another program may have its port: ask who is there."""
    if not folder.nodes.is_dir():
        return None

    async def probe(note: Path) -> str | None:
        with suppress(OSError, ValueError, httpx2.HTTPError):
            node, url = note.read_text().split()
            if (await http.get(f"{url}/healthz")).headers.get(NODE_HEADER) == node:
                return url
        return None

    async with httpx2.AsyncClient(timeout=_PATIENCE, trust_env=False, verify=False) as http:
        probes = [asyncio.create_task(probe(note)) for note in folder.nodes.iterdir()]
        try:
            for answer in asyncio.as_completed(probes):
                if url := await answer:
                    return url
        finally:
            for each in probes:
                each.cancel()
            await asyncio.gather(*probes, return_exceptions=True)
    return None


async def _lone_server_url(folder: Folder) -> str | None:
    deadline = time.monotonic() + _PATIENCE
    while True:
        try:
            with folder.lock():
                return None
        except FolderBusy:
            with suppress(FileNotFoundError):
                if url := folder.url_file.read_text():
                    return url
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.05)
