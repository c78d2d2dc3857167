"""The key-values that agents keep."""

from dataclasses import dataclass

from store.keyed_table import KeyedTable


@dataclass(frozen=True)
class AgentValue:
    space: str
    key: str
    value: str  # JSON


agent_values = KeyedTable("agent_values", AgentValue, key_length=2)
