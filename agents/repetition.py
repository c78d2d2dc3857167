"""Notices a model that makes the same call again and again, and gets the same result."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from store.journal_entries import Entry, ResponseEntry, ResultEntry, of_type

WARN_AT, END_AT = 3, 5
_Outcome = tuple[str, str, str]  # a call's tool, arguments and result


@dataclass(frozen=True, slots=True)
class Repetition:
    tool: str
    times: int


def repetition_in(turn: Sequence[Entry]) -> Repetition | None:
    """The most repeated call of the last step, if it has come often enough to warn of.

    Any new call or result is progress, and starts the count again: a test may fail the same way
    after each of many different edits. So does a call that waited, since that is polling.
    """
    known: set[_Outcome] = set()
    counts: Counter[_Outcome] = Counter()
    last: set[_Outcome] = set()
    for last, waited in _steps(turn):
        if waited or not last <= known:
            counts.clear()
        known |= last
        counts.update(last)
    most = max(last, key=counts.__getitem__, default=None)
    return Repetition(most[0], counts[most]) if most and counts[most] >= WARN_AT else None


def _steps(turn: Sequence[Entry]) -> Iterator[tuple[set[_Outcome], bool]]:
    """For each response: the outcomes of its calls, and whether any call polled."""
    results = of_type(ResultEntry, turn)
    texts, polls = {e.call: e.text for e in results}, {e.call for e in results if e.waited}
    for response in of_type(ResponseEntry, turn):
        calls = response.tool_calls()
        outcomes = {(c.name, _canonical(c.arguments), texts.get(c.key, "")) for c in calls}
        yield outcomes, any(call.key in polls for call in calls)


def _canonical(arguments: object) -> str:
    try:
        value = json.loads(arguments) if isinstance(arguments, str) else arguments
        return json.dumps(value, sort_keys=True)
    except (ValueError, RecursionError):
        return str(arguments)
