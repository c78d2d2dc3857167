"""Deletes old history in steps so small that no message waits for one."""

import json
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Double,
    Table,
    Text,
    bindparam,
    delete,
    exists,
    func,
    select,
)

from store import clock
from store.audit import audit
from store.calls import SLOT_SECONDS, calls, prompt_parts, spend_slots
from store.console_sessions import console_sessions
from store.idempotency import idempotency_keys
from store.kv import entries
from store.notes import notes
from store.pull_requests import pull_requests
from store.rates import rates
from store.runs import PROJECT, runs
from store.slots import slots
from store.spend import REFILLS
from store.sql import Row, Sql, Tx
from store.tables import allowances, journal, messages, outbox, receipts, sent, tasks
from store.tasks import OPEN

_DAY = 86400
_RECEIPT_SECONDS = 7 * _DAY  # platforms redeliver for less long than this
_BATCH, _MAX_FOUND = 100, 20_000

_cutoff, _request = bindparam("cutoff", type_=Double), bindparam("of_request", type_=Text)


def _page(table: Table, at: Column[float], *columns: Column[str]) -> Sql:
    after = table.c.id > bindparam("after")
    return Sql(
        select(table.c.id, at.label("at"), *columns).where(after).order_by(table.c.id).limit(_BATCH)
    )


def _listed(table: Table) -> ColumnElement[bool]:
    return table.c.id.between(bindparam("first"), bindparam("last"))


_in_request = tasks.c.request == _request
_its_tasks = select(tasks.c.id).where(_in_request)
_TASKS = _page(tasks, tasks.c.created_at, tasks.c.request, tasks.c.room)
_IS_KEPT = Sql(
    select(
        exists().where(_in_request, tasks.c.ended_at.is_(None) | (tasks.c.ended_at >= _cutoff))
        # "concat" keeps the planner off the index of kinds, which spans all projects
        | exists().where(runs.c.task.in_(_its_tasks), runs.c.kind.concat("") == PROJECT)
    )
)
_DROP_REQUEST = [
    Sql(delete(journal).where(journal.c.task.in_(_its_tasks))),
    Sql(delete(runs).where(runs.c.task.in_(_its_tasks))),
    Sql(delete(calls).where(calls.c.request == _request)),
    Sql(
        delete(allowances).where(allowances.c.id.in_(select(tasks.c.allowance).where(_in_request)))
    ),
    Sql(delete(tasks).where(_in_request)),
]

_OUTBOX = _page(outbox, outbox.c.created_at)
_DROP_FAILED = Sql(delete(outbox).where(_listed(outbox), outbox.c.state == "failed"))
_RECEIPTS = _page(receipts, receipts.c.at)
_DROP_RECEIPTS = Sql(delete(receipts).where(_listed(receipts)))
_MESSAGES = _page(messages, messages.c.at)
_DROP_MESSAGES = Sql(
    delete(messages).where(
        _listed(messages),
        ~exists().where(tasks.c.request == messages.c.request),
        messages.c.id.not_in(select(outbox.c.message)),
    )
)
_LONG_NOTES = Sql(
    select(notes.c.space, notes.c.id).where(
        notes.c.at < _cutoff, func.length(notes.c.text) > bindparam("longest")
    )
)
_open_requests = select(tasks.c.request).where(tasks.c.state.in_(OPEN))
_OF_OPEN_REQUESTS = Sql(
    select(tasks.c.origin, tasks.c.created_at)
    .where(tasks.c.request.in_(_open_requests), tasks.c.created_at < _cutoff)
    .order_by(tasks.c.created_at.desc())
)


def _old(tx: Tx, page: Sql, after: int, cutoff: float) -> list[Row]:
    return list(takewhile(lambda row: row.at < cutoff, tx.all(page, after=after)))


def _requests(tx: Tx, after: int, cutoff: float) -> int | None:
    """A request goes whole, once all of it has ended. A project's board stays."""
    rows = _old(tx, _TASKS, after, cutoff)
    for room, request in sorted({(row.room, row.request) for row in rows}):
        tx.lock(room)
        if not tx.value(_IS_KEPT, of_request=request, cutoff=cutoff):
            for statement in _DROP_REQUEST:
                tx.run(statement, of_request=request)
    return rows[-1].id if rows else None


def _drop(page: Sql, drop: Sql, tx: Tx, after: int, cutoff: float) -> int | None:
    if rows := _old(tx, page, after, cutoff):
        tx.run(drop, first=rows[0].id, last=rows[-1].id)
    return rows[-1].id if rows else None


def _receipts(tx: Tx, after: int, cutoff: float) -> int | None:
    return _drop(_RECEIPTS, _DROP_RECEIPTS, tx, after, min(cutoff, clock.ago(tx, _RECEIPT_SECONDS)))


# Each deletes a few rows after an id, and returns the id after which to go on.
STEPS: list[Callable[[Tx, int, float], int | None]] = [
    _requests,
    partial(_drop, _OUTBOX, _DROP_FAILED),
    _receipts,
    partial(_drop, _MESSAGES, _DROP_MESSAGES),
]


PrimaryKey = dict[str, object]  # by column


class Leftovers:
    """Rows that no index finds: a slow query lists them, and each is checked again as it goes."""

    def __init__(self, table: Table, stale: ColumnElement[bool], found: Any = None) -> None:
        keys = list(table.primary_key)
        self._find = Sql(select(*keys).where(stale if found is None else found).limit(_MAX_FOUND))
        own = (key == bindparam(key.name) for key in keys)
        self._drop = Sql(delete(table).where(*own, stale))

    def find(self, tx: Tx, cutoff: float) -> list[list[PrimaryKey]]:
        """Some of them, in batches."""
        rows = [row._asdict() for row in tx.all(self._find, cutoff=cutoff)]
        return [rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH)]

    def drop(self, tx: Tx, rows: list[PrimaryKey], cutoff: float) -> int:
        return sum(tx.run(self._drop, cutoff=cutoff, **row) for row in rows)


_kv = entries.table
_latest_prefixes = select(calls.c.prefix).order_by(calls.c.id.desc()).limit(1000)
LEFTOVERS = [
    Leftovers(sent, ~exists().where(messages.c.id == sent.c.message)),
    Leftovers(slots.table, slots.table.c.at < _cutoff),
    Leftovers(_kv, (_kv.c.at < _cutoff) & (_kv.c.expires == 1)),
    Leftovers(_kv, (_kv.c.scope == REFILLS.scope) & ~exists().where(allowances.c.id == _kv.c.name)),
    Leftovers(audit, audit.c.at < _cutoff),
    Leftovers(console_sessions, console_sessions.c.expires_at < _cutoff),
    Leftovers(idempotency_keys, idempotency_keys.c.at < _cutoff - _DAY),
    Leftovers(
        pull_requests,
        (pull_requests.c.saved_at < _cutoff)
        & (pull_requests.c.state != "open")
        & ~exists().where(runs.c.key == pull_requests.c.project),
    ),
    Leftovers(rates, rates.c.full_at < _cutoff),
    Leftovers(spend_slots, spend_slots.c.slot < (_cutoff - _DAY) / SLOT_SECONDS),
    Leftovers(
        prompt_parts,
        prompt_parts.c.digest.not_in(_latest_prefixes),  # it may have come into use again
        prompt_parts.c.digest.in_(select(prompt_parts.c.digest).except_(select(calls.c.prefix))),
    ),
]


def earlier_cutoffs(tx: Tx, cutoff: float) -> dict[str, float]:
    """By scope, when its oldest open request began. That may yet need what has come since."""
    rows = tx.all(_OF_OPEN_REQUESTS, cutoff=cutoff)
    return {json.loads(row.origin)["scope"]: row.created_at for row in rows}


def long_notes(tx: Tx, longest: int, cutoff: float) -> list[tuple[str, int]]:
    """Slow. The `space` and `id` of each."""
    return tx.all(_LONG_NOTES, longest=longest, cutoff=cutoff)
