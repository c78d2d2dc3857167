"""Tries each agent's models with the instructions, tools and caps that its first message meets."""

import asyncio
import time
from collections import defaultdict

from agents.budget.caps import caps_on
from agents.budget.config import show_tokens
from agents.budget.meter import worst_charge
from agents.budget.prices import TokenUsage
from agents.config import Agent
from agents.models import sizes
from agents.models.model_call import ModelCall
from agents.models.providers import SCRIPT
from agents.models.trial_turn import TrialResult, try_turn
from agents.output import OutputFormat
from agents.tools.tool import ToolContext
from channels.protocol import Finding
from crewgate.message import LOCAL, LOCAL_CHAT, Address
from gateway.core.runtime import Gateway
from gateway.evals.isolation import Isolation, scratch_gateway
from gateway.team.loading import Team
from orchestration.turn_input import chat_instructions
from store import tasks
from store.tasks import Origin, Task

_AT_ONCE = 4  # for each model; a local server gets one at a time


async def try_models(team: Team) -> list[Finding]:
    async with scratch_gateway(team, Isolation(), team.config.budget) as gateway:
        openings = await asyncio.gather(
            *(_first_call(gateway, agent) for agent in gateway.team.config.agents)
        )
    models = sorted({model for agent in team.config.agents for model in agent.models})
    found = await asyncio.gather(*(_try_model(team, model, openings) for model in models))
    return [finding for findings in found for finding in findings]


async def _first_call(gateway: Gateway, agent: Agent) -> tuple[Task, ModelCall]:
    """Only a gateway knows an agent's tools. The task is never run."""
    crew, address = gateway.team.crew, Address(LOCAL, agent.id, LOCAL_CHAT, "direct")
    origin = Origin(address, address.room)
    task = await gateway.store.run(tasks.start, origin, turns=0, agent=agent.id)
    if agent.runtime:  # its program brings the instructions and the tools
        return task, ModelCall(agent, crew.personas[agent.id])
    context = ToolContext(crew.config, crew.folder, agent, task, gateway.store)
    offer = await crew.toolbox.offer(context)
    form = OutputFormat.of(agent.output_format, agent.output_schema)
    parts = (crew.personas[agent.id], chat_instructions(crew, task), offer.brief, form.brief)
    return task, ModelCall(agent, "\n\n".join(filter(None, parts)), tuple(offer.tools.values()))


async def _try_model(
    team: Team, model: str, openings: list[tuple[Task, ModelCall]]
) -> list[Finding]:
    """Agents that fare alike share a line."""
    if model.startswith(f"{SCRIPT}/"):
        return [Finding(True, f"{model}: a script, so no model was tried")]
    models = team.crew.models
    places = asyncio.Semaphore(1 if models.endpoint(model).is_local else _AT_ONCE)

    async def attempt(task: Task, prompt: ModelCall) -> TrialResult:
        if refusal := _cap_in_the_way(team, model, task, prompt):
            return TrialResult(False, refusal)
        async with places:
            return await try_turn(models, model, prompt)

    users = [(task, prompt) for task, prompt in openings if model in prompt.agent.models]
    results = await asyncio.gather(*(attempt(*each) for each in users))
    alike = defaultdict(list)
    for (task, _), result in zip(users, results, strict=True):
        alike[result].append(task.agent)
    names = {result: f" ({', '.join(who)})" * (len(alike) > 1) for result, who in alike.items()}
    return [Finding(result.ok, f"{model}{who}: {result.text}") for result, who in names.items()]


def _cap_in_the_way(team: Team, model: str, task: Task, prompt: ModelCall) -> str:
    """A cap that cannot pay for one call at its worst, even with nothing spent."""
    most = TokenUsage(sizes.most_tokens(prompt, (), model, ()), prompt.agent.answer_lengths()[-1])
    worst = worst_charge(team.crew.models.state(model).pricing, most, now := time.time())
    for cap in caps_on(team.config, task, now):
        if worst.under(cap) > cap.limit:
            show = show_tokens if cap.account.unit == "tokens" else team.config.currency.show
            return (
                f"one call could cost {show(worst.under(cap))}, so the cap of {show(cap.limit)} "
                "would refuse every message. Raise it in `budget`, or lower `max_tokens`"
            )
    return ""
