"""When each workflow's cron and each agent's heartbeat fires."""

from dataclasses import dataclass

from store.keyed_table import KeyedTable

CRON, HEARTBEAT = "cron", "heartbeat"


@dataclass(frozen=True)
class Schedule:
    kind: str
    name: str  # of the workflow or the agent
    cron: str = ""
    zone: str = ""
    due: float = 0.0  # the cron's next tick, on the wall clock
    last_beat: float = 0.0  # on the steady clock
    task: int | None = None  # the one that the last beat started


schedules = KeyedTable("schedules", Schedule, key_length=2)
