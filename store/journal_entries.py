"""The kinds of journal entry, and how each is stored as JSON."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from store.sql import as_json


@dataclass(slots=True, kw_only=True)
class Entry:
    kind: ClassVar[str]
    task: int = 0
    turn: int = 0
    id: int = 0  # set when it is stored


@dataclass(slots=True)
class TextEntry(Entry):
    """An entry whose text is sent to the model."""

    text: str
    images: Sequence[str] = ()


@dataclass(slots=True)
class InputEntry(TextEntry):
    """What an agent is told at the start of a turn."""

    kind = "input"
    spans: Sequence[Sequence[Any]] = ()  # the fields of a `TextSpan` for each message in the text
    seen: int = 0  # the id of the last chat message that it covers
    today: str = ""
    stopped: Sequence[int] = ()  # the stopped tasks that the agent has been told of
    results: bool = False  # it holds teammates' answers
    preface: int = 0  # the length of the time, place and notes that the text starts with
    notes: Sequence[str] = ()  # the keys of the notes that it shows
    deleted_notes: Sequence[str] = ()  # and of those that it takes back


@dataclass(slots=True)
class SteeringEntry(InputEntry):
    """What an agent is told in the middle of a turn: people's messages, or a note."""

    kind = "steering"
    joined: Sequence[int] = ()  # the messages' tasks
    messages: Sequence[int] = ()  # their ids in the transcript


@dataclass(slots=True)
class AsideEntry(InputEntry):
    """A side request that is put after a history, and never becomes part of it."""

    kind = "aside"
    history: str = ""
    last: int = 0  # that history's newest entry at the time
    before: int = 0  # it is sent only up to this entry

    def after(self, entries: Sequence[Entry]) -> list[Entry]:
        always = SummaryEntry | OmissionEntry
        return [*(e for e in entries if e.id < self.before or isinstance(e, always)), self]


@dataclass(slots=True)
class RepairEntry(TextEntry):
    """Tells the model what was wrong with its last response."""

    kind = "repair"
    fault: Literal["", "repetition", "markup", "schema", "mention"] = ""


@dataclass(slots=True)
class SummaryEntry(TextEntry):
    kind = "summary"
    first_kept: int = 0  # it replaces all entries with a lower id
    clip: int | None = None  # the most characters to send of each earlier result that is kept
    seen: int = 0
    messages: Sequence[int] = ()  # those after `seen` that steered a turn


@dataclass(slots=True, kw_only=True)
class ResultEntry(TextEntry):
    kind = "result"
    call: str  # a `StoredToolCall.key`
    status: Literal["done", "failed", "cut_off", "skipped"] = "done"
    waited: bool = False  # the call polled, so repeating it is not a loop


@dataclass(slots=True)
class StartedEntry(Entry):
    """A tool call with side effects has begun."""

    kind = "started"
    call: str


@dataclass(slots=True)
class ApprovedEntry(Entry):
    """A person has allowed a tool call."""

    kind = "approved"
    call: str


class StoredToolCall(NamedTuple):
    key: str  # "<step>.<index>", since some servers reuse their ids
    id: str
    name: str
    arguments: str | dict[str, Any]


@dataclass(slots=True)
class ResponseEntry(Entry):
    kind = "response"
    step: int
    model: str
    message: dict[str, Any]  # pydantic-ai's `ModelResponse` as JSON, with its reasoning
    images_refused: bool = False  # the model answered only without the earlier images
    left_out: bool = False  # set by an omission; never stored
    # The `ModelResponse` itself, kept by whoever first makes it.
    parsed: Any = field(default=None, init=False, compare=False, repr=False)

    def tool_calls(self) -> list[StoredToolCall]:
        parts = (part for part in self.message["parts"] if part["part_kind"] == "tool-call")
        return [
            StoredToolCall(f"{self.step}.{n}", p["tool_call_id"], p["tool_name"], p.get("args", ""))
            for n, p in enumerate(parts)
        ]


@dataclass(slots=True)
class OmissionEntry(Entry):
    """Keeps parts of earlier entries out of all later prompts."""

    kind = "omission"
    out: Sequence[str]  # each is a `HistoryPart.key`
    told: str = ""  # how the chat's notice named them


@dataclass(slots=True)
class TrialEntry(OmissionEntry):
    """An omission for one model call. Only that call's trace loads it."""

    kind = "trial"


_PLAIN = (InputEntry, RepairEntry, SummaryEntry, ResultEntry, StartedEntry, ApprovedEntry)
_TYPES: dict[str, type[Entry]] = {
    each.kind: each for each in (*_PLAIN, SteeringEntry, AsideEntry, OmissionEntry, TrialEntry)
}
_BODY_FIELDS = {kind: fields(each)[len(fields(Entry)) :] for kind, each in _TYPES.items()}
_decode = json.JSONDecoder().raw_decode  # quicker than `loads`, and every turn loads a history
E = TypeVar("E", bound=Entry)


def of_type(wanted: type[E], entries: Iterable[Entry]) -> list[E]:
    return [entry for entry in entries if isinstance(entry, wanted)]


def body_json(entry: Entry) -> str:
    """A field that has its default value is not stored."""
    if isinstance(entry, ResponseEntry):
        body = entry.message | {"step": entry.step, "model": entry.model}
        if entry.images_refused:
            body["blind"] = True
    else:
        body = {
            each.name: value
            for each in _BODY_FIELDS[entry.kind]
            if (value := getattr(entry, each.name)) != each.default
        }
        if isinstance(entry, SummaryEntry):
            body["from"] = body.pop("first_kept", 0)
    return as_json(body)


def parse_entry(task: int, turn: int, kind: str, text: str, id: int) -> Entry:
    body = _decode(text)[0]
    if kind == "response":
        step, model, refused = body.pop("step"), body.pop("model"), body.pop("blind", False)
        return ResponseEntry(step, model, body, refused, task=task, turn=turn, id=id)
    if kind == "summary":
        body["first_kept"] = body.pop("from")
    return _TYPES[kind](task=task, turn=turn, id=id, **body)
