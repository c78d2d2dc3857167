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
_NO_OPENING_TAG = re.compile(
    r"qwq|qwen3|r1\b|think|reason|minimax|deepseek-v3|glm|nemotron|exaone", re.IGNORECASE
)
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's word


def raw_text(response: ModelResponse) -> str:
    return "".join(part.content for part in response.parts if isinstance(part, TextPart))


def separated_text(response: ModelResponse) -> SeparatedAnswer:
    return strip_reasoning(raw_text(response), has_thinking_part=response.thinking is not None)


def visible_text(response: ModelResponse) -> str:
    return separated_text(response).answer


def visible_so_far(text: str, starts_thinking: bool, has_thinking_part: bool) -> str:
    """The visible text of an answer that is still being written."""
    separated = strip_reasoning(text, finished=False, has_thinking_part=has_thinking_part)
    unsure = starts_thinking and not (has_thinking_part or separated.opened or separated.unopened)
    return "" if unsure else separated.answer


def may_start_thinking(model: str) -> bool:
    """Guesses from its name whether a model reasons without an opening tag."""
    return bool(_NO_OPENING_TAG.search(model.partition("/")[2]))


def replayed(response: ModelResponse, author: str, reader: str, entry_id: int) -> ModelResponse:
    """An earlier response of the model `author`, in the form that the model `reader` accepts."""
    if author.partition("/")[0] != reader.partition("/")[0]:
        response = _translated(response, reader, entry_id)
    ids = [call.tool_call_id for call in response.tool_calls]
    if len(set(ids)) < len(ids):  # stored as the model wrote it, and refused by most
        parts = (
            replace(part, tool_call_id=f"call_{entry_id}_{n}")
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


def _translated(response: ModelResponse, reader: str, entry_id: int) -> ModelResponse:
    """Another provider's reasoning, signatures and ids mean nothing here, or are refused."""
    provider = reader.partition("/")[0]
    details = {"extra_content": _UNSIGNED} if "gemini" in reader.lower() else None
    parts: list[ModelResponsePart] = [TextPart(text)] if (text := visible_text(response)) else []
    parts += [
        ToolCallPart(
            call.tool_name,
            call.args,
            f"call_{entry_id}_{index}",
            provider_name=provider,
            provider_details=details,
        )
        for index, call in enumerate(response.tool_calls)
    ]
    return ModelResponse(parts, provider_name=provider)
