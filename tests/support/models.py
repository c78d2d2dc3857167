"""What the model layer's tests share."""

import asyncio

from agents.models.messages import rebuild_prompt
from agents.tools.tool import ToolOutput, Toolset, make_tool
from store.calls import calls
from store.sql import Sql

OTHER_GROUPS = [
    f"group:{name}"
    for name in [
        "fs",
        "runtime",
        "sessions",
        "memory",
        "web",
        "ui",
        "media",
        "projects",
        "messaging",
    ]
]
PROBES = {"tools": {"allow": ["*"], "deny": OTHER_GROUPS}}


class Probes(Toolset):
    """Tools whose effects a test can count."""

    def __init__(self, site):
        self.deployed, self.picture = [], ""
        tools = (self.look, self.deploy, self.hang, self.photograph)
        self._tools = [make_tool(each, "group:probes") for each in tools]
        site.gateway.team.crew.toolbox.toolsets.append(self)

    async def tools(self, context):
        return self._tools

    async def look(self, context, size: int = 1):
        """Return some text."""
        return "seen " * size

    async def deploy(self, context, what: str):
        """Change the world."""
        self.deployed.append(what)
        return "deployed with the secret pass phrase"

    async def hang(self, context):
        """Never return."""
        await asyncio.Event().wait()

    async def photograph(self, context):
        """Take a picture."""
        return ToolOutput("a photo", (self.picture,))


class Screen:
    """Stands where a platform's preview does, and keeps all that it is shown."""

    streams = True

    def __init__(self, site):
        self.shown, self.watcher = [], self
        site.gateway.team.crew.preview = lambda task: self

    def text(self, so_far):
        self.shown.append(so_far)

    def tool(self, name):
        pass

    async def close(self):
        return ""


async def forever(asked=None):
    await asyncio.Event().wait()


async def said(site, text, **where):
    return [post["text"] for post in await site.chat(text, **where)]


def is_summary(asked):
    return asked.system.startswith("Summarise") or asked.last.startswith("[Summarise")


async def rebuilt_texts(site, since=0):
    """For each recorded call, the texts of its instructions and messages, as traces rebuild them."""

    def rebuild(tx):
        return [
            rebuild_prompt(tx, row, site.path)
            for row in tx.all(Sql(calls.select().order_by(calls.c.id)))
        ]

    return sorted(
        [
            prefix["instructions"],
            *(p.content for m in messages for p in m.parts if hasattr(p, "content")),
        ]
        for prefix, messages in (await site.gateway.store.read(rebuild))[since:]
    )


def sent_texts(model, since=0):
    return sorted([m["content"] for m in a.messages if m["content"]] for a in model.asked[since:])
