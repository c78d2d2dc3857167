"""Normalises a model's response before it is stored, so that history is valid to replay."""

import json
import re
import secrets
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any, cast

from pydantic_ai.messages import ModelResponse, ModelResponsePart, TextPart, ToolCallPart

from agents.models.call_markup import calls_in_text
from agents.models.reasoning import visible_text
from crewgate.json_reader import TooDeep, well_formed

_NAME_ITSELF = re.compile(r"\s*(?:functions?[.:/]|tools?[.:/])?([\w-]*)", re.ASCII)
_AS_TOOL_RESULT = re.compile(r"<tool_response>\s*+(.+)</tool_response>", re.DOTALL)
_LONGEST_NAME = 64  # that the three APIs all accept


def normalized(
    response: ModelResponse, tools: Collection[str], used_ids: Iterable[str]
) -> ModelResponse:
    """Calls written as text become calls. Each has its own id, a valid name and plain arguments."""
    parts, answer = list(response.parts), visible_text(response)
    if found := calls_in_text(answer):
        # Some servers parse a call and leave its text in place too.
        written = [] if response.tool_calls else [ToolCallPart(*call) for call in found.calls]
        others = [part for part in parts if not isinstance(part, TextPart | ToolCallPart)]
        text = [TextPart(found.text)] if found.text else []
        parts = [*others, *text, *response.tool_calls, *written]
    elif not response.tool_calls:
        # A small model may answer in the wrapping that its chat template gave the tool's result.
        echoed = _AS_TOOL_RESULT.fullmatch(answer)
        return replace(response, parts=[TextPart(echoed[1].strip())]) if echoed else response
    taken = set(used_ids)

    def normalized_part(part: ModelResponsePart) -> ModelResponsePart:
        if not isinstance(part, ToolCallPart):
            return part
        is_new = part.tool_call_id and part.tool_call_id not in taken
        taken.add(call_id := part.tool_call_id if is_new else f"call_{secrets.token_hex(8)}")
        name = _name(part.tool_name, tools)
        call = cast(ToolCallPart[Any], part)
        arguments = _storable(_arguments(call.args))
        return replace(call, tool_name=name, args=arguments, tool_call_id=call_id)

    return replace(response, parts=list(map(normalized_part, parts)))


def _name(written: str, tools: Collection[str]) -> str:
    """Models add a namespace, change the case, or let a control token run into the name."""
    if written in tools:
        return written
    found = _NAME_ITSELF.match(written)
    bare = (found[1] if found else "")[:_LONGEST_NAME]
    return next((name for name in tools if name.lower() == bare.lower()), bare or "unnamed")


def _storable(arguments: str | dict[str, Any] | None) -> str | dict[str, Any] | None:
    """Arguments nested too deeply become an error text, which the turn refuses as broken JSON."""
    try:
        value = json.loads(arguments) if isinstance(arguments, str) else arguments
        repaired = well_formed(value)
    except (TooDeep, RecursionError):
        return str(TooDeep())
    except ValueError:
        return arguments
    return arguments if repaired is value else json.dumps(repaired, ensure_ascii=False)


def _arguments(written: str | dict[str, Any] | None) -> str | dict[str, Any] | None:
    """Some servers write no arguments as `null`, or encode the JSON twice."""
    if not isinstance(written, str) or written.lstrip().startswith("{"):
        return written
    try:
        value = json.loads(written.strip() or "null")
    except (ValueError, RecursionError):
        return written
    if value in (None, []):
        return "{}"
    return value if isinstance(value, str) else written
