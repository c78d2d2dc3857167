"""Several gateways on one team folder, one PostgreSQL and one Redis."""

import asyncio
import signal
import sys
from contextlib import AsyncExitStack

import httpx
import psycopg

from gateway.server import serving
from gateway.team.folder import Folder
from tests.support.gateways import Site
from tests.support.wire import free_port, until


class Held:
    """A model's answer that echoes, once released."""

    def __init__(self):
        self.waiting, self._released = 0, asyncio.Event()
        self.release = self._released.set

    async def __call__(self, asked):
        self.waiting += 1
        try:
            await self._released.wait()
        finally:
            self.waiting -= 1
        return f"echo: {asked.last.splitlines()[-1].removeprefix('Operator: ')}"


class Node(Site):
    """A `Site` with a port and a log of its own, since it shares its folder."""

    def __init__(self, site, role, name):
        super().__init__(site.path, shortcuts=site.shortcuts)
        self.role, self.name = role, name

    @property
    def log_file(self):
        return self.path.with_name(f"{self.name}.log")

    async def start(self):
        running = serving(Folder(self.path), self.role)
        self.gateway, url = await self._stack.enter_async_context(running)
        return await self._connect(url)

    async def spawn(self):
        self.env["CREWGATE_PORT"] = port = str(free_port())
        log = self.log_file
        self.process = await self.launch(["serve", "--role", self.role], log, log)
        await self._connect(f"http://127.0.0.1:{port}")
        await until(self._is_up, 120)
        return self

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    async def _is_up(self):
        assert self.process.returncode is None, self.log_file.read_text()
        try:
            return (await self.http.get("/healthz")).is_success
        except httpx.TransportError:
            await asyncio.sleep(0.1)
            return False


class Cluster(AsyncExitStack):
    """Configure `site`, then add nodes. Leaving the block ends them."""

    def __init__(self, site, database_url, redis_url=""):
        super().__init__()
        self.site, self.database_url, self.nodes = site, database_url, []
        site.write(
            ".env", f"CREWGATE_DATABASE_URL={database_url}\nCREWGATE_REDIS_URL={redis_url}\n"
        )

    def node(self, role="all"):
        self.nodes.append(node := Node(self.site, role, f"{role}-{len(self.nodes)}"))
        self.push_async_callback(node.kill)
        return node

    async def start(self, *roles):
        """In this process."""
        return [await self.node(role).start() for role in roles]

    async def spawn(self, *roles):
        """As processes, all at once."""
        return await asyncio.gather(*(self.node(role).spawn() for role in roles))

    def rows(self, query, *values):
        with psycopg.connect(self.database_url) as connection:
            return connection.execute(query, values or None).fetchall()

    async def settled(self, seconds=120):
        active = "state IN ('queued', 'ready', 'running')"
        query = f"SELECT 1 FROM tasks WHERE {active} UNION SELECT 1 FROM outbox WHERE {active}"

        async def is_idle():
            await asyncio.sleep(0.1)
            return not await asyncio.to_thread(self.rows, query)

        await until(is_idle, seconds)

    def show_logs(self):
        for node in filter(lambda each: each.log_file.exists(), self.nodes):
            lines = node.log_file.read_text().splitlines()
            notable = [
                line for line in lines if '"level": "warning"' in line or "error" in line.lower()
            ]
            print(f"--- {node.name}", *notable[-30:], sep="\n", file=sys.stderr)
