"""Tries a model or its key, for `check --online` and `connect model`."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic_ai.messages import ModelResponse

from agents.config import Agent
from agents.models.faults import dropped, fault_of
from agents.models.messages import as_messages
from agents.models.model_call import ModelCall
from agents.models.pool import Models
from agents.models.providers import SCRIPT
from crewgate.errors import TaskFailed
from crewgate.phrases import Reason
from store.journal_entries import Entry, InputEntry

START_SECONDS = 30.0


@dataclass
class TrialCalls:
    """Asks one model outside any task, so nothing is recorded."""

    models: Models
    name: str
    prompt: ModelCall
    start_timeout: float = START_SECONDS
    streams: bool = True

    def __post_init__(self) -> None:
        self.lengths = self.prompt.agent.answer_lengths()

    async def ask(self, entries: Sequence[Entry]) -> ModelResponse | Reason:
        """Like a turn, it tries again without streaming, or with a lower default `max_tokens`.

        It also forgives one dropped connection: llama-server closes a kept one after each stream.
        """
        messages, was_dropped = as_messages(entries, self.name, ()), False
        while True:
            try:
                return await self.models.remote(self.name).request(
                    self.prompt, messages, self.lengths[0], self.streams, self.start_timeout
                )
            except Exception as error:
                fault = fault_of(error, self.models.endpoint(self.name))
                if self.streams and fault.blames_streaming:
                    self.streams = False
                elif self.lengths[1:] and fault.blames_length(self.lengths[0]):
                    del self.lengths[0]
                elif dropped(error) and not was_dropped:
                    was_dropped = True
                else:
                    return fault.reason


async def check_model(models: Models, name: str) -> Reason | None:
    """Ask one short question. Returns what is wrong."""
    if name.startswith(f"{SCRIPT}/"):
        return None
    prompt = ModelCall(Agent(id="check"), "Answer in one word.")
    answer = await TrialCalls(models, name, prompt).ask([InputEntry("Hello")])
    return answer if isinstance(answer, Reason) else None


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
