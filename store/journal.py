"""What each agent was told, said and did, in order. Entries never change."""

import json
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, insert, select

from store.sql import LAST_ID, Row, Sql, Tx, bound
from store.tables import journal

SUMMARY = "summary"  # the kind of entry that stands for all those before its body's `from`
OMISSION = "omission"  # the kind that keeps parts of earlier entries out of later prompts
TRIAL = "trial"  # the same for one call, whose trace alone loads it
ASIDE = -1  # the turn of an entry that belongs to none
_MOST_LOADED = 1000  # far above the point at which a history is summarised


@dataclass(slots=True)
class Entry:
    task: int
    turn: int
    kind: str
    body: dict[str, Any]
    id: int = 0  # given when it is stored


_c = journal.c
_ADD = Sql(
    insert(journal).values(bound("history", "task", "turn", "kind", "body", "at")).returning(_c.id)
)
_entries = select(_c.task, _c.turn, _c.kind, _c.body, _c.id)
_so_far = _c.history == bindparam("history"), _c.id <= bindparam("last")
_SUMMARY = Sql(_entries.where(*_so_far, _c.kind == SUMMARY).order_by(_c.id.desc()).limit(1))
_SINCE = Sql(
    _entries.where(*_so_far, _c.id >= bindparam("first"), _c.kind.not_in([SUMMARY, TRIAL]))
    .order_by(_c.id.desc())
    .limit(_MOST_LOADED)
)
_OF_TASK = Sql(_entries.where(_c.task == bindparam("task")).order_by(_c.id))
_ENTRY = Sql(_entries.where(_c.id == bindparam("entry")))


def add(tx: Tx, history: str, entry: Entry) -> None:
    values = {"task": entry.task, "turn": entry.turn, "kind": entry.kind}
    body = json.dumps(entry.body, ensure_ascii=False)
    entry.id = tx.value(_ADD, history=history, body=body, at=tx.now, **values)


def load(tx: Tx, history: str, last: int = LAST_ID) -> list[Entry]:
    """The latest summary, if there is one, then the entries that it does not stand for."""
    summary = _parsed(tx.all(_SUMMARY, history=history, last=last))
    first = summary[0].body["from"] if summary else 0
    entries = _parsed(tx.all(_SINCE, history=history, first=first, last=last)[::-1])
    return summary + entries


def load_for_turn(tx: Tx, history: str, task: int, turn: int, last: int = LAST_ID) -> list[Entry]:
    """Like `load`, but this turn keeps its input and its last step before the summary."""
    entries = load(tx, history, last)
    if not entries or entries[0].kind != SUMMARY:
        return entries
    own = [e for e in of_task(tx, task) if e.turn == turn and e.id <= last]
    own = [e for e in own if e.kind not in (SUMMARY, TRIAL)]
    last_step = max((e.id for e in own if e.kind == "response" and e.id < entries[0].id), default=0)
    pinned = (e for e in own if e.kind in ("input", OMISSION) or e.id >= last_step)
    kept = {e.id: e for e in (*entries, *pinned)}
    return sorted(kept.values(), key=lambda entry: (entry.kind != SUMMARY, entry.id))


def as_of(tx: Tx, history: str, last: int) -> list[Entry]:
    """What the turn that wrote entry `last` had in hand just afterwards."""
    row = tx.first(_ENTRY, entry=last)
    if row is None or row.turn == ASIDE:
        return load(tx, history, last)
    entries = load_for_turn(tx, history, row.task, row.turn, last)
    return entries + _parsed([row]) if row.kind == TRIAL else entries


def of_task(tx: Tx, task: int) -> list[Entry]:
    return _parsed(tx.all(_OF_TASK, task=task))


def _parsed(rows: list[Row]) -> list[Entry]:
    return [Entry(row.task, row.turn, row.kind, json.loads(row.body), row.id) for row in rows]
