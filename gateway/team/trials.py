"""A task for `check --online` to run an agent's sandbox in."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from tempfile import TemporaryDirectory

import migrations
from agents.config import Agent
from agents.sandbox.host_requests import TRIAL
from agents.tools.tool import ToolContext
from crewgate.message import INTERNAL, Address
from gateway.team.loading import Team
from store import tasks
from store.engine import open_store
from store.tasks import Origin


@asynccontextmanager
async def trial_context(team: Team, agent: Agent, name: str) -> AsyncIterator[ToolContext]:
    """With a database of its own, since a gateway may be running on the team's."""
    with TemporaryDirectory() as scratch:
        store = open_store(f"sqlite:///{scratch}/trial.db")
        try:
            migrations.upgrade(store.engine)
            origin = Origin(Address(INTERNAL, TRIAL, name), scope=TRIAL)
            task = await store.run(tasks.start, origin, turns=0, kind=TRIAL, agent=agent.id)
            yield ToolContext(team.config, team.crew.folder, agent, task, store)
        finally:
            await store.close()
