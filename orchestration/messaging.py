"""The `message` tool, with which an agent posts text and files before its turn ends."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import PurePath

from agents.files.view import Files
from agents.tools.tool import Commit, Tool, ToolContext, ToolError, Toolset, make_tool
from crewgate.message import INTERNAL, Address
from crewgate.schema import Many
from orchestration.crew import Crew
from orchestration.sessions import AGENT_ADDRESS, send_and_go_on
from store import moved_groups, outbox, sessions
from store.outbox import Post
from store.sql import Tx
from store.tasks import TurnPayload

MAX_POSTS = 20
_LONGEST_TEXT = 20_000
_MAX_FILES = 10
_LARGEST_FILE = 30 << 20


def post_now(
    tx: Tx, crew: Crew, context: ToolContext, address: Address, text: str, files: Sequence[str]
) -> None:
    """Queue the post. Mentions of people notify them; mentions of agents start no work."""
    task, agent = context.task, context.agent
    if sessions.posts_by(tx, task.request, task.id) >= MAX_POSTS:
        raise ToolError(f"one task may post at most {MAX_POSTS} messages.")
    people = tuple((each.label, each.id) for each in crew.people.mentioned_in(text))
    post = Post(address, text, agent.id, agent.label, people=people, files=tuple(files))
    outbox.add(tx, post, task)


def _copies(context: ToolContext, paths: Sequence[str]) -> list[str]:
    """Copy the files: they are sent later, when the originals may have changed or become links."""
    files = Files(context)
    return [files.keep(PurePath(each).name, files.read(each, _LARGEST_FILE)) for each in paths]


class MessageTool(Toolset):
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._tools = [make_tool(self.message, "group:messaging", repeatable=True)]
        own_chat = make_tool(self.post_here, "group:messaging", repeatable=True, exact=True)
        self._by_default = [replace(own_chat, name="message")]

    async def tools(self, context: ToolContext) -> Sequence[Tool]:
        """Other chats and teammates are only for an agent whose `allow` asks for the tool."""
        if (agent := context.agent).tools.allow is not None:
            has_places = agent.posts_to or context.config.teammates[agent.id]
            return self._tools if has_places else [self._tools[0].without("to")]
        return () if context.task.origin.address.channel == INTERNAL else self._by_default

    async def brief(self, context: ToolContext, offered: Collection[str]) -> str:
        agent = context.agent
        places = agent.posts_to if "message" in offered and agent.tools.allow is not None else {}
        return f"Other chats for `to` in `message`: {', '.join(places)}." if places else ""

    async def post_here(
        self, context: ToolContext, text: str = "", files: Many[str] = ()
    ) -> Commit:
        """Send files (paths) here."""
        if not (files or TurnPayload.of(context.task).speaks):
            raise ToolError("you work out of sight, so give `files`. Text goes in your answer.")
        return await self.message(context, text, files)

    async def message(
        self, context: ToolContext, text: str = "", files: Many[str] = (), to: str = ""
    ) -> Commit:
        """Post text, files or images (by path) now, by default in this chat."""
        if not (text.strip() or files):
            raise ToolError("give `text` or `files`.")
        if len(text) > _LONGEST_TEXT or len(files) > _MAX_FILES:
            raise ToolError(f"the limits are {_LONGEST_TEXT} characters and {_MAX_FILES} files.")
        if to.startswith(AGENT_ADDRESS):
            if files:
                raise ToolError("name the paths in `text`: a teammate shares your folder.")
            return send_and_go_on(self._crew, context, to, text)
        address = self._address(context, to)
        copies = await asyncio.to_thread(_copies, context, files) if files else []

        def post(tx: Tx) -> str:
            post_now(
                tx, self._crew, context, moved_groups.original_address(tx, address), text, copies
            )
            names = ", ".join(each.label for each in self._crew.router.names.mentioned_in(text))
            return f"Posted. {names} woke nobody: no mention here does." if names else "Posted."

        return Commit(post)

    def _address(self, context: ToolContext, to: str) -> Address:
        own, places = context.task.origin.address, context.agent.posts_to
        if to in places:
            return self._crew.address_of(places[to])
        if to not in ("", own.chat):
            others = f", or give one of {', '.join(places)}" if places else ""
            raise ToolError(f"you may not post there. Leave `to` out for this chat{others}.")
        return own
