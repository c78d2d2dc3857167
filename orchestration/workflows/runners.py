"""`runners`: sandboxes that belong to no agent, for steps such as a deployment."""

from pydantic import Field

from agents.config import Agent
from agents.tools.config import Paths, Sandbox, Variables
from crewgate.schema import Section

_SHORTEST_SECRET = 8  # a shorter value, such as `true`, would be found all over a log


def runner_id(name: str) -> str:
    return f"runner.{name}"


class Runner(Section):
    paths: Paths = {}
    sandbox: Sandbox = Field(default_factory=Sandbox)
    env: Variables = {}

    def as_agent(self, name: str) -> Agent:
        """What the sandbox takes. No agent can have its id, and it inherits no `defaults`."""
        keys = {"paths": self.paths, "sandbox": self.sandbox, "env": self.env}
        return Agent(id="runner", name=name).model_copy(update=keys | {"id": runner_id(name)})

    def masked(self, output: str) -> str:
        """Agents and the chat read what its commands print."""
        values = {each.get_secret_value(): name for name, each in self.env.items()}
        for value in sorted(values, key=len, reverse=True):
            if len(value) >= _SHORTEST_SECRET:
                output = output.replace(value, f"[{values[value]}]")
        return output
