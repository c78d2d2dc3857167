"""How a command reaches the gateway: the same HTTP operations, with or without a server."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from crewgate.errors import CrewgateError, InputError
from crewgate.network.proxies import ProxyRule
from gateway.team.folder import NODE_HEADER, Folder, FolderBusy

_PATIENCE = 10.0  # for a server that is starting, or another command that is ending
_RESEND_PAUSES = (0.1, 1.0, 3.0)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout)


class Connection:
    def __init__(self, http: httpx.AsyncClient, *, is_own: bool = False) -> None:
        self.http = http
        self.is_own = is_own  # no server runs: the gateway is in this process, and ends with it

    async def get(self, path: str, **query: Any) -> Any:
        return await self._call(
            "GET", path, params={k: v for k, v in query.items() if v is not None}
        )

    async def post(self, path: str, **body: Any) -> Any:
        return await self._call(
            "POST", path, json=body, headers={"Idempotency-Key": uuid.uuid4().hex}
        )

    async def follow(self, request: str, after: int = 0) -> AsyncIterator[dict[str, Any]]:
        """The request's progress, each time with its new messages, until it ends or waits."""
        while True:
            progress = await self.get(f"/requests/{request}/progress", after=after, wait=30)
            after = max([after, *(message["id"] for message in progress["messages"])])
            yield progress
            if progress["state"] != "working":
                return

    async def _call(self, method: str, path: str, **arguments: Any) -> Any:
        where = self.http.base_url.copy_with(userinfo=b"")
        response = await self._send(
            self.http.build_request(method, f"/api/v1{path}", **arguments), where
        )
        if response.status_code == 401:
            raise CrewgateError(f"The gateway at {where} refused the token. Check CREWGATE_TOKEN.")
        try:
            if response.is_success:
                return response.json() if response.content else None
            detail = response.json()["detail"]
        except (ValueError, LookupError, TypeError):
            status = response.status_code
            raise CrewgateError(f"{where} gave no answer of crewgate's (HTTP {status}).") from None
        raise (InputError if response.status_code in (400, 404, 413) else CrewgateError)(detail)

    async def _send(self, request: httpx.Request, where: httpx.URL) -> httpx.Response:
        """A write whose answer is lost is sent again; its key makes it take effect once."""
        in_doubt, pauses = False, iter(_RESEND_PAUSES)
        while True:
            try:
                return await self.http.send(request)
            except httpx.TransportError as error:
                in_doubt |= request.method == "POST" and not isinstance(error, _NEVER_SENT)
                if not (in_doubt and (pause := next(pauses, 0))):
                    cause = str(error) or type(error).__name__
                    doubt = " (it may have carried out the command)" if in_doubt else ""
                    raise CrewgateError(
                        f"Cannot reach the gateway at {where}: {cause}{doubt}"
                    ) from None
            await asyncio.sleep(pause)


@asynccontextmanager
async def connect(folder: Folder) -> AsyncIterator[Connection]:
    variables = folder.variables()
    if not (variables.get("CREWGATE_URL") and variables.get("CREWGATE_TOKEN")):
        folder.require_team()
    async with AsyncExitStack() as stack:
        deadline, transport = time.monotonic() + _PATIENCE, None
        while not (transport or (url := await server_url(folder))):
            try:
                transport = await stack.enter_async_context(_own_gateway(folder))
            except FolderBusy:  # another command took the folder while this one was loading
                if time.monotonic() > deadline:
                    raise
        http = httpx.AsyncClient(
            proxy=await _proxy_for(variables.get("CREWGATE_URL")),
            base_url=url or "http://crewgate",
            transport=transport,
            headers={"Authorization": f"Bearer {folder.token()}"},
            timeout=90,
            trust_env=False,
            verify=(url or "").startswith("https"),  # loading certificates takes 30 ms
        )
        yield Connection(await stack.enter_async_context(http), is_own=transport is not None)


async def _proxy_for(url: str | None) -> str | None:
    """Only for a gateway that was given by its URL: the folder's own server needs none."""
    if not (url and (proxy := ProxyRule().for_url(url))):
        return None
    from crewgate.network.tunnels import require_tunnel

    await require_tunnel(proxy, url)
    return proxy.secret_url


@asynccontextmanager
async def _own_gateway(folder: Folder) -> AsyncIterator[httpx.ASGITransport]:
    from gateway.core.runtime import open_gateway
    from gateway.observability.logs import set_up_logging
    from gateway.web.api import build_app

    set_up_logging(logging.ERROR)
    async with open_gateway(folder) as gateway:
        yield httpx.ASGITransport(build_app(gateway))


async def server_url(folder: Folder) -> str | None:
    """`CREWGATE_URL`, or where a server of this folder runs."""
    if given := folder.variables().get("CREWGATE_URL"):
        with suppress(httpx.InvalidURL):
            url = httpx.URL(given)
            if url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16:
                return given
        raise InputError("CREWGATE_URL: write a URL such as http://127.0.0.1:8080")
    return await _node_url(folder) or await _lone_server_url(folder)


async def _node_url(folder: Folder) -> str | None:
    """A killed node leaves its file, and another program may have its port: ask who is there."""
    if not folder.nodes.is_dir():
        return None

    async def probe(note: Path) -> str | None:
        with suppress(OSError, ValueError, httpx.HTTPError):
            node, url = note.read_text().split()
            if (await http.get(f"{url}/healthz")).headers.get(NODE_HEADER) == node:
                return url
        return None

    async with httpx.AsyncClient(timeout=_PATIENCE, trust_env=False, verify=False) as http:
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
