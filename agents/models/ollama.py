"""Ollama drops what does not fit its window without an error, and that is often 4,096 tokens."""

from typing import Any

LOAD_SECONDS = 30.0


async def served_window(client: Any, model: str) -> int | None:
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
