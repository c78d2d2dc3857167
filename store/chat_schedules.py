"""The reminders and tasks that people have scheduled in chats. A row leaves when it has ended."""

from dataclasses import dataclass, fields, replace
from typing import Annotated

from sqlalchemy import Index, Table, bindparam, delete, func, insert, select, update

from store.signals import Topic
from store.sql import Query, Sql, Tx, bound
from store.tables import count, metadata, moment, outbox, serial, tasks, text
from store.tasks.records import OPEN, Origin, origin_text, parse_origin

SCHEDULE_ADDED = Topic("schedule", type(None))

chat_schedules = Table(
    "chat_schedules",
    metadata,
    serial(),
    text("chat"),  # with all its topics
    text("owner"),  # the source of its maker's messages
    text("origin"),
    text("agent"),
    text("text"),
    count("run"),
    text("cron"),
    text("zone"),
    moment("due"),
    count("steady"),
    moment("set_at"),
    text("request"),
    count("skipping"),
    Index("chat_schedules_by_due", "steady", "due"),
    Index("chat_schedules_by_chat", "chat"),
    Index("chat_schedules_by_owner", "owner"),
    Index("chat_schedules_by_time_set", "set_at"),
    sqlite_autoincrement=True,
)


@dataclass(frozen=True, slots=True)
class ChatSchedule:
    id: int
    origin: Annotated[Origin, parse_origin]  # of the task that made it
    agent: str
    text: str
    run: Annotated[bool, bool]  # `text` is a task for the agent, not a post
    cron: str  # empty: it fires once
    zone: str
    due: float
    steady: Annotated[bool, bool]  # `due` ends a length of time, so it is on the steady clock
    set_at: float  # when `due` was worked out, on the wall clock
    request: str = ""  # of its last firing
    skipping: Annotated[bool, bool] = False  # the chat knows that it waits for that request

    def due_on_wall(self, tx: Tx) -> float:
        return self.due + (tx.now - tx.steady if self.steady else 0)


_c = chat_schedules.c
_this = _c.id == bindparam("id")
_rows = select(chat_schedules).order_by(_c.id)
_on_clock = _c.steady == bindparam("steady")
_ADD = Sql(
    insert(chat_schedules)
    .values(bound(*(each.name for each in _c if each.name != "id")))
    .returning(_c.id)
)
_SAVE = Sql(
    update(chat_schedules).where(_this).values(bound("due", "set_at", "request", "skipping"))
)
_REWRITE = Sql(
    update(chat_schedules).where(_this).values(bound("text", "cron", "due", "steady", "set_at"))
)
_DROP = Sql(delete(chat_schedules).where(_this))
_GET = Query(ChatSchedule, _rows.where(_this))
_FIRST = Query(ChatSchedule, _rows.limit(bindparam("most")))
_IN_CHAT = Query(ChatSchedule, _rows.where(_c.chat == bindparam("chat")))
_OF_OWNER = Query(ChatSchedule, _rows.where(_c.owner == bindparam("owner")))
_SET_AFTER = Query(
    ChatSchedule, select(chat_schedules).where(_c.set_at > bindparam("after"), _c.cron != "")
)
_DUE = Query(
    ChatSchedule,
    select(chat_schedules)
    .where(_on_clock, _c.due <= bindparam("now"))
    .order_by(_c.due, _c.id)
    .limit(bindparam("most")),
)
_NEXT = Sql(select(func.min(_c.due)).where(_on_clock))
_OPEN_TASK = Sql(
    select(tasks.c.id)
    .where(tasks.c.request == bindparam("request"), tasks.c.state.concat("").in_(OPEN))
    .limit(1)
)
_UNSENT_POST = Sql(
    select(outbox.c.id)
    .where(outbox.c.lane == bindparam("room"), outbox.c.request == bindparam("request"))
    .where(outbox.c.state != "failed")
    .limit(1)
)


def _columns(schedule: ChatSchedule) -> dict[str, object]:
    values = {each.name: getattr(schedule, each.name) for each in fields(schedule)}
    return {name: int(each) if isinstance(each, bool) else each for name, each in values.items()}


def add(tx: Tx, schedule: ChatSchedule) -> ChatSchedule:
    """Returns it with its id."""
    origin = schedule.origin
    values = _columns(schedule) | {"origin": origin_text(origin)}
    tx.signal(SCHEDULE_ADDED)
    number = tx.value(_ADD, chat=origin.address.chat_key, owner=origin.source, **values)
    return replace(schedule, id=number)


def save(tx: Tx, schedule: ChatSchedule) -> None:
    """Store when it is next due, and how its last firing went."""
    tx.run(_SAVE, **_columns(schedule))


def rewrite(tx: Tx, schedule: ChatSchedule) -> None:
    """Store what it says and when it comes, after an edit."""
    tx.signal(SCHEDULE_ADDED)
    tx.run(_REWRITE, **_columns(schedule))


def drop(tx: Tx, schedule: ChatSchedule) -> bool:
    """False if it has ended already."""
    tx.lock(schedule.origin.address.room)
    return bool(tx.run(_DROP, id=schedule.id))


def get(tx: Tx, number: int) -> ChatSchedule | None:
    return tx.first(_GET, id=number)


def oldest(tx: Tx, most: int) -> list[ChatSchedule]:
    return tx.all(_FIRST, most=most)


def in_chat(tx: Tx, chat_key: str) -> list[ChatSchedule]:
    return tx.all(_IN_CHAT, chat=chat_key)


def of_owner(tx: Tx, source: str) -> list[ChatSchedule]:
    return tx.all(_OF_OWNER, owner=source)


def repeating_set_after(tx: Tx, wall: float) -> list[ChatSchedule]:
    return tx.all(_SET_AFTER, after=wall)


def due(tx: Tx, most: int) -> list[ChatSchedule]:
    """Up to `most` for each clock, the longest due first."""
    found = tx.all(_DUE, steady=0, now=tx.now, most=most)
    found += tx.all(_DUE, steady=1, now=tx.steady, most=most)
    return sorted(found, key=lambda each: each.due_on_wall(tx))


def seconds_to_next(tx: Tx) -> float | None:
    clocks = ((tx.value(_NEXT, steady=0), tx.now), (tx.value(_NEXT, steady=1), tx.steady))
    return min((at - now for at, now in clocks if at is not None), default=None)


def is_at_work(tx: Tx, schedule: ChatSchedule) -> bool:
    """Whether a task of its last firing is still open."""
    return tx.first(_OPEN_TASK, request=schedule.request) is not None


def is_unsent(tx: Tx, schedule: ChatSchedule) -> bool:
    """Whether a post of its last firing still waits for the platform."""
    room = schedule.origin.address.room
    return tx.first(_UNSENT_POST, room=room, request=schedule.request) is not None
