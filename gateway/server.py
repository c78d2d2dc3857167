"""Runs the gateway behind its HTTP server."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import uvicorn

from crewgate.errors import CrewgateError
from crewgate.network.proxies import ProxyRule
from gateway.app import build_app, open_gateway
from gateway.core.runtime import Gateway
from gateway.team.folder import Folder
from gateway.team.settings import Role

DATABASE_PATIENCE = 15.0
_ANY_HOST = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.closing = asyncio.Event()

    async def main_loop(self) -> None:
        await self.closing.wait()  # uvicorn's own wakes ten times a second to look

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the command handles them, so that the gateway drains


class _App:
    """The HTTP interface, built by its first request: a team that only chats never pays for it."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    @cached_property
    def built(self) -> Any:
        return build_app(self._gateway)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self.built(scope, receive, send)


def _bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise CrewgateError(
            f"Cannot listen on {host}:{port}: {reason}. Set CREWGATE_PORT or CREWGATE_HOST."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # its connections inherit it
    return listener


@contextlib.contextmanager
def _advertised(gateway: Gateway, url: str, port: int) -> Iterator[None]:
    """Tell commands and clients where the server is."""
    folder = gateway.folder
    note = folder.nodes / f"{socket.gethostname()}-{port}"

    def write(path: Path, text: str) -> None:
        (fresh := folder.state / f"{gateway.node}.new").write_text(text)
        fresh.replace(path)

    if gateway.relay:
        folder.nodes.mkdir(exist_ok=True)
        write(note, f"{gateway.node} {url}")
    write(folder.url_file, url)
    try:
        yield
    finally:
        if gateway.relay:
            with contextlib.suppress(OSError):
                note.unlink()
                if others := list(folder.nodes.iterdir()):
                    newest = max(others, key=lambda each: each.stat().st_mtime)
                    write(folder.url_file, newest.read_text().split()[-1])
                else:
                    folder.url_file.unlink()


@contextlib.asynccontextmanager
async def serving(folder: Folder, role: Role = "all") -> AsyncIterator[tuple[Gateway, str]]:
    """The running gateway and its URL. Leaving the block drains it."""
    ProxyRule().check()
    async with open_gateway(folder, role, DATABASE_PATIENCE) as gateway:
        host = gateway.settings.host
        with _bind(host, gateway.settings.port) as listener:
            host, port = _ANY_HOST.get(host, host), listener.getsockname()[1]
            url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
            config = uvicorn.Config(
                _App(gateway),
                lifespan="off",
                ws="none",
                log_config=None,
                log_level="warning",
                access_log=False,
                timeout_graceful_shutdown=2,
            )
            server = _Server(config)
            gateway.serve()
            running = asyncio.create_task(server.serve([listener]))
            try:
                with _advertised(gateway, url, port):
                    yield gateway, url
            finally:
                gateway.changes.close()  # ends the event streams, which the server would wait for
                server.closing.set()
                await running
