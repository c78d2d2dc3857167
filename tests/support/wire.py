"""Loopback servers, waiting, and what a test needs from outside the repository."""

import asyncio
import inspect
import itertools
import json
import os
import random
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from aiohttp import web

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT.parent / "shared" / "samples"
MCP_SERVER = [sys.executable, str(ROOT / "tests" / "agents" / "mcp_server.py")]


def need(present, what):
    """Skip for want of `what`; in CI, which installs every program, fail."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def sample_path(name):
    """Other projects' payloads are an extra, even in CI: `tests/payloads/` has the same shapes."""
    if not SAMPLES.is_dir():
        pytest.skip("an extra: needs the public samples in ../shared/samples")
    return SAMPLES / name


def sample(name):
    return json.loads(sample_path(name).read_text(encoding="utf-8"))


# Below the ports that the system hands to connections, and a range for each test worker, so that
# nothing takes a port between our finding it free and a server's start.
_FIRST_PORT = 12000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 20)
_ports = itertools.cycle(random.sample(range(_FIRST_PORT, _FIRST_PORT + 1000), 1000))


def free_port():
    for port in itertools.islice(_ports, 1000):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no free port")


async def until(condition, seconds=60):
    """The first true value of `condition`, which may be async. The limit only ends a hang."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        assert time.monotonic() < deadline, f"never became true: {inspect.getsource(condition)}"
        await asyncio.sleep(0.02)


class LocalServer:
    """Add routes to `app`, then use it with `async with`."""

    def __init__(self):
        self.app = web.Application(client_max_size=64 << 20)

    async def __aenter__(self):
        self._runner = web.AppRunner(
            self.app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
