"""Tries a model or its key, for `crewgate check --online`."""

from agents.config import Agent
from agents.models.faults import fault_of
from agents.models.messages import as_messages
from agents.models.model_call import ModelCall
from agents.models.pool import Models
from agents.models.providers import SCRIPT
from crewgate.errors import TaskFailed
from store.journal_entries import InputEntry


async def check_model(models: Models, name: str, agent: Agent | None = None) -> str | None:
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
                return fault.reason.en
        else:
            return None


async def check_key(models: Models, name: str) -> str | None:
    """The same for a model that does not chat. Asking for the provider's list costs nothing."""
    try:
        await models.client(name).models.list(timeout=30)
    except TaskFailed as error:
        return str(error)
    except Exception as error:
        if getattr(error, "status_code", None) not in (404, 405):  # not every server has a list
            return fault_of(error, models.endpoint(name)).reason.en
    return None
