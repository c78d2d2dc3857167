"""Notes, key-values, shared memory and the team context."""

from collections.abc import Iterable, Iterator
from functools import partial

from agents.memory.files import files_of
from agents.memory.tools import MemoryTools
from agents.tools.tool import Toolset
from agents.tools.toolbox import GROUPS, allows
from crewgate.errors import InputError
from crewgate.text import read_text
from gateway.core.capability import Capability, Routers
from gateway.memory.commands import COMMANDS
from gateway.team.loading import Team
from orchestration.crew import Crew
from orchestration.note_scopes import note_scope, personal_spaces


class Memory(Capability):
    commands = COMMANDS

    @classmethod
    def load(cls, team: Team) -> None:
        for writer in team.config.context.writers:
            team.config.require_agent(writer, "context", "writers")

    @classmethod
    def lint(cls, team: Team) -> Iterator[str]:
        for agent in team.config.agents:
            if agent.id in team.config.context.writers and not allows(agent, "kv_set"):
                yield f"{agent.id} is in context.writers but may not use kv_set. Allow that tool."
            if agent.shared_memory and not any(
                allows(agent, each) for each in GROUPS["group:memory"]
            ):
                yield f"{agent.id} has shared_memory but no memory tool. Allow group:memory."
        folder = team.crew.folder
        paths = {path for each in team.config.agents for path in files_of(folder, each).values()}
        for path in sorted(paths):
            try:
                read_text(path)
            except InputError as error:
                yield str(error)

    def toolsets(self, crew: Crew) -> Iterable[Toolset]:
        return [
            MemoryTools(partial(note_scope, crew.config), partial(personal_spaces, crew.config))
        ]

    def routes(self) -> Routers:
        from gateway.memory import routes

        return [routes.router]
