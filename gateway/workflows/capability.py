"""Workflow files, their runs, and the events and schedules that start them."""

from collections.abc import Iterable, Iterator, Mapping

from agents.tools.tool import Toolset
from channels.protocol import EventAccount
from gateway.core.admins import tell_admins
from gateway.core.capability import Capability
from gateway.core.intake.arrivals import EventArrival
from gateway.core.timers import run_on_schedule
from gateway.team.loading import Team
from gateway.workflows import events
from orchestration.crew import Crew, Kind
from orchestration.workflows import engine, jobs, library, triggers
from routing.bindings import Decision
from store.sql import Tx
from store.tasks import RUN


class Workflows(Capability):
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
            jobs.COMMAND: jobs.begin_command,
            events.HELD_EVENT: lambda tx, _, task: events.offer_again(tx, self.gateway.team, task),
        }

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        crew.tell_admins = lambda tx, text: tell_admins(
            tx, self.gateway.team, text, about="runs", every=0
        )
        return ()

    def take_event(self, tx: Tx, arrival: EventArrival) -> Decision | None:
        return events.take(tx, arrival)

    async def run(self) -> None:
        await run_on_schedule(self.gateway, triggers.fire_schedules)


FEATURE = Workflows
