"""Exactly what one model call was given."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import Field

from crewgate.errors import NotFoundError
from crewgate.phrases import Reason
from gateway.observability.traces import Shape, TracedModelCall, call_fields
from gateway.web.api import RowId
from gateway.web.dependencies import TheStore, TheTeam
from store import history
from store.sql import Tx

router = APIRouter(prefix="/api/v1", tags=["requests"])


class PromptPart(Shape):
    role: Literal["user", "assistant", "reasoning", "tool call", "tool result"]
    tool: str = ""
    text: str = Field(description="A picture stands as its type and size, in brackets.")


class CallPrompt(TracedModelCall):
    request: str
    task: int
    instructions: str
    tools: list[dict[str, Any]]
    messages: list[PromptPart]


@router.get("/calls/{call}")
async def read_call(call: RowId, store: TheStore, team: TheTeam) -> CallPrompt:
    """The instructions, tools and messages that a model call was sent."""
    return await store.read(_given, call, team.folder.path)


def _given(tx: Tx, call: int, team_folder: Path) -> CallPrompt:
    from agents.models.messages import rebuild_prompt

    if (row := history.call(tx, call)) is None:
        raise NotFoundError(
            Reason(f"There is no model call {call}.", f"没有编号为 {call} 的模型调用。")
        )
    prefix, messages = rebuild_prompt(tx, row, team_folder)
    parts = [shown for message in messages for part in message.parts for shown in _shown(part)]
    return CallPrompt.model_validate(call_fields(row) | prefix | {"messages": parts})


def _shown(part: Any) -> Iterator[PromptPart]:
    match part.part_kind:
        case "user-prompt":
            yield PromptPart(role="user", text=_text(part.content))
        case "text" if part.content:
            yield PromptPart(role="assistant", text=part.content)
        case "thinking" if part.content:
            yield PromptPart(role="reasoning", text=part.content)
        case "tool-call":
            yield PromptPart(role="tool call", tool=part.tool_name, text=part.args_as_json_str())
        case "tool-return":
            yield PromptPart(role="tool result", tool=part.tool_name, text=_text(part.content))


def _text(content: Any) -> str:
    pieces = [content] if isinstance(content, str) else content
    return "\n".join(
        each if isinstance(each, str) else f"[{each.media_type}, {len(each.data)} bytes]"
        for each in pieces
    )
