"""Reads what has happened, newest first and a page at a time. Each query walks one index."""

from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

from sqlalchemy import Dialect, Index, bindparam, case, func, select

from crewgate.message import chat_of
from store.calls import CallRow, calls
from store.journal_entries import Entry, parse_entry
from store.receipts import Receipt
from store.runs import runs
from store.sql import Query, Sql, Tx
from store.tables import journal, messages, outbox, partial_index, receipts, tasks
from store.tasks import OPEN
from store.tasks.records import Origin, parse_origin
from store.transcript import Message
from store.visibility import NewestOfMember, Visible, is_visible, rooms_with

Filter = Literal["open", "failed"]


class TaskOutline(NamedTuple):
    """A task without its texts."""

    id: int
    parent: int | None
    request: str
    message: int | None
    kind: str
    agent: str
    state: str
    room: str
    owner: str | None
    created_at: float
    ended_at: float | None


class TaskDetail(NamedTuple):
    """What a trace shows of a task."""

    id: int
    parent: int | None
    kind: str
    agent: str
    state: str
    waits_for: str | None
    origin: Annotated[Origin, parse_origin]
    input: str
    result: str | None
    error: str | None
    attempts: int
    created_at: float
    started_at: float | None
    ended_at: float | None


class Excerpt(NamedTuple):
    """Who said something, and the start of it."""

    name: Annotated[str, lambda name: name or ""]
    text: Annotated[str, lambda text: text or ""]


class Usage(NamedTuple):
    input_tokens: int
    output_tokens: int
    cost: float | None


class OpenTask(NamedTuple):
    room: str
    agent: str
    state: str
    waits_for: str | None
    error: str | None
    due: float


class PausedRequest(NamedTuple):
    request: str
    waits_for: str
    agent: str
    error: str | None


EXCERPT = 240  # characters of a text that a list shows
_t, _r, _m, _c = tasks.c, receipts.c, messages.c, calls.c
_before: Any = bindparam("before")
_most: Any = bindparam("most")
_request: Any = bindparam("request")

task_outlines = select(*(_t[name] for name in TaskOutline._fields))
_unanswered = (_r.agents == "") & (_r.tier != "command")

Index("tasks_by_agent", _t.agent, _t.id)
_failed = _t.state == "failed"
partial_index("tasks_failed", _t.state, _t.id, where=_failed)
partial_index("tasks_failed_by_room", _t.state, _t.room, _t.id, where=_failed)
partial_index("tasks_by_end", _t.ended_at, where=_t.ended_at.is_not(None))
partial_index("receipts_unanswered", _r.id, where=_unanswered)
partial_index("receipts_of_events", _r.request, where=_r.message.is_(None))


@cache
def _requests(state: Filter | None, by_agent: bool, in_room: bool = False) -> Query[TaskOutline]:
    """Each request once, at its first task that fits."""

    def fits(c: Any) -> Any:
        if state is None:
            return c.agent == bindparam("agent") if by_agent else c.parent.is_(None)
        return c.state == "failed" if state == "failed" else c.state.in_(OPEN)

    other = tasks.alias("other").c
    first = select(func.min(case((fits(other), other.id)))).where(other.request == _t.request)
    position = _t.id + 0 if state == "open" else _t.id  # keeps the planner off the primary key
    page = task_outlines.where(fits(_t), position < _before).order_by(position.desc()).limit(_most)

    def build(dialect: Dialect) -> Any:
        shown = _t.room == bindparam("room") if in_room else is_visible(dialect, _t.room)
        return page.where(shown, _t.id == first.scalar_subquery())

    return Query(TaskOutline, build)


# Asked for rooms with failures, PostgreSQL would read through the tasks of those that have none.
_WITH_TASKS = rooms_with(_t.room)
_FAILED_OF_MEMBER = NewestOfMember(tasks, _failed, _requests("failed", False, True), _WITH_TASKS)
_receipts = select(receipts).where(_r.id < _before).order_by(_r.id.desc()).limit(_most)
_RECEIPTS = Query(Receipt, _receipts)
_UNANSWERED = Query(Receipt, _receipts.where(_unanswered, _r.tier != "answer"))
_excerpt = func.substr(_m.text, 1, EXCERPT).label("text")
_EXCERPT = Query(Excerpt, select(_m.name, _excerpt).where(_m.id == bindparam("message")))
_OUTLINE = Query(TaskOutline, task_outlines.where(_t.request == _request).order_by(_t.id))
_run_title = case((_t.input == "", runs.c.name), else_=runs.c.name + ": " + _t.input)
_asked = func.coalesce(_m.text, _run_title, _t.input)
_OPENING = Query(
    Excerpt,
    select(_m.name, func.substr(_asked, 1, EXCERPT).label("text"))
    .select_from(tasks)
    .outerjoin(messages, _m.id == _t.message)
    .outerjoin(runs, runs.c.task == _t.id)
    .where(_t.id == bindparam("task")),
)
_USAGE = Query(
    Usage,
    select(
        func.coalesce(func.sum(_c.input_tokens), 0).label("input_tokens"),
        func.coalesce(func.sum(_c.output_tokens), 0).label("output_tokens"),
        func.sum(_c.cost).label("cost"),
    ).where(_c.request == _request),
)
_TASKS = Query(TaskDetail, select(tasks).where(_t.request == _request).order_by(_t.id))
_CALLS = Query(CallRow, select(calls).where(_c.request == _request).order_by(_c.id))
_CALL = Query(CallRow, select(calls).where(_c.id == bindparam("call")))
_ENTRIES = Sql(
    select(journal)
    .where(journal.c.task == bindparam("task"), journal.c.kind.in_(["response", "result"]))
    .order_by(journal.c.id)
)
_EVENT_RECEIPTS = Query(
    Receipt, select(receipts).where(_r.request == _request, _r.message.is_(None))
)
_room = select(messages).where(_m.room == bindparam("room"), _m.id < _before)
_ROOM = Query(Message, _room.order_by(_m.id.desc()).limit(_most))
_MESSAGE = Query(Message, select(messages).where(_m.id == bindparam("message")))
_IDS_AFTER = Sql(
    select(_m.id)
    .where(_m.room == bindparam("room"), _m.id > bindparam("after"))
    .order_by(_m.id)
    .limit(_most)
)
_LATEST_ROOMS = Sql(select(_m.room).order_by(_m.id.desc()).limit(1000))
_ROOMS_OF = Sql(
    select(_m.room)
    .where(_m.request == _request)
    .union(select(_t.room).where(_t.request == _request))
)
_TASK_STATES = Sql(
    _room.with_only_columns(_m.id, _t.state)
    .join(tasks, _t.id == _m.task)
    .where(_m.id >= bindparam("first"), _t.kind.concat("") == bindparam("kind"))
)
_OPEN_TASKS = Query(
    OpenTask,
    select(*(_t[name] for name in OpenTask._fields))
    .where(_t.request == _request, _t.ended_at.is_(None))
    .order_by(_t.id),
)
_OUTBOX_LOAD = Sql(select(outbox.c.state, func.count()).group_by(outbox.c.state))
_waits = _t.state == "waiting"
_HELD_COUNT = Sql(
    select(func.count())
    .select_from(tasks)
    .where(_waits, _t.waits_for.in_(["person", "allowance", "agent"]))
)
_PAUSED = Query(
    PausedRequest,
    lambda dialect: (
        select(
            _t.request,
            _t.waits_for,
            func.min(_t.agent).label("agent"),
            func.min(_t.error).label("error"),
        )
        .where(
            _t.state.in_(["waiting", "ready"]), _t.waits_for.in_(["allowance", "agent", "provider"])
        )
        .where(is_visible(dialect, _t.room))
        .group_by(_t.request.concat(""), _t.request, _t.waits_for)
        .order_by(func.min(_t.id))
        .limit(_most)
    ),
)
_RUN_OF = Sql(select(runs.c.key).where(runs.c.task == bindparam("task")))


def requests(
    tx: Tx, sees: Visible, before: int, most: int, state: Filter | None, agent: str
) -> list[TaskOutline]:
    if state == "failed" and not sees.everything:
        return _FAILED_OF_MEMBER.read(tx, sees, most, before=before)
    return tx.all(
        _requests(state, bool(agent)), before=before, most=most, agent=agent, **sees.params
    )


def outline(tx: Tx, request: str) -> list[TaskOutline]:
    return tx.all(_OUTLINE, request=request)


def shows_work(sees: Visible, tree: list[TaskOutline]) -> bool:
    """Whether it was asked for where and when the reader could see that."""
    return bool(tree) and sees.shows(tree[0].room, tree[0].message, tree[0].created_at)


def began_too_early(tx: Tx, sees: Visible, request: str) -> bool:
    """Before the reader came to its chat."""
    tree = outline(tx, request) if sees.starts else []
    return bool(tree) and tree[0].room in sees and not shows_work(sees, tree)


def opening(tx: Tx, task: int) -> Excerpt:
    """Who asked for the task, and the start of what they said."""
    return tx.first(_OPENING, task=task) or Excerpt("", "")


def usage(tx: Tx, request: str) -> Usage:
    return tx.all(_USAGE, request=request)[0]


def tasks_of(tx: Tx, request: str) -> list[TaskDetail]:
    return tx.all(_TASKS, request=request)


def calls_of(tx: Tx, request: str) -> list[CallRow]:
    return tx.all(_CALLS, request=request)


def call(tx: Tx, call: int) -> CallRow | None:
    return tx.first(_CALL, call=call)


def responses_and_results(tx: Tx, task: int) -> list[tuple[Entry, float]]:
    """Each with its time."""
    rows = tx.all(_ENTRIES, task=task)
    return [(parse_entry(task, row.turn, row.kind, row.body, row.id), row.at) for row in rows]


def event_receipts(tx: Tx, request: str) -> list[Receipt]:
    return tx.all(_EVENT_RECEIPTS, request=request)


def decisions(tx: Tx, before: int, most: int, unanswered: bool) -> list[Receipt]:
    return tx.all(_UNANSWERED if unanswered else _RECEIPTS, before=before, most=most)


def room_messages(
    tx: Tx, room: str, before: int, most: int, kind: str
) -> tuple[list[Message], dict[int, str]]:
    """Also gives, by message, the state of the task that wrote it, if that is of this `kind`."""
    rows = tx.all(_ROOM, room=room, before=before, most=most)
    first = rows[-1].id if rows else before
    return rows, dict(tx.all(_TASK_STATES, room=room, before=before, first=first, kind=kind))


def messages_in(tx: Tx, sees: Visible, room: str, before: int, most: int) -> list[Message]:
    rows = tx.all(_ROOM, room=room, before=before, most=most) if room in sees else []
    return [row for row in rows if sees.shows(room, row.id)]


def ids_after(tx: Tx, sees: Visible, room: str, after: int, most: int) -> list[int]:
    after = max(after, sees.start_in(room).message - 1)
    rows = tx.all(_IDS_AFTER, room=room, after=after, most=most) if room in sees else []
    return [row.id for row in rows]


def files_of(tx: Tx, sees: Visible, message: int) -> tuple[str, ...]:
    row = tx.first(_MESSAGE, message=message)
    return row.extras.files if row and sees.shows(row.room, row.id) else ()


def latest_chats(tx: Tx) -> list[str]:
    return list(dict.fromkeys(chat_of(row.room) for row in tx.all(_LATEST_ROOMS)))


def is_seen(tx: Tx, request: str, sees: Visible) -> bool:
    return any(row.room in sees for row in tx.all(_ROOMS_OF, request=request))


def excerpt(tx: Tx, message: int | None) -> Excerpt:
    return tx.first(_EXCERPT, message=message) or Excerpt("", "")


def open_tasks(tx: Tx, request: str) -> list[OpenTask]:
    return tx.all(_OPEN_TASKS, request=request)


def outbox_load(tx: Tx) -> dict[str, int]:
    return dict(tx.all(_OUTBOX_LOAD))


def paused(tx: Tx, sees: Visible, most: int) -> list[PausedRequest]:
    """The oldest requests that wait for a refill, a provider, or an agent to be started."""
    rows = tx.all(_PAUSED, most=most, **sees.params)
    return [row for row in rows if not began_too_early(tx, sees, row.request)]


def count_held(tx: Tx) -> int:
    """How many tasks only a person can move on."""
    return int(tx.value(_HELD_COUNT))


def run_of(tx: Tx, task: int) -> str | None:
    key: str | None = tx.value(_RUN_OF, task=task)
    return key
