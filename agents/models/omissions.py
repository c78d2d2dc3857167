"""A history as parts that can be left out singly, and what a model is shown without them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

from store.journal import OMISSION, SUMMARY, TRIAL, Entry

Kind = Literal["message", "joined", "remark", "answer", "response", "result", "repair", "summary"]

LEFT_OUT = "[Left out: the model's provider refused this, for its content or its size.]"


class Span(NamedTuple):
    """Where one part lies in an entry's `text`, and how many of the entry's `images` it brought."""

    kind: Kind
    start: int
    end: int
    who: str = ""
    images: int = 0


@dataclass(frozen=True, slots=True)
class Part:
    key: str
    entry: Entry
    span: Span


def parts_shown(entries: Sequence[Entry]) -> list[Part]:
    out = _left_out(entries)
    return [part for entry in entries for part in _parts(entry) if part.key not in out]


def shown(entries: list[Entry]) -> list[Entry]:
    """The entries without what is left out. An earlier turn of which nothing remains goes whole."""
    if not (out := _left_out(entries)):
        return entries
    turns = {(each.task, each.turn) for each in (entries[-1], *_with_parts(entries, out))}
    return [
        _without(entry, out)
        for entry in entries
        if (entry.task, entry.turn) in turns or entry.kind == SUMMARY
    ]


def _left_out(entries: Sequence[Entry]) -> set[str]:
    return {key for e in entries if e.kind in (OMISSION, TRIAL) for key in e.body["out"]}


def _with_parts(entries: Sequence[Entry], out: Collection[str]) -> list[Entry]:
    return [e for e in entries if e.kind != SUMMARY and any(p.key not in out for p in _parts(e))]


def _parts(entry: Entry) -> list[Part]:
    return [Part(f"{entry.id}.{index}", entry, span) for index, span in enumerate(_spans(entry))]


def _spans(entry: Entry) -> list[Span]:
    text, images = entry.body.get("text", ""), len(entry.body.get("images", ()))
    match entry.kind:
        case "summary":
            ends = accumulate((len(line) + 1 for line in text.split("\n")), initial=0)
            return [Span("summary", a, b - 1) for a, b in pairwise(ends) if b - 1 > a]
        case "input" if "spans" in entry.body:
            return [Span(*each) for each in entry.body["spans"]]
        case "input":
            return [Span("message", 0, len(text), images=images)]
        case "response" | "result" | "repair" as kind:
            return [Span(kind, 0, len(text), images=images)]
    return []


def _without(entry: Entry, out: Collection[str]) -> Entry:
    parts = _parts(entry)
    gone = [part.span for part in parts if part.key in out]
    if not gone:
        return entry
    body: dict[str, Any] = dict(entry.body)
    if entry.kind == "response":
        return replace(entry, body=body | {"parts": [], "usage": {}, "left_out": True})
    if len(gone) == len(parts):
        body.pop("today", None)  # the date went with it
        text = "" if entry.kind == SUMMARY else LEFT_OUT
        return replace(entry, body=body | {"text": text, "images": []})
    text, at = "", 0
    for span in gone:
        between, at = body["text"][at : span.start], span.end
        if between.strip() or not text:  # neighbours share one mark
            text += between + LEFT_OUT
    owners = [part.key for part in parts for _ in range(part.span.images)]
    images = [i for i, key in zip(body.get("images", ()), owners, strict=False) if key not in out]
    return replace(entry, body=body | {"text": text + body["text"][at:], "images": images})
