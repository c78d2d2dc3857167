"""Gives agents `feishu_read` and `feishu_write`, on a team that has a Feishu account."""

from collections.abc import Awaitable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from agents.config import AgentsConfig
from agents.tools.tool import Toolset
from agents.tools.toolbox import GROUPS, allows
from channels.protocol import Finding
from gateway.core.accounts import Accounts
from gateway.core.capability import Capability
from gateway.feishu_docs.commands import FEISHU_COMMAND
from gateway.feishu_docs.records import CHANNEL, REVOKING, WAITING_READ, apps_of
from gateway.team.loading import CurrentTeam, Team
from orchestration.crew import Crew, Kind, Work
from store.sql import Tx
from store.tasks import Task

if TYPE_CHECKING:
    from channels.feishu import Settings


def tools_in_use(config: AgentsConfig) -> list[str]:
    names = GROUPS["group:feishu"]
    return [name for name in names if any(allows(agent, name) for agent in config.agents)]


class FeishuDocuments(Capability):
    commands = (FEISHU_COMMAND,)

    def __init__(self, current: CurrentTeam, accounts: Accounts) -> None:
        self._team, self._accounts = current.team, accounts

    def adopt(self, team: Team) -> None:
        self._team = team

    @classmethod
    def trials(cls, team: Team) -> Iterator[Awaitable[Finding]]:
        if tools := tools_in_use(team.config):
            yield from (_try_scopes(*each, tools) for each in apps_of(team.config).items())

    def kinds(self) -> Mapping[str, Kind]:
        return {WAITING_READ: self._go_on_reading, REVOKING: self._revoke}

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        if not apps_of(self._team.config):
            return ()
        from gateway.feishu_docs.tools import DocumentTools

        return [DocumentTools(self._team, self._accounts)]

    def _go_on_reading(self, tx: Tx, crew: Crew, task: Task) -> Work | None:
        from gateway.feishu_docs.waiting import go_on

        return go_on(tx, self._team, self._accounts, task)

    def _revoke(self, tx: Tx, crew: Crew, task: Task) -> Work:
        from gateway.feishu_docs.revoking import revoke

        return partial(revoke, self._team, self._accounts, task)


async def _try_scopes(name: str, app: "Settings", tools: Collection[str]) -> Finding:
    from channels.feishu.client import Client
    from channels.feishu.scopes import check_tool_scopes

    client = Client(app, lambda: None)
    async with client.session:
        found = await check_tool_scopes(client, tools)
    return Finding(found.ok, f"{CHANNEL}.{name}: {found.text}")
