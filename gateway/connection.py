"""How a command reaches the gateway: the same HTTP operations, with or without a server."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from crewgate.errors import CrewgateError, InputError
from gateway.team.folder import Folder, FolderBusy

NODE_HEADER = "crewgate-node"
_PATIENCE = 10.0  # for a server that is starting, or another command that is ending


class Connection:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self.http = http

    async def get(self, path: str, **query: Any) -> Any:
        return await self._call(
            "GET", path, params={k: v for k, v in query.items() if v is not None}
        )

    async def post(self, path: str, **body: Any) -> Any:
        return await self._call("POST", path, json=body)

    async def follow(self, request: str, after: int = 0) -> AsyncIterator[dict[str, Any]]:
        """The request's progress, each time with its new messages, until it ends or waits."""
        while True:
            progress = await self.get(f"/requests/{request}/progress", after=after, wait=30)
            after = max([after, *(message["id"] for message in progress["messages"])])
            yield progress
            if progress["state"] != "working":
                return

    async def _call(self, method: str, path: str, **arguments: Any) -> Any:
        try:
            response = await self.http.request(method, f"/api/v1{path}", **arguments)
        except httpx.TransportError as error:
            raise CrewgateError(
                f"Cannot reach the gateway at {self.http.base_url}: {error}"
            ) from None
        if response.is_success:
            return response.json() if response.content else None
        is_json = "json" in response.headers.get("content-type", "")
        detail = response.json()["detail"] if is_json else response.text
        if isinstance(detail, list):
            detail = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in detail)
        raise (InputError if response.status_code in (400, 404, 422) else CrewgateError)(detail)


@asynccontextmanager
async def connect(folder: Folder) -> AsyncIterator[Connection]:
    folder.require_team()
    async with AsyncExitStack() as stack:
        url, transport = await server_url(folder), None
        if url is None:
            from gateway.api import build_app
            from gateway.insight.logs import set_up_logging
            from gateway.runtime import open_gateway

            set_up_logging(logging.ERROR)
            gateway = await stack.enter_async_context(open_gateway(folder))
            url, transport = "http://crewgate", httpx.ASGITransport(build_app(gateway))
        http = httpx.AsyncClient(
            base_url=url,
            transport=transport,
            headers={"Authorization": f"Bearer {folder.token()}"},
            timeout=90,
            trust_env=False,
            verify=url.startswith("https"),  # loading certificates takes 30 ms
        )
        yield Connection(await stack.enter_async_context(http))


async def server_url(folder: Folder) -> str | None:
    """`CREWGATE_URL`, or where a server of this folder runs."""
    if given := folder.variables().get("CREWGATE_URL"):
        if not given.startswith(("http://", "https://")):
            raise InputError("CREWGATE_URL: write a URL that starts with http:// or https://")
        return given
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
    deadline = asyncio.get_running_loop().time() + _PATIENCE
    while True:
        try:
            with folder.lock():
                return None
        except FolderBusy:
            if folder.url_file.is_file():
                return folder.url_file.read_text()
            if asyncio.get_running_loop().time() > deadline:
                raise
            await asyncio.sleep(0.05)
