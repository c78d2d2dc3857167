"""MCP servers. The SDK is imported only for a team that uses one."""

from collections.abc import Awaitable, Iterable, Iterator
from typing import TYPE_CHECKING

from agents.tools.tool import Toolset
from channels.protocol import Finding
from crewgate.phrases import Reason
from crewgate.schema import Invalid, nearest
from gateway.core.capability import Capability
from gateway.team.loading import Team
from orchestration.crew import Crew

if TYPE_CHECKING:
    from agents.mcp.tools import McpTools


async def _try_server(team: Team, name: str) -> Finding:
    from agents.mcp.connection import Connection

    connection = Connection(name, team.config.mcp[name], team.crew.folder)
    try:
        await connection.settle()
        fault = connection.fault
        return Finding(
            not fault, f"mcp.{name}: {fault or f'lists {len(connection.tools)} tool(s)'}"
        )
    finally:
        await connection.close()


class Mcp(Capability):
    _toolset: "McpTools | None" = None

    @classmethod
    def load(cls, team: Team) -> None:
        known = team.config.mcp
        for index, agent in enumerate(team.config.agents):
            for name in set(agent.mcp) - known.keys():
                message = Reason(
                    f"there is no server `{name}` under `mcp`. {nearest(name, known)}",
                    f"`mcp` 下没有服务器 `{name}`。{nearest(name, known).zh}",
                )
                raise Invalid(message, "agents", index, "mcp")

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        for name in team.config.mcp:
            if not any(name in agent.mcp for agent in team.config.agents):
                yield f"No agent uses the MCP server {name}. Add `mcp: [{name}]` to one."

    @classmethod
    def trials(cls, team: Team) -> Iterable[Awaitable[Finding]]:
        used = {name for agent in team.config.agents for name in agent.mcp}
        return [_try_server(team, name) for name in sorted(used)]

    def adopt(self, team: Team) -> None:
        if self._toolset is None and any(agent.mcp for agent in team.config.agents):
            from agents.mcp.tools import McpTools

            self._toolset = McpTools(team.crew.folder)
        if self._toolset:
            self._toolset.follow(team.config)

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        return [self._toolset] if self._toolset else []

    async def run(self) -> None:
        if self._toolset:
            await self._toolset.start()

    async def close(self) -> None:
        if self._toolset:
            await self._toolset.close()
