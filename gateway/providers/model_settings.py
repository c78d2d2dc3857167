"""Warns of settings that an agent's model will not follow."""

from collections.abc import Iterator

from agents.models.temperatures import ignores_temperature
from gateway.core.capability import Capability
from gateway.team.loading import Team


class ModelSettings(Capability):
    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        agents = [agent for agent in team.config.agents if agent.temperature is not None]
        for model in dict.fromkeys(model for agent in agents for model in agent.models):
            if ignores_temperature(model, team.crew.models.endpoint(model)):
                who = ", ".join(agent.id for agent in agents if model in agent.models)
                yield f"{model} takes no `temperature`, so it has no effect there for {who}."
