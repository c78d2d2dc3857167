"""Describes and cancels schedules, for the tool and the command alike."""

from collections.abc import Sequence

from crewgate.literal_markdown import escaped, inline_code
from crewgate.phrases import Phrase
from gateway.schedules.times import local_time
from orchestration.crew import Crew
from orchestration.ownership import askers, may_control, refusal
from store import chat_schedules
from store.chat_schedules import ChatSchedule
from store.sql import Tx
from store.tasks import Origin

MAX_LISTED = 100

_NONE = Phrase("There are no schedules here.", "这里没有定时任务。")
_MORE = Phrase("Only the first {most} are listed.", "只列出了前 {most} 个。")
_REMINDER = Phrase("reminder", "提醒")
_TASK = Phrase("task for {agent}", "交给 {agent} 的任务")
_ONCE = Phrase("{what} at {time}", "{what}，时间 {time}")
_REPEATING = Phrase(
    "{what}, repeating `{cron}`, next at {time}", "{what}，按 `{cron}` 重复，下次 {time}"
)
_BY = Phrase(", by {who}", "，由 {who} 创建")
_ELSEWHERE = Phrase(", in `{chat}`", "，位于 `{chat}`")
_NO_SUCH = Phrase("There is no schedule {id} here.", "这里没有定时任务 {id}。")
_CANCELLED = Phrase("Cancelled schedule {id}.", "已取消定时任务 {id}。")
_STILL_RUNNING = Phrase(
    "Its last run goes on; `/stop {request}` ends it.",
    "上一次运行仍在进行，`/stop {request}` 可停止。",
)


class NotCancelled(Exception):
    """Its text says why, in the team's language."""


class NotTheirs(NotCancelled):
    pass


def describe(tx: Tx, crew: Crew, schedule: ChatSchedule, zone: str) -> str:
    """What it is and when it comes, without its text."""
    config = crew.config
    what = crew.say(_TASK if schedule.run else _REMINDER, agent=config.label_of(schedule.agent))
    time = local_time(schedule.due_on_wall(tx), zone, config.language)
    cron = schedule.cron + ("" if zone == schedule.zone else f" ({schedule.zone})")
    return crew.say(_REPEATING if schedule.cron else _ONCE, what=what, cron=cron, time=time)


def listing(tx: Tx, crew: Crew, viewer: Origin, schedules: Sequence[ChatSchedule]) -> str:
    """In the viewer's zone. Only a schedule's maker and admins are shown its text."""
    zone, lines = crew.config.timezone_of(viewer.address.channel, viewer.sender), []
    for each in schedules[:MAX_LISTED]:
        line = f"- **{each.id}** {describe(tx, crew, each, zone)}"
        line += crew.say(_BY, who=askers(each.origin))
        if (chat := each.origin.address.chat_key) != viewer.address.chat_key:
            line += crew.say(_ELSEWHERE, chat=chat)
        if may_control(crew, viewer, each.origin):
            line += ": " + escaped(" ".join(each.text.split()))
        lines.append(line)
    if len(schedules) > MAX_LISTED:
        lines += ["", crew.say(_MORE, most=MAX_LISTED)]
    return "\n".join(lines) or crew.say(_NONE)


def cancel(tx: Tx, crew: Crew, actor: Origin, number: str, *, anywhere: bool) -> str:
    """Returns the notice. Without `anywhere`, only the actor's chat is searched."""
    digits = number.strip().lstrip("#")
    missing = NotCancelled(crew.say(_NO_SUCH, id=inline_code(number[:40])))
    if not (digits.isdecimal() and len(digits) < 18):
        raise missing
    if not (schedule := chat_schedules.get(tx, int(digits))):
        raise missing
    allowed = may_control(crew, actor, schedule.origin)
    if schedule.origin.address.chat_key != actor.address.chat_key and not (anywhere and allowed):
        raise missing
    if not allowed:
        raise NotTheirs(refusal(crew, schedule.origin))
    if not chat_schedules.drop(tx, schedule):
        raise missing
    notice = crew.say(_CANCELLED, id=schedule.id)
    if schedule.request and chat_schedules.is_at_work(tx, schedule):
        notice += " " + crew.say(_STILL_RUNNING, request=schedule.request)
    return notice
