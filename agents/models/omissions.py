"""Splits a history into parts, so that those a provider refuses can be left out singly."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from store.journal_entries import (
    Entry,
    InputEntry,
    OmissionEntry,
    RepairEntry,
    ResponseEntry,
    ResultEntry,
    SummaryEntry,
    TextEntry,
)

PartKind = Literal[
    "message", "joined", "remark", "answer", "response", "result", "repair", "summary", "notes"
]

LEFT_OUT = "[Left out: the model's provider refused this, for its content or its size.]"


class TextSpan(NamedTuple):
    """Where one part lies in an entry's `text`, and how many of the entry's `images` it brought."""

    kind: PartKind
    start: int
    end: int
    who: str = ""
    images: int = 0


@dataclass(frozen=True, slots=True)
class HistoryPart:
    key: str
    entry: Entry
    span: TextSpan


def remaining_parts(entries: Sequence[Entry]) -> list[HistoryPart]:
    out = _left_out(entries)
    return [part for entry in entries for part in _parts(entry) if part.key not in out]


def without_omitted(entries: list[Entry]) -> list[Entry]:
    """The entries without their omitted parts. An earlier turn with no parts left is dropped."""
    if not (out := _left_out(entries)):
        return entries
    remaining = [p.entry for p in remaining_parts(entries) if not isinstance(p.entry, SummaryEntry)]
    turns = {(each.task, each.turn) for each in (entries[-1], *remaining)}
    return [
        _without(entry, out)
        for entry in entries
        if (entry.task, entry.turn) in turns or isinstance(entry, SummaryEntry)
    ]


def _left_out(entries: Sequence[Entry]) -> set[str]:
    return {key for e in entries if isinstance(e, OmissionEntry) for key in e.out}


def _parts(entry: Entry) -> list[HistoryPart]:
    return [
        HistoryPart(f"{entry.id}.{index}", entry, span) for index, span in enumerate(_spans(entry))
    ]


def _spans(entry: Entry) -> list[TextSpan]:
    match entry:
        case SummaryEntry():
            ends = accumulate((len(line) + 1 for line in entry.text.split("\n")), initial=0)
            return [TextSpan("summary", a, b - 1) for a, b in pairwise(ends) if b - 1 > a]
        case InputEntry():
            whole = TextSpan("message", 0, len(entry.text), images=len(entry.images))
            return [TextSpan(*each) for each in entry.spans] or [whole]
        case ResultEntry():
            return [TextSpan("result", 0, len(entry.text), images=len(entry.images))]
        case RepairEntry():
            return [TextSpan("repair", 0, len(entry.text))]
        case ResponseEntry():
            return [TextSpan("response", 0, 0)]
    return []


def _without(entry: Entry, out: Collection[str]) -> Entry:
    parts = _parts(entry)
    gone = [part.span for part in parts if part.key in out]
    if gone and isinstance(entry, ResponseEntry):
        return replace(entry, message={"parts": [], "usage": {}}, left_out=True)
    if not gone or not isinstance(entry, TextEntry):
        return entry
    if len(gone) == len(parts):
        return replace(entry, text="" if isinstance(entry, SummaryEntry) else LEFT_OUT, images=())
    text, at = "", 0
    for span in gone:
        between, at = entry.text[at : span.start], span.end
        if between.strip() or not text:  # neighbours share one mark
            text += between + LEFT_OUT
    owners = [part.key for part in parts for _ in range(part.span.images)]
    images = [i for i, key in zip(entry.images, owners, strict=False) if key not in out]
    return replace(entry, text=text + entry.text[at:], images=images)
