"""Keeps a model's reasoning out of what people read, and gives it back to those that need it."""

import re
from dataclasses import replace

from pydantic_ai.messages import (
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
)

from agents.models.think_tags import SeparatedAnswer, strip_reasoning

# Families whose chat templates may open the reasoning for them.
_OPENS_UNSEEN = re.compile(
    r"qwq|qwen3|r1\b|think|reason|minimax|deepseek-v3|glm|nemotron|exaone", re.IGNORECASE
)
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's word


def raw_text(response: ModelResponse) -> str:
    return "".join(part.content for part in response.parts if isinstance(part, TextPart))


def sifted_text(response: ModelResponse) -> SeparatedAnswer:
    return strip_reasoning(raw_text(response), reasoned_apart=response.thinking is not None)


def visible_text(response: ModelResponse) -> str:
    return sifted_text(response).answer


def visible_so_far(text: str, starts_thinking: bool, reasoned_apart: bool) -> str:
    """Of an answer that is still being written."""
    sifted = strip_reasoning(text, finished=False, reasoned_apart=reasoned_apart)
    unsure = starts_thinking and not (reasoned_apart or sifted.opened or sifted.unopened)
    return "" if unsure else sifted.answer


def may_start_thinking(model: str) -> bool:
    """A guess, for a model not yet heard, at whether it reasons without an opening tag."""
    return bool(_OPENS_UNSEEN.search(model.partition("/")[2]))


def replayed(response: ModelResponse, author: str, reader: str, mark: int) -> ModelResponse:
    """An earlier response of the model `author`, in the form that the model `reader` accepts."""
    if author.partition("/")[0] != reader.partition("/")[0]:
        response = _translated(response, reader, mark)
    ids = [call.tool_call_id for call in response.tool_calls]
    if len(set(ids)) < len(ids):  # stored as the model wrote it, and refused by most
        parts = (
            replace(part, tool_call_id=f"call_{mark}_{n}")
            if isinstance(part, ToolCallPart)
            else part
            for n, part in enumerate(response.parts)
        )
        response = replace(response, parts=list(parts))
    name = reader.lower()
    wants_field = "deepseek" in name or "kimi" in name or "moonshot" in name
    if wants_field and response.tool_calls and not response.thinking:
        # They refuse a tool call without the field, and Kimi takes an empty one for none.
        blank = "" if "deepseek" in name else " "
        nothing = ThinkingPart(blank, id="reasoning_content", provider_name=response.provider_name)
        return replace(response, parts=[nothing, *response.parts])
    return response


def _translated(response: ModelResponse, reader: str, mark: int) -> ModelResponse:
    """Another provider's reasoning, signatures and ids mean nothing here, or are refused."""
    provider = reader.partition("/")[0]
    details = {"extra_content": _UNSIGNED} if "gemini" in reader.lower() else None
    parts: list[ModelResponsePart] = [TextPart(text)] if (text := visible_text(response)) else []
    parts += [
        ToolCallPart(
            call.tool_name,
            call.args,
            f"call_{mark}_{index}",
            provider_name=provider,
            provider_details=details,
        )
        for index, call in enumerate(response.tool_calls)
    ]
    return ModelResponse(parts, provider_name=provider)
