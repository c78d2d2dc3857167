"""How one attempt at a task is going. A retry is a new task, so it starts with none of this."""

import json
from dataclasses import dataclass, field

from store.tasks.encoding import as_fields, from_json


@dataclass(slots=True)
class Parked:
    """A task's wait for a provider."""

    since: float
    models: list[str] = field(default_factory=list)  # it goes on when any of them is back
    choices: list[str] = field(default_factory=list)  # all that its agent had then
    reason: str = ""
    tries: int = 0
    relapses: int = 0  # tries that failed though the provider seemed to be back
    not_before: float = 0.0
    tried_at: float = 0.0
    probing: bool = False
    told: bool = False

    @property
    def is_suspect(self) -> bool:
        """Every few tries it is worth finding out whether only this request fails."""
        return self.tries % 3 == 2


@dataclass(slots=True)
class Attempt:
    held_until: float = 0  # until then, another bot's copy of its message may withdraw it
    joined: tuple[int, ...] = ()  # the tasks whose messages joined its turn
    joined_to: int | None = None  # the task whose turn its message joined
    held_for: int | None = None  # the task whose next step its message waits for
    model: str = ""  # chosen for its chat, in place of its agent's own
    failures: int = 0  # by its present agent
    billed_failures: dict[str, int] = field(default_factory=dict)  # in a row, by model
    tried: tuple[str, ...] = ()  # the agents that gave up on it
    afresh: bool = False  # a stand-in has just taken over, and starts from the `input`
    outage: tuple[float, int] | None = None  # of the database or a platform: its start, the tries
    parked: Parked | None = None  # from its first wait for a provider until it gets further
    probed_at: int | None = None  # the journal entry at which the provider refused a request
    probes: dict[str, str] = field(default_factory=dict)  # the answers to smaller requests since
    retried_as: str = ""  # the request that asked it again

    @staticmethod
    def decode(text: str) -> "Attempt":
        return Attempt() if text == "{}" else from_json(Attempt, text)

    def encode(self) -> str:
        return "{}" if self == _CLEAN else json.dumps(as_fields(self, exclude_defaults=True))


_CLEAN = Attempt()  # most attempts stay so, and are not worth a call to pydantic
