"""Key-values: a conversation's or agent's own, a shared memory's, and the team context."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from agents.memory.config import CONTEXT, TeamContext
from crewgate.errors import InputError
from store.agent_values import AgentValue, agent_values
from store.sql import Tx

LONGEST_KEY = 200
LONGEST_VALUE = 1_000_000
_LONGEST_CONTEXT = 16_000  # it is part of every prompt


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Values:
    """Values are JSON. One that is absent reads as None, and writing None removes it."""

    space: str

    def get(self, tx: Tx, key: str) -> Any:
        row = agent_values.get(tx, self.space, key)
        return json.loads(row.value) if row else None

    def all(self, tx: Tx) -> dict[str, Any]:
        return {row.key: json.loads(row.value) for row in agent_values.all(tx, self.space)}

    def put(self, tx: Tx, key: str, value: Any) -> None:
        if not 0 < len(key) <= LONGEST_KEY or not key.isprintable():
            raise InputError(f"a key is one line of 1 to {LONGEST_KEY} characters.")
        if len(text := json.dumps(value, ensure_ascii=False)) > LONGEST_VALUE:
            raise InputError(f"a value holds at most {LONGEST_VALUE:,} characters.")
        if value is None:
            agent_values.drop(tx, self.space, key)
        else:
            agent_values.put(tx, AgentValue(self.space, key, text))


@dataclass(frozen=True)
class ContextValues(Values):
    """A stored change overrides the configured value until a person edits that value."""

    configured: dict[str, Any]

    def get(self, tx: Tx, key: str) -> Any:
        return self.all(tx).get(key)

    def all(self, tx: Tx) -> dict[str, Any]:
        changes = {
            key: new
            for key, (old, new) in super().all(tx).items()
            if old == self.configured.get(key)
        }
        return {k: value for k, value in (self.configured | changes).items() if value is not None}

    def put(self, tx: Tx, key: str, value: Any) -> None:
        tx.lock(f"values|{self.space}")
        if value is not None and len(as_text(self.all(tx) | {key: value})) > _LONGEST_CONTEXT:
            raise InputError(f"the team context holds at most {_LONGEST_CONTEXT:,} characters.")
        super().put(tx, key, [self.configured.get(key), value])


def shared_values(context: TeamContext, name: str) -> Values:
    if name == CONTEXT:
        return ContextValues(CONTEXT, to_jsonable_python(context.values))
    return Values(f"shared:{name}")
