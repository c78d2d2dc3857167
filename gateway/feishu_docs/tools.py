"""The `feishu_read` and `feishu_write` tools."""

import asyncio
from dataclasses import replace
from weakref import WeakValueDictionary

from agents.config import Agent
from agents.shared_turns import first_shared, not_in_this_turn
from agents.tools.tool import Defer, ToolContext, Toolset, make_tool
from agents.tools.toolbox import allows
from channels.feishu.links import holds_link, parse_link
from gateway.core.accounts import Accounts
from gateway.team.loading import Team

_CANNOT_OPEN = (
    "[You have no tool for Feishu documents, so you cannot open that link. Do not guess what it "
    "holds: {remedy}]"
)
_SHARED = (
    "several people spoke in this work, and whoever began it did not give that link, so it is not "
    "read with their rights. They can ask for it once the work has ended."
)


class DocumentTools(Toolset):
    def __init__(self, team: Team, accounts: Accounts) -> None:
        self._team, self._accounts = team, accounts
        self._writing = WeakValueDictionary[str, asyncio.Lock]()
        both = (self.feishu_read, self.feishu_write)
        self._tools = [make_tool(each, "group:feishu", repeatable=True) for each in both]

    def remark(self, agent: Agent, text: str) -> str:
        if allows(agent, "feishu_read") or not holds_link(text):
            return ""
        config = self._team.config
        teammates = (config.by_id[each] for each in config.teammates.get(agent.id, ()))
        able = ", ".join(each.label for each in teammates if allows(each, "feishu_read"))
        remedy = f"{able} can read it." if able else "say so, and ask for its text."
        return _CANNOT_OPEN.format(remedy=remedy)

    async def feishu_read(self, context: ToolContext, url: str, page: int = 1) -> str | Defer:
        """Read a Feishu or Lark document, wiki page, sheet or Base, if whoever asked may."""
        from gateway.feishu_docs.asker import asker_of
        from gateway.feishu_docs.reading import Reading
        from gateway.feishu_docs.waiting import start_waiting

        team, task, link = self._team, context.task, parse_link(url)
        shared = await context.store.read(first_shared, task)
        if link and shared and link.token not in shared.input:
            raise await context.store.run(not_in_this_turn, replace(context, task=shared), _SHARED)
        asker = asker_of(team, self._accounts, task, task.agent)
        found = await Reading(team, self._accounts, context.store, asker, url, page).attempt()
        if isinstance(found, str):
            return found
        return Defer(lambda tx: start_waiting(tx, task, url, page))

    async def feishu_write(self, context: ToolContext, title: str, markdown: str) -> str:
        """Make a new Feishu document, which whoever asked may edit and this chat may read.
        You cannot change it afterwards. Give its link in your answer."""
        from gateway.feishu_docs.asker import asker_of
        from gateway.feishu_docs.writing import Writing

        asker = asker_of(self._team, self._accounts, context.task, context.task.agent)
        writing = Writing(context, asker, title, markdown)
        async with self._writing.setdefault(writing.key, asyncio.Lock()):  # models repeat calls
            return await writing.run()
