"""Fires the schedules that are due."""

import re
from dataclasses import replace

from channels.protocol import ChatAccount
from crewgate.message import Mention
from crewgate.phrases import Phrase, Reason
from gateway.schedules.maker import can_reach_chat, current_origin
from gateway.schedules.times import local_time
from gateway.team.loading import Team
from orchestration.crew import Crew
from orchestration.cron import SMALL_CORRECTION, is_too_far, next_tick
from orchestration.turn_input import with_speaker
from store import chat_schedules, clock, outbox, tasks
from store.chat_schedules import ChatSchedule
from store.outbox import Post
from store.sql import Tx
from store.tasks import Origin, TurnPayload

LATE_SECONDS = 30.0
_BATCH = 20  # in one commit, so that messages do not wait behind a crowd of schedules
_LOOK_SECONDS = 10.0  # in a cluster, for a schedule whose node died before it told the others

_LATE = Phrase("This is late: it was due {time}.", "这条提醒迟到了：原定 {time}。")
_LATE_TASK = Phrase(
    "Schedule {id} starts late: it was due {time}.", "定时任务 {id} 延迟开始：原定 {time}。"
)
_ENDED = Phrase("Schedule {id} has ended: {reason}.", "定时任务 {id} 已终止：{reason}。")
_NO_BOT = Phrase("no bot can post in its chat, `{chat}`", "没有机器人能在其会话 `{chat}` 中发言")
_SKIPPING = Phrase(
    "Schedule {id} is skipped until its last run has ended (request {request}). See /status.",
    "定时任务 {id} 的上一次运行尚未结束（请求 {request}），在此之前将跳过。可发送 /status 查看。",
)
_TASK = (
    "[Schedule {id}, due {time}{late}. Do this task now; your answer is posted in the chat. "
    "If there is nothing to report, answer only NO_REPLY]\n\n{task}"
)


def fire_due(tx: Tx, team: Team) -> float | None:
    """Fire each once, however many ticks it missed. Returns when to look again."""
    tx.lock("chat schedules")
    own_now, tx.now = tx.now, clock.shared_wall(tx)
    for each in chat_schedules.repeating_set_after(tx, tx.now + SMALL_CORRECTION):
        if is_too_far(each.cron, each.zone, tx.now, each.due):
            due = next_tick(each.cron, each.zone, tx.now)
            tx.lock(each.origin.address.room)
            chat_schedules.save(tx, replace(each, due=due, set_at=tx.now))
    for each in chat_schedules.due(tx, _BATCH):
        tx.lock(each.origin.address.room)
        if chat_schedules.get(tx, each.id):  # it may have been cancelled before we had the lock
            _fire(tx, team, each)
    wait = chat_schedules.seconds_to_next(tx)
    if tx.shared and (wait is None or wait > _LOOK_SECONDS):
        wait = _LOOK_SECONDS
    return None if wait is None else own_now + wait


def _fire(tx: Tx, team: Team, schedule: ChatSchedule) -> None:
    crew, address = team.crew, schedule.origin.address
    if not can_reach_chat(tx, team, schedule):
        if schedule.cron and team.config.account(address.channel, address.account):
            return _move_on(tx, crew, schedule)  # the bot may be back by the next tick
        chat_schedules.drop(tx, schedule)
        reason = _NO_BOT.reason(chat=address.room)
        crew.tell_admins(tx, crew.say(_ENDED, id=schedule.id, reason=reason))
    elif isinstance(origin := current_origin(tx, team, schedule), Reason):
        chat_schedules.drop(tx, schedule)
        outbox.add(tx, Post(address, crew.say(_ENDED, id=schedule.id, reason=origin)))
    elif schedule.request and chat_schedules.is_at_work(tx, schedule):
        if not schedule.skipping:
            text = crew.say(_SKIPPING, id=schedule.id, request=schedule.request)
            outbox.add(tx, Post(address, text), request=schedule.request)
        _move_on(tx, crew, replace(schedule, skipping=True))
    elif schedule.request and chat_schedules.is_unsent(tx, schedule):
        _move_on(tx, crew, schedule)
    else:
        fired = replace(schedule, request=tasks.new_id(), skipping=False)
        (_start_task if schedule.run else _remind)(tx, team, fired, origin)
        _move_on(tx, crew, fired)
    return None


def _move_on(tx: Tx, crew: Crew, schedule: ChatSchedule) -> None:
    if not schedule.cron:
        chat_schedules.drop(tx, schedule)
        return
    # The limit may have been raised since it was made. Ticks are whole seconds.
    earliest = max(tx.now, schedule.due + crew.config.limits.schedule_interval - 0.5)
    due = next_tick(schedule.cron, schedule.zone, earliest)
    chat_schedules.save(tx, replace(schedule, due=due, set_at=tx.now))


def _is_late(tx: Tx, schedule: ChatSchedule) -> bool:
    return tx.now - schedule.due_on_wall(tx) > LATE_SECONDS


def _due_time(tx: Tx, schedule: ChatSchedule) -> Reason:
    due = schedule.due_on_wall(tx)
    return Reason(local_time(due, schedule.zone, "en"), local_time(due, schedule.zone, "zh"))


def _remind(tx: Tx, team: Team, schedule: ChatSchedule, origin: Origin) -> None:
    """It is the agent's post, so that the agent sees it, and gets a reply to it."""
    assert origin.sender
    crew, address, text = team.crew, origin.address, schedule.text
    people = tuple((each.label, each.id) for each in crew.people.mentioned_in(text))
    mentions: tuple[Mention, ...] = ()
    if address.kind == "group":
        label = "@" + " ".join(re.findall(r"[^\W_]+", origin.sender.name))  # free of Markdown
        text = text if label in dict(people) else f"{label} {text}"
        account = team.config.account(address.channel, address.account)
        if person := team.config.person(address.channel, origin.sender):
            people += ((label, person.name),)
        elif isinstance(account, ChatAccount) and (target := account.mention_id(origin.sender.ids)):
            mentions = (Mention(label, target),)
    name = crew.config.label_of(schedule.agent)
    post = Post(address, f"⏰ {text}", schedule.agent, name, people=people, mentions=mentions)
    note = crew.say(_LATE, time=_due_time(tx, schedule))
    if _is_late(tx, schedule):
        post = replace(post, text=f"{post.text}\n\n{note}")
    else:  # the platform may yet hold it up
        post = replace(post, late_after=tx.steady + LATE_SECONDS, late_note=note)
    outbox.add(tx, post, request=schedule.request)


def _start_task(tx: Tx, team: Team, schedule: ChatSchedule, origin: Origin) -> None:
    """In a conversation of its own, so that its context never grows and no message waits for it."""
    assert origin.sender
    time, late = _due_time(tx, schedule), _is_late(tx, schedule)
    if late:
        text = team.crew.say(_LATE_TASK, id=schedule.id, time=time)
        outbox.add(tx, Post(origin.address, text), request=schedule.request)
    task = with_speaker(origin.sender.name, schedule.text)
    tasks.start(
        tx,
        origin,
        turns=team.config.limits.turns_per_request,
        request=schedule.request,
        agent=schedule.agent,
        input=_TASK.format(id=schedule.id, time=time, late=", so it is late" * late, task=task),
        payload=TurnPayload(speaks=True),
    )
