"""Notices a model that makes the same call again and again, and gets the same result."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from store.journal import Entry

WARN_AT, END_AT = 3, 5


@dataclass(frozen=True, slots=True)
class Repetition:
    tool: str
    times: int


def repetition_in(turn: Sequence[Entry]) -> Repetition | None:
    """The most repeated call of the last step, if it has come often enough to warn of.

    Any new call or result is progress, and starts the count again: a test may fail the same way
    after each of many different edits. So does a call that waited, since that is polling.
    """
    known: set[tuple[str, ...]] = set()
    counts: Counter[tuple[str, ...]] = Counter()
    last: set[tuple[str, ...]] = set()
    for last, waited in _steps(turn):
        if waited or not last <= known:
            counts.clear()
        known |= last
        counts.update(last)
    most = max(last, key=counts.__getitem__, default=None)
    return Repetition(most[0], counts[most]) if most and counts[most] >= WARN_AT else None


def _steps(turn: Sequence[Entry]) -> Iterator[tuple[set[tuple[str, ...]], bool]]:
    """For each response: its calls, as name, arguments and result, and whether any waited."""
    results = {entry.body["call"]: entry.body for entry in turn if entry.kind == "result"}
    for body in (entry.body for entry in turn if entry.kind == "response"):
        calls = [part for part in body["parts"] if part["part_kind"] == "tool-call"]
        ended = [results.get(f"{body['step']}.{index}", {}) for index in range(len(calls))]
        outcomes: set[tuple[str, ...]] = {
            (call["tool_name"], _canonical(call.get("args")), result.get("text", ""))
            for call, result in zip(calls, ended, strict=True)
        }
        yield outcomes, any(result.get("waited") for result in ended)


def _canonical(arguments: object) -> str:
    try:
        value = json.loads(arguments) if isinstance(arguments, str) else arguments
        return json.dumps(value, sort_keys=True)
    except (ValueError, RecursionError):
        return str(arguments)
