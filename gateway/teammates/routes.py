"""What each agent is doing; stop and start one."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from gateway.chat.routes import find_agent
from gateway.teammates.profiles import Profile, profile
from gateway.web.dependencies import TheAdmin, TheStore, TheTeam
from orchestration import agent_pause
from store import audit, tasks
from store.sql import Tx

router = APIRouter(prefix="/api/v1/agents", tags=["agents"])

Duty = Literal["idle", "working", "stopped"]


class AgentStatus(BaseModel):
    id: str
    name: str
    model: str
    state: Duty
    running: int
    queued: int
    waiting: int


@router.get("")
async def statuses(store: TheStore, team: TheTeam) -> list[AgentStatus]:
    """Each agent, and how many tasks it has."""

    def read(tx: Tx) -> list[AgentStatus]:
        load, stopped = tasks.load_by_agent(tx), agent_pause.stopped_agents(tx)

        def state_of(agent: str) -> Duty:
            if agent in stopped:
                return "stopped"
            return "working" if load[agent, "running"] else "idle"

        return [
            AgentStatus(
                id=agent.id,
                name=agent.label,
                model=agent.models[0],
                state=state_of(agent.id),
                running=load[agent.id, "running"],
                queued=load[agent.id, "queued"] + load[agent.id, "ready"],
                waiting=load[agent.id, "waiting"],
            )
            for agent in team.config.agents
        ]

    return await store.read(read)


@router.get("/{agent}")
async def describe(agent: str, store: TheStore, team: TheTeam) -> Profile:
    """Its models, teammates, and effective tools and paths."""
    return await profile(store, team, team.config.by_id[find_agent(team, agent)])


@router.post("/{agent}/stop", status_code=204)
async def stop(agent: str, who: TheAdmin, store: TheStore, team: TheTeam) -> None:
    """Its running turns finish; later ones wait until it is started."""
    await store.run(agent_pause.stop_agent, found := find_agent(team, agent))
    await store.run(audit.record, who.name, "agent.stop", found)


@router.post("/{agent}/start", status_code=204)
async def start(agent: str, who: TheAdmin, store: TheStore, team: TheTeam) -> None:
    """Let a stopped agent work again, from where it was."""
    await store.run(agent_pause.start_agent, found := find_agent(team, agent))
    await store.run(audit.record, who.name, "agent.start", found)
