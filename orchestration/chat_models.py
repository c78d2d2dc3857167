"""The model that an admin chose for a chat with /model. It stands in for each agent's own."""

from agents.budget.prices import pricing_of
from agents.config import Agent
from agents.models.providers import PRESETS, SCRIPT
from crewgate.phrases import Reason
from orchestration.crew import Crew
from store import kv
from store.tasks import Task

CHAT_MODELS = kv.Namespace("chat models", str)  # by room


def fault_of_model(crew: Crew, model: str) -> Reason | None:
    """Why no chat can use it, as far as the team's files show."""
    config, (provider, _, name) = crew.config, model.partition("/")
    if not name or provider == SCRIPT or provider not in {*config.providers, *PRESETS}:
        return Reason(
            "write it as provider/model, with a built-in provider or one under `providers`",
            "请写成 provider/model，其中 provider 须为内置的，或已写在 `providers` 中",
        )
    if variable := (endpoint := crew.models.endpoint(model)).missing_variable:
        return Reason(f"{variable} is not set in .env", f".env 中没有设置 {variable}")
    is_capped = config.budget.has_cap or any(agent.budget.has_cap for agent in config.agents)
    if is_capped and pricing_of(config, endpoint, model) is None:
        return Reason(
            "its price is not known, so the caps could not count it; add it to `prices`",
            "价格未知，花费上限无法计算；请把它写入 `prices`",
        )
    return None


def usable(crew: Crew, model: str | None) -> str:
    """The model, or "" if a change to the team's files has put it out of use."""
    if not model:
        return ""
    is_usable = crew.part(_usable_by_model)
    if model not in is_usable:
        is_usable[model] = fault_of_model(crew, model) is None
    return model if is_usable[model] else ""


def _usable_by_model(crew: Crew) -> dict[str, bool]:
    return {}


def with_model(agent: Agent, model: str) -> Agent:
    return agent.model_copy(update={"model": model}) if model else agent


def agent_of(crew: Crew, task: Task) -> Agent:
    """The task's agent, with the model that its chat had when the task was claimed."""
    return with_model(crew.config.by_id[task.agent], task.attempt.model)
