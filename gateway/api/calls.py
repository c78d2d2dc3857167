"""Exactly what one model call was given."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import Field

from crewgate.errors import NotFoundError
from gateway.api import RowId, TheGateway
from gateway.insight.traces import ModelCall, Shape, call_fields
from store import history
from store.sql import Tx

router = APIRouter(prefix="/api/v1", tags=["requests"])


class Part(Shape):
    role: Literal["user", "assistant", "reasoning", "tool call", "tool result"]
    tool: str = ""
    text: str = Field(description="A picture stands as its type and size, in brackets.")


class Given(ModelCall):
    request: str
    task: int
    instructions: str
    tools: list[dict[str, Any]]
    messages: list[Part]


@router.get("/calls/{call}")
async def read_call(call: RowId, gateway: TheGateway) -> Given:
    """The instructions, tools and messages that a model call was sent."""
    return await gateway.store.read(_given, call, gateway.folder.path)


def _given(tx: Tx, call: int, team_folder: Path) -> Given:
    from agents.models.messages import given_to

    if (row := history.call(tx, call)) is None:
        raise NotFoundError(f"There is no model call {call}.")
    prefix, messages = given_to(tx, row, team_folder)
    parts = [shown for message in messages for part in message.parts for shown in _shown(part)]
    return Given.model_validate(call_fields(row) | prefix | {"messages": parts})


def _shown(part: Any) -> Iterator[Part]:
    match part.part_kind:
        case "user-prompt":
            yield Part(role="user", text=_text(part.content))
        case "text" if part.content:
            yield Part(role="assistant", text=part.content)
        case "thinking" if part.content:
            yield Part(role="reasoning", text=part.content)
        case "tool-call":
            yield Part(role="tool call", tool=part.tool_name, text=part.args_as_json_str())
        case "tool-return":
            yield Part(role="tool result", tool=part.tool_name, text=_text(part.content))


def _text(content: Any) -> str:
    pieces = [content] if isinstance(content, str) else content
    return "\n".join(
        each if isinstance(each, str) else f"[{each.media_type}, {len(each.data)} bytes]"
        for each in pieces
    )
