"""What `crewgate check` says about coding agents."""

import asyncio
import shutil
from collections.abc import Iterator

from agents.coding.presets import find_program, preset_of, require_api
from agents.config import Agent
from agents.tools.tool import ToolError
from agents.tools.toolbox import is_confirmed, is_denied
from channels.protocol import Finding
from crewgate.errors import TaskFailed
from gateway.team.loading import Team

START_SECONDS = 120.0


def faults(team: Team, agent: Agent) -> Iterator[str]:
    try:
        require_api(agent, team.crew.models.endpoint(agent.model or "").wire_api)
    except TaskFailed as error:
        yield f"{agent.id}: {error}"
    try:
        find_program(agent, team.crew.folder)
    except TaskFailed as error:
        yield f"{agent.id}: {error}"


def lint(team: Team, agent: Agent) -> Iterator[str]:
    key = team.crew.models.endpoint(agent.model or "").api_key
    if agent.sandbox.mode == "off":
        yield f"{agent.id}: with no sandbox, its program can read your keys and get round its caps."
    for name, value in agent.env.items():
        if key and value.get_secret_value() == key:
            yield f"{agent.id}: `env.{name}` shows its program the model's key. It needs none."
    if is_denied(agent, "read") or is_confirmed(agent, "read"):
        yield f"{agent.id}: its program reads files without asking. Use `paths` to hide them."
    if agent.fallbacks:
        yield f"{agent.id}: its program uses only `model`, not `fallbacks`. Use `fallback_agent`."


async def try_program(team: Team, agent: Agent, one_at_a_time: asyncio.Lock) -> Finding:
    """Start it in the agent's sandbox and open a session. No model is called."""
    from agents.coding.home import session_home
    from agents.coding.program import Program
    from gateway.team.trials import trial_context

    preset = preset_of(agent)
    async with one_at_a_time, trial_context(team, agent, agent.id) as context:
        program = Program(context)
        try:
            async with asyncio.timeout(START_SECONDS):
                await program.start("")
                await program.open_session()
        except (TaskFailed, ToolError) as error:
            return Finding(False, f"{agent.id}: {error}")
        except TimeoutError:
            return Finding(
                False, f"{agent.id}: {program.name} opened no session in {START_SECONDS:g} s"
            )
        finally:
            await program.close()
            shutil.rmtree(session_home(context), ignore_errors=True)
    name = f"{program.name} {program.version}".strip()
    is_other = preset.version and program.version != preset.version
    tried = f" (crewgate was tried with {preset.version})" if is_other else ""
    return Finding(True, f"{agent.id}: {name} starts and opens a session{tried}")
