"""Reads the times that a model gives, and writes times for people."""

import re
from datetime import UTC, datetime, time, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter, ValidationError

from agents.tools.tool import ToolError
from crewgate.phrases import Language, Reason
from crewgate.schema import Duration, Invalid
from orchestration.cron import next_tick, valid_cron
from store import clock
from store.sql import Tx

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


def read_due(tx: Tx, after: str, at: str, cron: str, zone: str, shortest: float) -> float:
    """From the one that is given. With `after` it is on the steady clock."""
    if sum(map(bool, (after, at, cron))) != 1:
        raise ToolError(
            Reason(
                "give exactly one of `after`, `at` and `cron`.",
                "时间和重复规则请填写一项，且只填一项。",
            )
        )
    if after:
        return tx.steady + read_after(after)
    now = clock.shared_wall(tx)
    return read_at(at, zone, now) if at else read_cron(cron, zone, now, shortest)


def read_after(after: str) -> float:
    try:
        seconds: float = TypeAdapter(Duration).validate_python(after)
    except ValidationError:
        raise ToolError(
            Reason(
                "write `after` as a duration such as 90s, 10m, 1h30m or 7d.",
                "请把 `after` 写成时长，例如 90s、10m、1h30m 或 7d。",
            )
        ) from None
    if not seconds:
        raise ToolError(Reason("`after` must be more than zero.", "`after` 必须大于零。"))
    _require_near(seconds)
    return seconds


def read_at(at: str, zone: str, now: float) -> float:
    """A time without a date is the next one. So is a time that daylight saving repeats."""
    readings = _readings(at, ZoneInfo(zone), now)
    if not (coming := [each for each in readings if each.timestamp() > now]):
        raise ToolError(
            Reason(
                f"`at` is in the past: it is now {local_time(now, zone)}.",
                f"这个时间已经过去，现在是 {local_time(now, zone, 'zh')}。",
            )
        )
    first = min(coming, key=datetime.timestamp)
    _require_near(first.timestamp() - now)
    for each in coming:
        if each.date() == first.date() and each.astimezone(UTC).astimezone(each.tzinfo) == each:
            return each.timestamp()
    raise ToolError(
        Reason(
            f"there is no {first:%Y-%m-%d %H:%M} in {zone}: daylight saving skips it. "
            "Choose another time.",
            f"{zone} 没有 {first:%Y-%m-%d %H:%M}：夏令时跳过了它。请换一个时间。",
        )
    )


def _readings(at: str, zone: ZoneInfo, now: float) -> list[datetime]:
    """What the text could mean, the earliest first."""
    wrong = ToolError(
        Reason(
            f"write `at` as YYYY-MM-DD HH:MM or HH:MM. It is now {local_time(now, zone.key)}.",
            "请把时间写成 `YYYY-MM-DD HH:MM` 或 `HH:MM`。",
        )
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
        why = error.reason if isinstance(error, Invalid) else Reason.quoted(str(error))
        raise ToolError(Reason(f"`cron` is {why}.", f"`cron`：{why.zh}")) from None
    # In UTC, since the one short gap that daylight saving makes is no reason to refuse it.
    ticks = islice(CronSim(cron, datetime.fromtimestamp(now, UTC)), _TICKS_CHECKED)
    for earlier, later in pairwise(map(datetime.timestamp, ticks)):
        if later - earlier < shortest:
            raise ToolError(
                Reason(
                    f"a schedule may repeat at most every {shortest:g} s (limits.schedule_interval).",
                    f"定时任务最快每 {shortest:g} 秒重复一次（limits.schedule_interval）。",
                )
            )
        if earlier > now + 366 * _DAY:
            break
    return next_tick(cron, zone, now)


def _require_near(seconds: float) -> None:
    if seconds > MAX_YEARS * 366 * _DAY:
        raise ToolError(
            Reason(
                f"a schedule may lie at most {MAX_YEARS} years ahead.",
                f"最多只能安排到 {MAX_YEARS} 年之后。",
            )
        )
