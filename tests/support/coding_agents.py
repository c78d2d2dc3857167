"""A coding agent under test, with the scripted model behind it."""

import inspect
import json
import sys
from collections import deque
from pathlib import Path

import psutil

from agents.scopes import CONVERSATIONS
from tests.simulators import acp_agent
from tests.simulators.model import call
from tests.support.wire import until

KEY = "made-up-provider-key-0123456789"


class Coder:
    """The small agent. A subclass for a real program says how its model calls its tools."""

    runtime = {"acp": [str(Path(sys.executable).resolve()), "-I", "-S", acp_agent.__file__]}
    api, path, model = "openai", "/v1", "own/m"

    def __init__(self, site, server):
        """`server` is a simulated provider that serves only this agent."""
        self.site, self.server = site, server
        self.heard = []  # the JSON of each request for a step of the work
        self._script = deque()
        server.answer = self._answer

    def write(self, name, content):
        return call("write_file", path=str(self.folder / name), content=content)

    def run(self, command):
        return call("shell", command=command)

    def ours(self, tool, **arguments):
        return call(f"crewgate_{tool}", **arguments)

    def is_step(self, asked):
        """Programs also ask for titles and the like."""
        return bool(asked.body.get("tools"))

    def spend_all_output(self, tokens):
        """Each call reports so many tokens of output."""
        self.server.usage = lambda asked: (1, tokens)

    def configure(self, *others, config=None, **agent):
        provider = {"api": self.api, "base_url": self.server.url + self.path, "api_key": KEY}
        coder = {"id": "coder", "name": "Coder", "model": self.model, "runtime": self.runtime}
        agents = [coder | agent, *others]
        return self.site.configure(agents, providers={"own": provider}, **config or {})

    def script(self, *steps):
        """The model's next answers. A function is called when its turn comes, and may be async."""
        self._script = deque(steps)

    @property
    def folder(self):
        """The only conversation's."""
        (folder,) = (self.site.path / CONVERSATIONS).glob("?" * 20)
        return folder

    def processes(self):
        """All that run in a sandbox of this team, wherever their parents are."""
        found, inside = [], self.site.path.resolve()
        for process in psutil.process_iter(["cwd", "status"]):
            is_inside = Path(process.info["cwd"] or "/").is_relative_to(inside)
            if is_inside and process.info["status"] != psutil.STATUS_ZOMBIE:
                found.append(process)
        return found

    async def _answer(self, asked):
        if not self.is_step(asked):
            return "A title"
        self.heard.append(json.dumps(asked.body, ensure_ascii=False))
        step = self._script.popleft() if self._script else "(the script has ended)"
        step = step() if callable(step) else step
        return await step if inspect.isawaitable(step) else step


def texts(posts):
    return [post["text"] for post in posts]


async def begin(site, text):
    """Ask, without waiting for the answer. Returns the request's id."""
    return (await site.api.post("/chat", text=text, agent="coder"))["request"]


async def answer_to(site, request):
    """The result, once the request's first task has ended."""
    query = "SELECT state, result FROM tasks WHERE request = ? AND ended_at AND parent IS NULL"
    return (await until(lambda: site.rows(query, request), 120))[0]


async def has_made(coder, name):
    await until(lambda: coder.heard and (coder.folder / name).exists(), 120)


async def questions(site):
    return (await site.api.get("/questions"))["items"]
