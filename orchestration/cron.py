"""Cron expressions, for workflows and for the schedules that people make in chats."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from crewgate.phrases import Reason
from crewgate.schema import Invalid

SMALL_CORRECTION = 60.0  # a clock that is set back by less repeats no tick


def valid_cron(expression: str) -> str:
    from cronsim import CronSim, CronSimError

    try:
        next(CronSim(expression, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        cause = (
            Reason.quoted(str(error).lower())
            if str(error)
            else Reason("it never comes", "这个时间永远不会到来")
        )
        raise Invalid(
            Reason(
                f'not a schedule such as "0 8 * * *": {cause}',
                f'不是 "0 8 * * *" 这样的定时表达式：{cause.zh}',
            )
        ) from None
    return expression


def next_tick(cron: str, zone: str, after: float) -> float:
    """A time that daylight saving skips comes at once; one that it repeats comes once."""
    from cronsim import CronSim

    ticks = CronSim(cron, datetime.fromtimestamp(after, ZoneInfo(zone)))
    return next(tick.timestamp() for tick in ticks if tick.timestamp() > after)


def is_too_far(cron: str, zone: str, now: float, due: float) -> bool:
    """Whether the clock was set back past a tick. One tick at a fixed hour is not repeated."""
    tick = next_tick(cron, zone, now + SMALL_CORRECTION)
    if tick < due and not cron.split()[-4].startswith("*"):
        tick = next_tick(cron, zone, tick)
    return tick < due
