"""Requests that are sent only to see whether they are served. No answer is shown or acted on."""

from dataclasses import replace

from agents.journal import Journal
from agents.models.model_call import ModelCall

_PROBE = "probe"
_HARMLESS = "Answer only: OK"


def as_probe(prompt: ModelCall) -> ModelCall:
    return replace(prompt, purpose=_PROBE, on_text=None)


async def harmless_history(journal: Journal) -> Journal:
    """One that no provider can object to. If it fails too, the real history is not to blame."""
    return await journal.side_request(_PROBE, _HARMLESS)
