"""Which chats a reader may see. Queries that serve people take a `Visible`, and filter by it."""

from dataclasses import dataclass

from crewgate.message import chat_of


@dataclass(frozen=True, slots=True)
class Visible:
    chats: frozenset[str] = frozenset()  # each an `Address.chat_key`, which includes its topics
    everything: bool = False

    def __contains__(self, room: str) -> bool:
        return self.everything or chat_of(room) in self.chats


EVERYTHING = Visible(everything=True)
