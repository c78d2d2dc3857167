"""Reads what has happened, newest first and a page at a time. Each query walks one index."""

import json
from functools import cache
from typing import Any, Literal

from sqlalchemy import Index, bindparam, case, func, select, update

from store.calls import calls
from store.runs import runs
from store.sql import Row, Sql, Tx
from store.tables import journal, messages, outbox, partial_index, receipts, tasks
from store.tasks import OPEN

Filter = Literal["open", "failed"]

EXCERPT = 240  # characters of a text that a list shows
_t, _r, _m, _c = tasks.c, receipts.c, messages.c, calls.c
_before: Any = bindparam("before")
_most: Any = bindparam("most")
_request: Any = bindparam("request")

_unanswered = (_r.agents == "") & (_r.tier != "command")

Index("tasks_by_agent", _t.agent, _t.id)
partial_index("tasks_failed", _t.state, _t.id, where=_t.state == "failed")
partial_index("tasks_by_end", _t.ended_at, where=_t.ended_at.is_not(None))
partial_index("receipts_unanswered", _r.id, where=_unanswered)
partial_index("receipts_of_events", _r.request, where=_r.message.is_(None))


@cache
def _requests(state: Filter | None, by_agent: bool) -> Sql:
    """Each request once, at its first task that fits."""

    def fits(c: Any) -> Any:
        if state is None:
            return c.agent == bindparam("agent") if by_agent else c.parent.is_(None)
        return c.state == "failed" if state == "failed" else c.state.in_(OPEN)

    other = tasks.alias("other").c
    first = select(func.min(case((fits(other), other.id)))).where(other.request == _t.request)
    position = _t.id + 0 if state == "open" else _t.id  # keeps the planner off the primary key
    return Sql(
        select(_t.id, _t.request)
        .where(fits(_t), position < _before, _t.id == first.scalar_subquery())
        .order_by(position.desc())
        .limit(_most)
    )


@cache
def _receipts(unanswered: bool) -> Sql:
    return Sql(
        select(receipts, _m.name, func.substr(_m.text, 1, EXCERPT).label("text"))
        .outerjoin(messages, _m.id == _r.message)
        .where(_r.id < _before, *([_unanswered, _r.tier != "answer"] if unanswered else []))
        .order_by(_r.id.desc())
        .limit(_most)
    )


_OUTLINE = Sql(
    select(_t.id, _t.parent, _t.kind, _t.agent, _t.state, _t.room, _t.created_at, _t.ended_at)
    .where(_t.request == _request)
    .order_by(_t.id)
)
_run_title = case((_t.input == "", runs.c.name), else_=runs.c.name + ": " + _t.input)
_asked = func.coalesce(_m.text, _run_title, _t.input)
_OPENING = Sql(
    select(_m.name, func.substr(_asked, 1, EXCERPT).label("text"))
    .select_from(tasks)
    .outerjoin(messages, _m.id == _t.message)
    .outerjoin(runs, runs.c.task == _t.id)
    .where(_t.id == bindparam("task"))
)
_USAGE = Sql(
    select(
        func.coalesce(func.sum(_c.input_tokens), 0).label("input_tokens"),
        func.coalesce(func.sum(_c.output_tokens), 0).label("output_tokens"),
        func.sum(_c.cost).label("cost"),
    ).where(_c.request == _request)
)
_TASKS = Sql(select(tasks).where(_t.request == _request).order_by(_t.id))
_CALLS = Sql(select(calls).where(_c.request == _request).order_by(_c.id))
_CALL = Sql(select(calls).where(_c.id == bindparam("call")))
_ENTRIES = Sql(
    select(journal)
    .where(journal.c.task == bindparam("task"), journal.c.kind.in_(["response", "result"]))
    .order_by(journal.c.id)
)
_EVENT_RECEIPTS = Sql(select(receipts).where(_r.request == _request, _r.message.is_(None)))
_ROOM = Sql(
    select(messages, _t.kind.label("task_kind"), _t.state.label("task_state"))
    .outerjoin(tasks, _t.id == _m.task)
    .where(_m.room == bindparam("room"), _m.id < _before)
    .order_by(_m.id.desc())
    .limit(_most)
)
_EXTRAS = Sql(select(_m.extras).where(_m.id == bindparam("message")))
_SET_EXTRAS = Sql(
    update(messages).where(_m.id == bindparam("message")).values(extras=bindparam("value"))
)
_UNDELIVERED = Sql(
    select(outbox, _m.name, func.substr(_m.text, 1, EXCERPT).label("text"))
    .outerjoin(messages, _m.id == outbox.c.message)
    .where(outbox.c.error.is_not(None), outbox.c.id < _before)
    .order_by(outbox.c.id.desc())
    .limit(_most)
)
_UNSENT = Sql(
    select(outbox.c.error).where(outbox.c.request == _request, outbox.c.error.is_not(None))
)
_WITH_UNSENT = Sql(select(outbox.c.request).where(outbox.c.error.is_not(None)).distinct())
_OUTBOX_LOAD = Sql(select(outbox.c.state, func.count()).group_by(outbox.c.state))
_waits = _t.state == "waiting"
_HELD_COUNT = Sql(
    select(func.count())
    .select_from(tasks)
    .where(_waits, _t.waits_for.in_(["person", "allowance", "agent"]))
)
_PAUSED = Sql(
    select(
        _t.request,
        _t.waits_for,
        func.min(_t.agent).label("agent"),
        func.min(_t.error).label("error"),
    )
    .where(_t.state.in_(["waiting", "ready"]), _t.waits_for.in_(["allowance", "agent", "provider"]))
    .group_by(_t.request.concat(""), _t.request, _t.waits_for)
    .order_by(func.min(_t.id))
    .limit(_most)
)
_RUN_OF = Sql(select(runs.c.key).where(runs.c.task == bindparam("task")))


def requests(tx: Tx, before: int, most: int, state: Filter | None, agent: str) -> list[Row]:
    return tx.all(_requests(state, bool(agent)), before=before, most=most, agent=agent)


def outline(tx: Tx, request: str) -> list[Row]:
    """The request's tasks, without their texts."""
    return tx.all(_OUTLINE, request=request)


def opening(tx: Tx, task: int) -> Row:
    """Who asked for the task, and the start of what they said."""
    return tx.first(_OPENING, task=task)


def usage(tx: Tx, request: str) -> Row:
    return tx.first(_USAGE, request=request)


def tasks_of(tx: Tx, request: str) -> list[Row]:
    return tx.all(_TASKS, request=request)


def calls_of(tx: Tx, request: str) -> list[Row]:
    return tx.all(_CALLS, request=request)


def call(tx: Tx, call: int) -> Row | None:
    return tx.first(_CALL, call=call)


def responses_and_results(tx: Tx, task: int) -> list[Row]:
    return tx.all(_ENTRIES, task=task)


def event_receipts(tx: Tx, request: str) -> list[Row]:
    return tx.all(_EVENT_RECEIPTS, request=request)


def decisions(tx: Tx, before: int, most: int, unanswered: bool) -> list[Row]:
    return tx.all(_receipts(unanswered), before=before, most=most)


def room_messages(tx: Tx, room: str, before: int, most: int) -> list[Row]:
    return tx.all(_ROOM, room=room, before=before, most=most)


def files_of(tx: Tx, message: int) -> list[str]:
    files: list[str] = json.loads(tx.value(_EXTRAS, message=message) or "{}").get("files", [])
    return files


def note_files(tx: Tx, message: int, files: list[str]) -> None:
    """Record a person's uploads as a post records its files."""
    extras = json.loads(tx.value(_EXTRAS, message=message) or "{}") | {"files": files}
    tx.run(_SET_EXTRAS, message=message, value=json.dumps(extras))


def undelivered(tx: Tx, before: int, most: int) -> list[Row]:
    """Posts that were given up, and those that have failed and are still being tried."""
    return tx.all(_UNDELIVERED, before=before, most=most)


def why_unsent(tx: Tx, request: str) -> list[str]:
    return [row.error for row in tx.all(_UNSENT, request=request)]


def requests_with_unsent_posts(tx: Tx) -> set[str]:
    return {row.request for row in tx.all(_WITH_UNSENT)}


def outbox_load(tx: Tx) -> dict[str, int]:
    return dict(tx.all(_OUTBOX_LOAD))


def paused(tx: Tx, most: int) -> list[Row]:
    """The oldest requests that wait for a refill, a provider, or an agent to be started."""
    return tx.all(_PAUSED, most=most)


def count_held(tx: Tx) -> int:
    """How many tasks only a person can move on."""
    return int(tx.value(_HELD_COUNT))


def run_of(tx: Tx, task: int) -> str | None:
    key: str | None = tx.value(_RUN_OF, task=task)
    return key
