"""Tells an agent when and where it is, and who asks. It is input, so the cached prefix stays."""

from datetime import datetime
from zoneinfo import ZoneInfo

from crewgate.message import INTERNAL, LOCAL
from orchestration.config import CrewConfig
from store.tasks import Origin, Task

LONG_WAIT_SECONDS = 300
_LONGEST_NAME = 60
_NO_BRACKETS = str.maketrans("[]", "()")


def local_time(config: CrewConfig, origin: Origin, now: float) -> datetime:
    """In the zone of whoever asked for the work, else the team's."""
    zone = config.timezone_of(origin.address.channel, origin.sender)
    return datetime.fromtimestamp(now, ZoneInfo(zone))


def _written(now: datetime) -> str:
    return f"{now:%a %Y-%m-%d %H:%M} {now.tzinfo}"


def time_after_waiting(config: CrewConfig, task: Task, child: Task, now: float) -> str:
    """A line to put before the child's answer, if the time that the turn was told is long past."""
    if now - child.created_at < LONG_WAIT_SECONDS:
        return ""
    return f"[{_written(local_time(config, task.origin, now))}]\n"


def situation_line(origin: Origin, now: datetime) -> str:
    """Such as `[Mon 2027-01-04 09:30 Europe/Berlin; console/API direct chat; asked by Ann]`."""
    address, parts = origin.address, [_written(now)]
    if address.channel != INTERNAL:
        platform = "console/API" if address.channel == LOCAL else address.channel
        parts.append(f"{platform} {address.kind} chat")
    if origin.sender and (name := " ".join(origin.sender.name.split())):
        # People choose their own names, which must not end the line.
        parts.append(f"asked by {name[:_LONGEST_NAME].translate(_NO_BRACKETS)}")
    return f"[{'; '.join(parts)}]"
