"""An agent's notes in the store, and the spaces that it may use."""

from agents.config import Agent
from agents.memory.terms import terms_of
from store import notes
from store.notes import Note
from store.sql import Tx

LONGEST_NOTE = 8000
NOTE = "memory://note/"


def conversation_space(scope: str) -> str:
    return f"conversation:{scope}"


def spaces_of(agent: Agent, scope: str) -> tuple[str, ...]:
    """The spaces that the agent reads. It writes to the first."""
    own = (f"agent:{agent.id}",) if agent.memory == "agent" else ()
    return (*own, conversation_space(scope))


def indexed_terms(text: str) -> dict[str, float]:
    """Only the start of a long text is indexed."""
    return terms_of(text[:LONGEST_NOTE])


def save(tx: Tx, space: str, text: str) -> str:
    """Returns the note's reference."""
    return NOTE + notes.add(tx, space, text, indexed_terms(text))


def find(tx: Tx, spaces: tuple[str, ...], reference: str) -> Note | None:
    key = reference.removeprefix(NOTE)
    return next(filter(None, (notes.by_key(tx, space, key) for space in spaces)), None)


def forget(tx: Tx, note: Note) -> None:
    notes.drop(tx, note, indexed_terms(note.text))
