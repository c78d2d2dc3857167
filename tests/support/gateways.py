"""A team folder, and the real gateway on it: in this process, or as a process of its own."""

import asyncio
import json
import os
import signal
import sqlite3
import sys
from contextlib import AsyncExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import sqlalchemy

import migrations
from agents.models.providers import PRESETS
from gateway.cli.connection import Connection
from gateway.server import serving
from gateway.team.folder import Folder
from store.databases import parse_url, sqlite_engine
from store.sql import Sql
from tests.support.forks import ForkedCommand
from tests.support.wire import ROOT, until

TOKEN = "test-token"
KEY_VARIABLES = {name for preset in PRESETS.values() for name in preset.key_variables}


@dataclass
class Ran:
    code: int
    out: str
    err: str


@cache
def empty_database():
    """The bytes of a SQLite file that has had every migration."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "empty.db")
        migrations.upgrade(engine := sqlite_engine(parse_url(f"sqlite:///{file}")))
        engine.dispose()
        return file.read_bytes()


class Site:
    """`start` is quick. Use `spawn` where a test kills the server or is about the process.

    With `shortcuts`, a process is forked with its imports done, and the server finds a database that
    is already migrated. A test of start-up itself turns them off.
    """

    def __init__(self, path, model=None, shortcuts=False):
        self.path, self.model, self.shortcuts = path, model, shortcuts
        self.gateway = self.process = None
        self.env = {}
        self._stack = AsyncExitStack()
        path.mkdir(parents=True, exist_ok=True)

    def configure(self, agents=({"id": "main"},), **config):
        """Each agent's model is `fake/<its id>`, so that the fake model knows who is asking."""
        if self.model:
            fake = {"api": "openai", "base_url": f"{self.model.url}/v1", "api_key": "fake"}
            fake["preview_first_answer"] = True  # most tests have only one
            config["providers"] = {"fake": fake} | config.get("providers", {})
            agents = [{"model": f"fake/{agent['id']}"} | agent for agent in agents]
        text = json.dumps({"agents": agents} | config, ensure_ascii=False, indent=1)
        self.write("crewgate.yaml", text)
        return self

    def write(self, name, text):
        (path := self.path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    async def start(self):
        if self.shortcuts:
            self._copy_empty_database()
        self.gateway, url = await self._stack.enter_async_context(serving(Folder(self.path)))
        return await self._connect(url)

    async def spawn(self, *arguments):
        if self.shortcuts:
            self._copy_empty_database()
        url_file = self.path / ".crewgate" / "url"
        url_file.unlink(missing_ok=True)
        self.process = await self.launch(["serve", *arguments], self.log_file, self.log_file)
        await until(lambda: url_file.is_file() or self.process.returncode is not None)
        assert self.process.returncode is None, self.log_file.read_text()
        return await self._connect(url_file.read_text())

    async def stop(self, how=signal.SIGTERM):
        """Returns the process's exit code."""
        await self._stack.aclose()
        process, self.process, self.gateway = self.process, None, None
        if process and process.returncode is None:
            process.send_signal(how)
        return await process.wait() if process else None

    async def kill(self):
        await self.stop(signal.SIGKILL)

    async def cli(self, *arguments, stdin=""):
        with TemporaryDirectory() as folder:
            given, out, err = (Path(folder, name) for name in ("in", "out", "err"))
            given.write_bytes(stdin.encode())
            process = await self.launch(arguments, out, err, given)
            return Ran(await process.wait(), out.read_bytes().decode(), err.read_bytes().decode())

    async def chat(self, text, agent=None, chat=""):
        """Say something through the API; returns the posts once the request ends or waits."""
        accepted = await self.api.post("/chat", text=text, agent=agent, chat=chat)
        self.last_request = accepted["request"]
        following = self.api.follow(accepted["request"], accepted["message"])
        return [post async for progress in following for post in progress["messages"]]

    def rows(self, query, *values):
        with closing(sqlite3.connect(self.path / ".crewgate" / "crewgate.db")) as database:
            return database.execute(query, values).fetchall()

    async def execute(self, statement):
        """Change the running gateway's rows."""
        await self.gateway.store.run(lambda tx: tx.run(Sql(sqlalchemy.text(statement))))

    @contextmanager
    def database_locked(self):
        """Another program is writing, so the gateway's commits wait."""
        with closing(sqlite3.connect(self.path / ".crewgate" / "crewgate.db")) as database:
            database.execute("BEGIN IMMEDIATE")
            yield

    async def settled(self):
        """Wait until no task is active and nothing is left to send."""
        active = "state IN ('queued', 'ready', 'running')"
        query = f"SELECT 1 FROM tasks WHERE {active} UNION SELECT 1 FROM outbox WHERE {active}"
        await until(lambda: not self.rows(query))

    @property
    def log_file(self):
        return self.path.with_suffix(".log")

    async def _connect(self, url):
        self.url = url
        headers = {"Authorization": f"Bearer {TOKEN}"}
        http = httpx.AsyncClient(
            base_url=url, headers=headers, timeout=90, verify=False, trust_env=False
        )
        self.http = await self._stack.enter_async_context(http)
        self.api = Connection(self.http)
        return self

    def _copy_empty_database(self):
        folder = Folder(self.path)
        if "CREWGATE_DATABASE_URL" not in folder.variables() and not folder.database_file.exists():
            folder.database_file.write_bytes(empty_database())

    async def launch(self, arguments, stdout, stderr, stdin=Path(os.devnull)):
        arguments = [*map(str, arguments), "--dir", str(self.path)]
        env, cwd = os.environ | {"PYTHONPATH": str(ROOT)} | self.env, self.path.parent
        with stdin.open("rb") as given, stdout.open("ab") as out, stderr.open("ab") as err:
            if self.shortcuts:
                return ForkedCommand(arguments, env, cwd, stdin, stdout, stderr)
            command = sys.executable, "-m", "gateway", *arguments
            return await asyncio.create_subprocess_exec(
                *command, env=env, cwd=cwd, stdin=given, stdout=out, stderr=err
            )
