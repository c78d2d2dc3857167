"""Reads the times that a model gives, and writes times for people."""

import re
from datetime import UTC, datetime, time, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter, ValidationError

from agents.tools.tool import ToolError
from crewgate.phrases import Language
from crewgate.schema import Duration
from orchestration.cron import next_tick, valid_cron

MAX_YEARS = 5
_DAY = 86400
_TICKS_CHECKED = 200
_LOCAL_TIME = re.compile(r"(?:(\d{4}-\d\d-\d\d)[T ]+)?(\d\d?):(\d\d.*)", re.ASCII)
_WEEKDAYS = {
    "en": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "zh": ("周一", "周二", "周三", "周四", "周五", "周六", "周日"),
}


def local_time(moment: float, zone: str, language: Language = "en") -> str:
    """Such as `Tue 2027-01-05 09:00 (Europe/Berlin)`. A repeated hour also gets its offset."""
    local = datetime.fromtimestamp(moment, ZoneInfo(zone))
    is_repeated = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
    offset = f", UTC{local:%z}" if is_repeated else ""
    return f"{_WEEKDAYS[language][local.weekday()]} {local:%Y-%m-%d %H:%M} ({zone}{offset})"


def read_after(after: str) -> float:
    try:
        seconds: float = TypeAdapter(Duration).validate_python(after)
    except ValidationError:
        raise ToolError("write `after` as a duration such as 90s, 10m, 1h30m or 7d.") from None
    if not seconds:
        raise ToolError("`after` must be more than zero.")
    _require_near(seconds)
    return seconds


def read_at(at: str, zone: str, now: float) -> float:
    """A time without a date is the next one. So is a time that daylight saving repeats."""
    readings = _readings(at, ZoneInfo(zone), now)
    if not (coming := [each for each in readings if each.timestamp() > now]):
        raise ToolError(f"`at` is in the past: it is now {local_time(now, zone)}.")
    first = min(coming, key=datetime.timestamp)
    _require_near(first.timestamp() - now)
    for each in coming:
        if each.date() == first.date() and each.astimezone(UTC).astimezone(each.tzinfo) == each:
            return each.timestamp()
    raise ToolError(
        f"there is no {first:%Y-%m-%d %H:%M} in {zone}: daylight saving skips it. "
        "Choose another time."
    )


def _readings(at: str, zone: ZoneInfo, now: float) -> list[datetime]:
    """What the text could mean, the earliest first."""
    wrong = ToolError(
        f"write `at` as YYYY-MM-DD HH:MM or HH:MM. It is now {local_time(now, zone.key)}."
    )
    if not (match := _LOCAL_TIME.fullmatch(at)):
        raise wrong
    try:
        of_day = time.fromisoformat(f"{match[2]:0>2}:{match[3]}")
        today = datetime.fromtimestamp(now, of_day.tzinfo or zone)
        days = [datetime.fromisoformat(match[1])] if match[1] else [today, today + timedelta(1)]
    except ValueError:
        raise wrong from None
    return [
        datetime.combine(day, of_day.replace(fold=fold), of_day.tzinfo or zone)
        for day in days
        for fold in (0, 1)
    ]


def read_cron(cron: str, zone: str, now: float, shortest: float) -> float:
    """Its first tick."""
    from cronsim import CronSim

    try:
        valid_cron(cron)
    except ValueError as error:
        raise ToolError(f"`cron` is {error}.") from None
    # In UTC, since the one short gap that daylight saving makes is no reason to refuse it.
    ticks = islice(CronSim(cron, datetime.fromtimestamp(now, UTC)), _TICKS_CHECKED)
    for earlier, later in pairwise(map(datetime.timestamp, ticks)):
        if later - earlier < shortest:
            raise ToolError(
                f"a schedule may repeat at most every {shortest:g} s (limits.schedule_interval)."
            )
        if earlier > now + 366 * _DAY:
            break
    return next_tick(cron, zone, now)


def _require_near(seconds: float) -> None:
    if seconds > MAX_YEARS * 366 * _DAY:
        raise ToolError(f"a schedule may lie at most {MAX_YEARS} years ahead.")
