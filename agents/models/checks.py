"""Tries a model or its key, for `crewgate check --online`."""

from agents.config import Agent
from agents.models.faults import fault_of
from agents.models.messages import as_messages
from agents.models.model_call import ModelCall
from agents.models.pool import Models
from agents.models.providers import SCRIPT
from crewgate.errors import TaskFailed
from crewgate.phrases import Reason
from store.journal_entries import InputEntry


async def check_model(models: Models, name: str, agent: Agent | None = None) -> Reason | None:
    """Ask one short question with the agent's settings, outside any task. Returns what is wrong.

    Like a turn, it tries again without streaming, or with a lower default `max_tokens`.
    """
    if name.startswith(f"{SCRIPT}/"):
        return None
    prompt = ModelCall(agent or Agent(id="check"), "Answer in one word.")
    messages = as_messages([InputEntry("Hello")], name, ())
    lengths, stream = prompt.agent.answer_lengths(), True
    while True:
        try:
            await models.remote(name).request(
                prompt, messages, lengths[0], stream, start_timeout=30
            )
        except Exception as error:
            fault = fault_of(error, models.endpoint(name))
            if stream and fault.blames_streaming:
                stream = False
            elif lengths[1:] and fault.blames_length(lengths[0]):
                del lengths[0]
            else:
                return fault.reason
        else:
            return None


async def check_key(models: Models, name: str) -> str | None:
    """The same for a model that does not chat. Asking for the provider's list costs nothing."""
    offered = await offered_models(models, name)
    return offered.en if isinstance(offered, Reason) else None


async def offered_models(models: Models, provider: str) -> list[str] | Reason:
    """The provider's list, which is empty if it keeps none; or what is wrong."""
    try:
        return [
            each.id for each in (await models.client(provider).models.list(timeout=30)).data or ()
        ]
    except TaskFailed as error:
        return error.reason
    except Exception as error:
        has_no_list = getattr(error, "status_code", None) in (404, 405)
        return [] if has_no_list else fault_of(error, models.endpoint(provider)).reason
