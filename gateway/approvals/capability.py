"""Takes answers to approvals and `ask_human`. `orchestration/questions.py` asks them both."""

from collections.abc import Iterable

from agents.tools.tool import Toolset
from crewgate.phrases import Reason
from gateway.approvals import answers
from gateway.approvals.commands import COMMANDS
from gateway.core.capability import Capability, Routers
from gateway.core.intake.arrivals import Arrival
from orchestration.crew import Crew
from orchestration.payloads import QuestionPayload
from orchestration.questions import AskHumanTool
from routing.bindings import RoutingDecision
from store.sql import Tx

_ANSWER = "answer"


class Approvals(Capability):
    commands = COMMANDS

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        return [AskHumanTool(crew)]

    def take_message(self, tx: Tx, arrival: Arrival) -> RoutingDecision | None:
        if awaited := answers.awaited_question(tx, arrival):
            answers.answer(tx, arrival, awaited.id, "", arrival.text)  # the agent will respond
            return RoutingDecision(
                (),
                _ANSWER,
                Reason(f"it follows question {awaited.id}", f"它是对问题 {awaited.id} 的补充"),
            )
        if (question := answers.replied_question(tx, arrival)) is None:
            return None
        if all(copy.tier != _ANSWER for copy in arrival.copies):
            if question.state != "waiting" and not QuestionPayload.of(question).choices:
                return None  # an afterthought, for the agent that asked
            arrival.answer(tx, answers.answer(tx, arrival, question.id, "", arrival.text))
        return RoutingDecision(
            (),
            _ANSWER,
            Reason(f"it replies to question {question.id}", f"它回复的是问题 {question.id}"),
        )

    def routes(self) -> Routers:
        from gateway.approvals import routes

        return [routes.router]

    def pages(self) -> Routers:
        from gateway.approvals import pages

        return [pages.router]
