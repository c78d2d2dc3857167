"""What each agent was told, said and did, in order. Entries never change."""

from functools import lru_cache

from sqlalchemy import bindparam, select

from store.journal_entries import (
    AsideEntry,
    Entry,
    InputEntry,
    OmissionEntry,
    ResponseEntry,
    SummaryEntry,
    TrialEntry,
    body_json,
    of_type,
    parse_entry,
)
from store.sql import LAST_ID, Insert, Row, Sql, Tx
from store.tables import journal

NO_TURN = -1  # the `turn` of a side request's entry, such as a probe's
_MAX_LOADED = 1000  # far above the point at which a history is summarised
_SHORT = 4000  # characters
_parse_remembering = lru_cache(4096)(parse_entry)


_c = journal.c
_ADD = Insert(journal, "history", "task", "turn", "kind", "body", "at")
_entries = select(_c.task, _c.turn, _c.kind, _c.body, _c.id)
_so_far = _c.history == bindparam("history"), _c.id <= bindparam("last")
_SUMMARY = Sql(
    _entries.where(*_so_far, _c.kind == SummaryEntry.kind).order_by(_c.id.desc()).limit(1)
)
_SINCE = Sql(
    _entries.where(
        *_so_far, _c.id >= bindparam("first"), _c.kind.not_in([SummaryEntry.kind, TrialEntry.kind])
    )
    .order_by(_c.id.desc())
    .limit(_MAX_LOADED)
)
_OF_TASK = Sql(_entries.where(_c.task == bindparam("task")).order_by(_c.id))
_ENTRY = Sql(_entries.where(_c.id == bindparam("entry")))


def add(tx: Tx, history: str, entry: Entry) -> None:
    values = {"task": entry.task, "turn": entry.turn, "kind": entry.kind}
    entry.id = tx.insert(_ADD, history=history, body=body_json(entry), at=tx.now, **values)


def load(tx: Tx, history: str, last: int = LAST_ID) -> list[Entry]:
    """The latest summary, if there is one, then the entries that it does not stand for."""
    summary = of_type(SummaryEntry, _parsed(tx.all(_SUMMARY, history=history, last=last)))
    first = summary[0].first_kept if summary else 0
    return [*summary, *_parsed(tx.all(_SINCE, history=history, first=first, last=last)[::-1])]


def load_for_turn(tx: Tx, history: str, task: int, turn: int, last: int = LAST_ID) -> list[Entry]:
    """Like `load`, but this turn keeps its input and its last step before the summary."""
    entries = load(tx, history, last)
    if not entries or not isinstance(entries[0], SummaryEntry):
        return entries
    own = [e for e in of_task(tx, task) if e.turn == turn and e.id <= last]
    own = [e for e in own if not isinstance(e, SummaryEntry | TrialEntry)]
    last_step = max((e.id for e in of_type(ResponseEntry, own) if e.id < entries[0].id), default=0)
    pinned = (e for e in own if isinstance(e, InputEntry | OmissionEntry) or e.id >= last_step)
    kept = {e.id: e for e in (*entries, *pinned)}
    return sorted(kept.values(), key=lambda entry: (not isinstance(entry, SummaryEntry), entry.id))


def as_of(tx: Tx, history: str, last: int) -> list[Entry]:
    """The history as a turn saw it just after it wrote the entry `last`."""
    row = tx.first(_ENTRY, entry=last)
    if row and isinstance(aside := parse_entry(*row), AsideEntry):
        return aside.after(as_of(tx, aside.history, aside.last))
    if row is None or row.turn == NO_TURN:
        return load(tx, history, last)
    entries = load_for_turn(tx, history, row.task, row.turn, last)
    return entries + _parsed([row]) if row.kind == TrialEntry.kind else entries


def of_task(tx: Tx, task: int) -> list[Entry]:
    return _parsed(tx.all(_OF_TASK, task=task))


def _parsed(rows: list[Row]) -> list[Entry]:
    """Each turn loads the same history again, so short entries are shared. Do not change one."""
    return [(_parse_remembering if len(row.body) < _SHORT else parse_entry)(*row) for row in rows]
