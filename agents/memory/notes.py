"""An agent's notes in the store, and the spaces that it may use."""

from dataclasses import dataclass

from agents.config import Agent
from crewgate.terms import terms_of
from store import notes
from store.notes import Note
from store.sql import Tx

LONGEST_NOTE = 8000
NOTE = "memory://note/"


@dataclass(frozen=True, slots=True)
class NoteScope:
    """The spaces of notes that one task may use."""

    spaces: tuple[str, ...]  # as `spaces_of` gives them
    personal: tuple[str, ...]  # the sender's, only in their direct chat
    saves_personal_to: str  # in a group too, where it cannot be read
    offers_personal: bool  # the same for a whole conversation, since tools are in the cached prefix

    @property
    def readable(self) -> tuple[str, ...]:
        return (*self.personal, *self.spaces)


def person_space(channel: str, id_: str) -> str:
    return f"person:{channel}:{id_}"


def conversation_space(scope: str) -> str:
    return f"conversation:{scope}"


def spaces_of(agent: Agent, scope: str) -> tuple[str, ...]:
    """The spaces that the agent reads. It writes to the first."""
    own = (f"agent:{agent.id}",) if agent.memory == "agent" else ()
    return (*own, conversation_space(scope))


def one_line(text: str, most_bytes: int) -> str:
    data = " ".join(text.split()).encode(errors="replace")
    return data[:most_bytes].decode(errors="ignore") + ("…" if len(data) > most_bytes else "")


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
