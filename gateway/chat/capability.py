"""Turns, routing by a model, and delegation."""

from collections.abc import Iterable, Iterator, Mapping

from agents.models.providers import SCRIPT, endpoint
from agents.models.script import load_script, script_file
from agents.tools.tool import Toolset
from crewgate.schema import Invalid
from gateway.chat.commands import COMMANDS
from gateway.chat.model_command import MODEL, SWITCH_MODEL, begin_switch
from gateway.core.capability import Capability, Routers
from gateway.team.loading import Team
from orchestration.crew import Crew, Kind
from orchestration.delegation import DelegationTools
from store.tasks import ROUTE, TURN

_LONGEST_PERSONA = 2000


def _models(team: Team) -> list[tuple[str, str]]:
    names = {name for agent in team.config.agents for name in agent.models}
    return [(name.partition("/")[0], name.partition("/")[2]) for name in sorted(names)]


def _lines_for_nobody(team: Team, script: str) -> Iterator[str]:
    for index, line in enumerate(load_script(team.crew.folder, script).replies):
        for name in line.agent:
            try:
                team.config.require_agent(name)
            except Invalid as error:
                file = script_file(team.crew.folder, script)
                yield file.point_at(("replies", index, "agent"), error.reason.en)


class Conversation(Capability):
    commands = (*COMMANDS, MODEL)

    @classmethod
    def load(cls, team: Team) -> None:
        for provider, model in _models(team):
            if provider == SCRIPT:
                load_script(team.crew.folder, model)

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        for provider, model in _models(team):
            where = endpoint(provider, team.config.providers.get(provider), team.crew.variables)
            if where.missing_variable:
                yield f"{provider}/{model} has no key. Add {where.missing_variable}=... to .env."
            if provider == SCRIPT:
                yield from _lines_for_nobody(team, model)
        for agent, persona in team.crew.personas.items():
            if len(persona) > _LONGEST_PERSONA:
                yield (
                    f"{agent}'s persona has {len(persona):,} characters, and is sent with every "
                    f"call. Keep it within {_LONGEST_PERSONA:,}; move the detail into skills."
                )

    def kinds(self) -> Mapping[str, Kind]:
        from orchestration.llm_routing import begin_routing
        from orchestration.turns import begin_turn

        return {TURN: begin_turn, ROUTE: begin_routing, SWITCH_MODEL: begin_switch}

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        return [DelegationTools(crew)]

    def routes(self) -> Routers:
        from gateway.chat import agent_runs, routes

        return [routes.router, agent_runs.router]

    def pages(self) -> Routers:
        from gateway.chat import pages

        return [pages.router]
