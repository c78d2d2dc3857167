"""Fetching, searching and browsing."""

from collections.abc import Awaitable, Iterable, Iterator
from contextlib import AsyncExitStack
from importlib.util import find_spec

from agents.tools.tool import ToolError, Toolset
from agents.tools.toolbox import allows
from agents.web.tools import WebTools, new_chromium
from channels.protocol import Finding
from gateway.core.capability import Capability
from gateway.team.loading import Team
from orchestration.crew import Crew


async def _try_search(team: Team) -> Finding:
    from agents.web.search import search

    service = team.config.services.search
    try:
        await search(service, service.key(team.crew.variables), "weather", 1)
    except ToolError as error:
        return Finding(False, f"services.search: {error}")
    return Finding(True, f"services.search: {service.provider} answers")


async def _try_browser(team: Team) -> Finding:
    try:
        async with AsyncExitStack() as stack:
            stack.push_async_callback((chromium := new_chromium()).close)
            await chromium.launch(team.config.services.browser)
    except ToolError as error:
        return Finding(False, f"services.browser: {error}")
    return Finding(True, "services.browser: Chromium starts")


class Web(Capability):
    def __init__(self) -> None:
        self._toolset = WebTools()

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        search = team.config.services.search
        if search.provider == "tavily" and not search.key(team.crew.variables):
            yield "Tavily has no key. Add TAVILY_API_KEY=... to .env."
        for agent in team.config.agents:
            if {"browser", "group:ui"} & {*(agent.tools.allow or ())} and not find_spec(
                "playwright"
            ):
                yield f"{agent.id} may use the browser. Install crewgate's `browser` extra."

    @classmethod
    def trials(cls, team: Team) -> Iterator[Awaitable[Finding]]:
        for tool, trial in (("web_search", _try_search), ("browser", _try_browser)):
            if any(allows(agent, tool) for agent in team.config.agents):
                yield trial(team)

    def adopt(self, team: Team) -> None:
        self._toolset.variables = team.crew.variables

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        return [self._toolset]

    async def close(self) -> None:
        await self._toolset.close()
