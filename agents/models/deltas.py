"""Joins a stream's text deltas that arrived together.

The SDKs take a tenth of a millisecond over each. Nothing waits to be joined: deltas pile up only
while the gateway is behind, so streams get cheaper just when that matters.
"""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from pydantic_core import from_json, to_json

_DATA, _END = b"data: ", b"\n\n"
_TEXT_FIELDS = ("content", "reasoning_content", "reasoning")


def joined(read: bytes) -> bytes:
    """The first and the last event may be parts of longer ones, and stay as they are."""
    if read.count(_END) < 3:
        return read
    first, *whole, last = read.split(_END)
    events = [first]
    for field, run in groupby(map(_Event.of, whole), key=lambda event: event.field):
        head, *rest = run
        if field and rest:
            head.delta[field] += "".join(event.delta[field] for event in rest)
            events.append(_DATA + to_json(head.chunk))
        else:
            events += (event.raw for event in (head, *rest))
    return _END.join([*events, last])


@dataclass(frozen=True, slots=True)
class _Event:
    raw: bytes
    field: str = ""  # set if the event brings text for this field, and nothing else
    chunk: Any = None
    delta: Any = None

    @classmethod
    def of(cls, raw: bytes) -> "_Event":
        try:
            chunk = from_json(raw.removeprefix(_DATA))
            [choice] = chunk["choices"]
            delta = choice["delta"]
            [field] = [name for name, value in delta.items() if value and name != "role"]
        except (ValueError, KeyError, TypeError, AttributeError):
            return cls(raw)
        more = any(value for name, value in choice.items() if name != "delta")
        if more or chunk.get("usage") or chunk.get("error") or not raw.startswith(_DATA):
            return cls(raw)
        is_text = field in _TEXT_FIELDS and isinstance(delta[field], str)
        return cls(raw, field, chunk, delta) if is_text else cls(raw)
