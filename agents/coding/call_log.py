"""Keeps a program's words and tool calls in the journal, in the form that our own turns have."""

from typing import Any, NamedTuple

from pydantic_ai.messages import ModelResponse, ModelResponsePart, TextPart, ToolCallPart

from agents.journal import Journal
from agents.models.messages import response_entry
from agents.models.model_call import ModelAnswer
from store.journal_entries import (
    ApprovedEntry,
    ResponseEntry,
    ResultEntry,
    StartedEntry,
    StoredToolCall,
    of_type,
)


class OpenCalls(NamedTuple):
    """This turn's calls that have no result."""

    approved: list[StoredToolCall]  # and not begun
    others: list[StoredToolCall]


def open_calls(journal: Journal) -> OpenCalls:
    turn = journal.this_turn()
    finished = {entry.call for entry in of_type(ResultEntry, turn)}
    approved = {entry.call for entry in of_type(ApprovedEntry, turn)}
    approved -= {entry.call for entry in of_type(StartedEntry, turn)}
    calls = (call for entry in of_type(ResponseEntry, turn) for call in entry.tool_calls())
    unfinished = [call for call in calls if call.key not in finished]
    return OpenCalls(
        [call for call in unfinished if call.key in approved],
        [call for call in unfinished if call.key not in approved],
    )


def add_response(journal: Journal, model: str, response: ModelResponse) -> int:
    """Returns its step."""
    step = 1 + max((e.step for e in of_type(ResponseEntry, journal.this_turn())), default=0)
    journal.add(response_entry(response, step, ModelAnswer(response, model)))
    return step


def add_call(journal: Journal, model: str, text: str, name: str, arguments: dict[str, Any]) -> str:
    """`text` is what was said before it. Returns the call's key."""
    parts: list[ModelResponsePart] = [TextPart(text)] if text else []
    response = ModelResponse([*parts, ToolCallPart(name, arguments)])
    return f"{add_response(journal, model, response)}.0"
