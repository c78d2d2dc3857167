"""Workflow files, their runs, and the events and schedules that start them."""

from collections.abc import Iterator, Mapping

from channels.protocol import EventAccount
from gateway.core.capability import Capability, Routers
from gateway.core.changes import Changes
from gateway.core.intake.arrivals import EventArrival
from gateway.core.timers import run_on_schedule
from gateway.team.loading import CurrentTeam, Team
from gateway.workflows import events
from gateway.workflows.commands import COMMANDS
from orchestration.crew import Kind
from orchestration.workflows import engine, jobs, library, triggers
from routing.bindings import RoutingDecision
from store.engine import Store
from store.sql import Tx
from store.tasks import RUN


class Workflows(Capability):
    commands = COMMANDS

    def __init__(self, store: Store, current: CurrentTeam, changes: Changes) -> None:
        self._store, self._current, self._changes = store, current, changes

    @classmethod
    def load(cls, team: Team) -> None:
        team.crew.part(library.workflows)

    @classmethod
    def faults(cls, team: Team) -> Iterator[str]:
        for name in team.crew.part(library.read_library).faults:
            yield library.fault_of_workflow(team.crew, name)

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        yield from library.warnings(team.crew)
        sources = {
            source
            for channel, name, account in team.config.accounts()
            if isinstance(account, EventAccount)
            for source in triggers.source_names(channel, name)
        }
        for name, graph in team.crew.part(library.workflows).items():
            if (source := graph.workflow.trigger.webhook) and source not in sources:
                yield f"workflows/{name} waits for `{source}`, which is not enabled in `channels`."

    def kinds(self) -> Mapping[str, Kind]:
        return {
            RUN: engine.advance,
            jobs.CHECK: jobs.begin_check,
            jobs.FIND_MERGE: jobs.begin_check,
            jobs.COMMAND: jobs.begin_command,
            events.HELD_EVENT: lambda tx, _, task: events.offer_again(tx, self._current.team, task),
        }

    def take_event(self, tx: Tx, arrival: EventArrival) -> RoutingDecision | None:
        return events.take(tx, arrival)

    async def run(self) -> None:
        await run_on_schedule(self._store, self._current, self._changes, triggers.fire_schedules)

    def routes(self) -> Routers:
        from gateway.workflows import routes

        return [routes.router]

    def pages(self) -> Routers:
        from gateway.workflows import pages

        return [pages.router]
