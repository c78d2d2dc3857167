"""A large result travels as a summary and a `memory://` reference."""

import re

from agents.config import Agent
from agents.memory import notes
from agents.tools.toolbox import allows
from store.sql import Tx

LARGE = 8000
_OPENING = 1500
_ENDING = 500
_MAX_HEADINGS = 20
_HEADING = re.compile(r"^#{1,3} .{1,80}", re.MULTILINE)


def condense(tx: Tx, reader: Agent, scope: str, text: str) -> str:
    """The text as `reader` is given it: whole, unless it is large and the rest can be fetched."""
    if len(text) <= LARGE or not allows(reader, "memory_get"):
        return text
    reference = notes.save(tx, notes.conversation_space(scope), text)
    headings = _HEADING.findall(text, _OPENING, len(text) - _ENDING)[:_MAX_HEADINGS]
    pointer = (
        f"[Shortened from {len(text)} characters. Read it whole with memory_get: {reference} ]"
    )
    return "\n".join([text[:_OPENING], "…", *headings, "…", text[-_ENDING:], pointer])
