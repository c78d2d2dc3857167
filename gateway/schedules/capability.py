"""Gives agents the `schedule` tool and chats `/schedules`, and fires what is due."""

from collections.abc import Iterator

from agents.tools.tool import Toolset
from gateway.core.capability import Capability, Routers
from gateway.core.changes import Changes
from gateway.core.timers import run_on_schedule
from gateway.schedules.commands import COMMANDS
from gateway.schedules.firing import fire_due
from gateway.schedules.tool import ScheduleTool
from gateway.team.loading import CurrentTeam, Team
from orchestration.crew import Crew
from store.chat_schedules import SCHEDULE_ADDED
from store.engine import Store


class Schedules(Capability):
    commands = COMMANDS

    def __init__(self, store: Store, current: CurrentTeam, changes: Changes) -> None:
        self._store, self._current, self._changes = store, current, changes

    def adopt(self, team: Team) -> None:
        self._tool = ScheduleTool(team)

    def toolsets(self, crew: Crew) -> Iterator[Toolset]:
        yield self._tool

    async def run(self) -> None:
        await run_on_schedule(
            self._store,
            self._current,
            self._changes,
            lambda tx, _: fire_due(tx, self._current.team),
            also=[(SCHEDULE_ADDED, None)],
        )

    def routes(self) -> Routers:
        from gateway.schedules import routes

        return [routes.router]

    def pages(self) -> Routers:
        from gateway.schedules import pages

        return [pages.router]
