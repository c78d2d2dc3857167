"""The configuration as far as tasks need it."""

from typing import Self

from pydantic import model_validator

from agents.config import Agent, AgentsConfig
from crewgate.message import Sender
from crewgate.phrases import Reason
from crewgate.schema import Invalid
from orchestration.workflows.definition import Name
from orchestration.workflows.runners import Runner
from routing.config import RoutingConfig


class CrewConfig(AgentsConfig, RoutingConfig):
    runners: dict[Name, Runner] = {}

    @model_validator(mode="after")
    def _bindings_name_agents(self) -> Self:
        for index, binding in enumerate(self.bindings):
            for agent in binding.agents:
                self.require_agent(agent, "bindings", index, "llm" if binding.llm else "agent")
        for index, person in enumerate(self.people):
            if self.people_by_name[person.name] is not person:
                message = Reason(
                    "two people have this name; give each their own, or merge their ids",
                    "有两个人用了这个名字，请分别起名，或合并他们的 id",
                )
                raise Invalid(message, "people", index, "name")
            for agent in person.agents or ():
                self.require_agent(agent, "people", index, "agents")
        return self

    @property
    def sandbox_users(self) -> tuple[Agent, ...]:
        return (*self.agents, *(runner.as_agent(name) for name, runner in self.runners.items()))

    def timezone_of(self, channel: str, sender: Sender | None) -> str:
        """The person's own time zone, else the team's."""
        person = self.person(channel, sender) if sender else None
        return (person.timezone if person else None) or self.timezone
