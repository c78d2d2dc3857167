"""What an agent can really do, once defaults, `allow`, `deny` and the services are applied."""

from pydantic import Field

from agents.config import Agent
from agents.files.policy import describe_paths
from agents.skills import skill_folders
from agents.tools.tool import ToolContext
from agents.tools.toolbox import allows, needs_approval
from crewgate.message import INTERNAL, Address
from gateway.observability.traces import Shape
from gateway.team.loading import Team
from store.engine import Store
from store.lanes import CHAT
from store.tasks import TURN, Origin, Task


class OfferedTool(Shape):
    name: str
    description: str
    needs_approval: bool


class Profile(Shape):
    id: str
    name: str
    description: str
    aliases: list[str]
    models: list[str] = Field(description="The first, then its fallbacks.")
    talks_to: list[str]
    tools: list[OfferedTool] = Field(description="Without those of its MCP servers.")
    mcp: list[str]
    skills: list[str]
    paths: dict[str, str] = Field(description="Beside the conversation's own folder.")
    commands: list[str] | None = Field(description="Null: any, if it has `exec`.")
    sandboxed: bool
    network: bool = Field(description="Whether its commands can reach the network.")
    network_hosts: list[str] | None = Field(description="The only hosts that they reach, if so.")
    memory: str
    shared_memory: list[str]


async def profile(store: Store, team: Team, agent: Agent) -> Profile:
    crew = team.crew
    offline = agent.model_copy(update={"mcp": ()})  # a look at the page must start no server
    context = ToolContext(crew.config, crew.folder, offline, _imagined_task(agent), store)
    tools = [
        OfferedTool(
            name=tool.name, description=tool.description, needs_approval=needs_approval(agent, tool)
        )
        for toolset in crew.toolbox.toolsets
        for tool in await toolset.tools(context)
        if allows(agent, tool.name, tool.group)
    ]
    sandboxed = agent.sandbox.mode != "off"
    return Profile.model_validate(
        dict(agent)
        | {
            "name": agent.label,
            "models": agent.models,
            "talks_to": crew.config.teammates[agent.id],
            "tools": sorted(tools, key=lambda tool: tool.name),
            "skills": list(skill_folders(crew.folder, agent)),
            "paths": describe_paths(agent),
            "sandboxed": sandboxed,
            "network": bool(agent.sandbox.network) or not sandboxed,
            "network_hosts": agent.sandbox.hosts,
        }
    )


def _imagined_task(agent: Agent) -> Task:
    """Kits list their tools for a task."""
    address = Address(INTERNAL, "profile", agent.id)
    blank = dict.fromkeys(Task.__slots__, None) | {"id": 0, "payload": "{}"}
    known = {"kind": TURN, "agent": agent.id, "origin": Origin(address, address.room, source=CHAT)}
    return Task(**blank | known)  # type: ignore[arg-type]
