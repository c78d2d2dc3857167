"""Ollama drops what does not fit its window without an error, and that is often 4,096 tokens."""

import time
from typing import Any

from agents.models.faults import unsent
from agents.models.providers import PRESETS, SCRIPT, Endpoint

LOAD_SECONDS = 30.0
_ALWAYS_FITS = 1500  # tokens; its smallest default window is 2,048
_ASK_SECONDS = 3.0
_PAUSE = 60.0  # before asking again a server that did not state its window


class OllamaProbe:
    """Finds out whether Ollama serves a model, and with what window."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.is_ollama, self._ask_at = _known_as(endpoint), 0.0

    def is_due(self, tokens: int) -> bool:
        is_worth_it = tokens > _ALWAYS_FITS if self.is_ollama is None else self.is_ollama
        return is_worth_it and time.monotonic() >= self._ask_at

    async def window(self, client: Any, model: str) -> int | None:
        from openai import OpenAIError

        window = None
        try:
            self.is_ollama = self.is_ollama or await _is_ollama(client)
            window = await _served_window(client, model) if self.is_ollama else None
        except OpenAIError as error:  # the call that follows reports what is wrong
            if unsent(error):
                return None
        self._ask_at = time.monotonic() + _PAUSE
        return window


def _known_as(endpoint: Endpoint) -> bool | None:
    """Whether it is Ollama, or None if only the server can tell."""
    if endpoint.api == "anthropic" or endpoint.name == SCRIPT:
        return False
    if endpoint.dialect == "ollama":
        return True
    preset = PRESETS.get(endpoint.name)
    return False if preset and preset.base_url == endpoint.base_url else None


async def _is_ollama(client: Any) -> bool:
    """Raises the SDK's errors, unless the server has answered that it knows no such request."""
    from openai import APIStatusError

    try:
        listed = await client.get("../api/ps", cast_to=object, options={"timeout": _ASK_SECONDS})
    except APIStatusError as error:
        if error.status_code >= 500:
            raise
        return False
    except ValueError:  # no JSON
        return False
    return isinstance(listed, dict) and "models" in listed


async def _served_window(client: Any, model: str) -> int | None:
    """Ollama states it only for a loaded model, and a request with no prompt loads one.

    None if its version does not say. Raises the SDK's errors.
    """
    options = {"timeout": LOAD_SECONDS}
    load = {"model": model, "stream": False}
    await client.post("../api/generate", body=load, cast_to=object, options=options)
    match await client.get("../api/ps", cast_to=object, options=options):
        case {"models": list(loaded)}:
            names = (model.lower(), f"{model}:latest".lower())
            for each in loaded:
                match each:
                    case {"name": str(name), "context_length": int(window)} if (
                        name.lower() in names
                    ):
                        return window or None
    return None
