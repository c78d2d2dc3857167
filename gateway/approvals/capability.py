"""Takes answers to approvals and `ask_human`. `orchestration/questions.py` asks them both."""

from collections.abc import Iterable

from agents.tools.tool import Toolset
from gateway.approvals import messages
from gateway.approvals.commands import COMMANDS
from gateway.core.capability import Capability, Routers
from gateway.core.intake.arrivals import Arrival
from orchestration.crew import Crew
from orchestration.questions import AskHumanTool
from routing.bindings import RoutingDecision
from store.sql import Tx


class Approvals(Capability):
    commands = COMMANDS

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        return [AskHumanTool(crew)]

    def take_message(self, tx: Tx, arrival: Arrival) -> RoutingDecision | None:
        return messages.take(tx, arrival)

    def routes(self) -> Routers:
        from gateway.approvals import routes

        return [routes.router]

    def pages(self) -> Routers:
        from gateway.approvals import pages

        return [pages.router]
