"""Takes back a dead worker's claims, and finds the task that killed it, if one did.

Every task in the process gets a first strike. A further strike needs the task to be the only one
there that had been in a crash before, so tasks that crashed together twice are started apart.
A task that got any further since its last crash starts with a clean record.
"""

import zlib
from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import bindparam, func, select, update

from store import kv, leases, outbox, tasks
from store.sql import Row, Sql, Tx, bound
from store.tables import journal
from store.tables import tasks as table
from store.tasks import Task


@dataclass
class _Record:
    progress: list[int]  # how far the task had got
    strikes: int = 1


STRIKES = 3
_RECORDS = kv.Namespace("crashes", _Record)  # by task
_HEAD_START = 2.0
_SPREAD = 10.0  # the starts of any number of suspects fit in this; it doubles with each crash
_MAX_DOUBLINGS = 6

_c = table.c
_this = _c.id == bindparam("task")
_STEPS = Sql(
    select(func.count()).where(
        journal.c.task == bindparam("task"), journal.c.kind.in_(["response", "result"])
    )
)
_STATE = Sql(select(_c.state).where(_this))
_COUNT = Sql(update(table).where(_this).values(bound("crashes")))
_DELAY = Sql(update(table).where(_this, _c.state == "ready").values(bound("due")))
_WAITING = Sql(select(_c.id).where(_c.state == "ready", _c.crashes > 0).order_by(_c.due))


def recover(tx: Tx, owner: str | None = None) -> None:
    """After a restart: see `Lanes.recover`."""
    if owner:
        leases.give_up_all(tx, owner)
    outbox.lanes.recover(tx, owner)
    _count_strikes(tx, tasks.lanes.recover(tx, owner))


def reap(tx: Tx) -> int:
    """Returns how many claims had run out."""
    posts, crashed = outbox.lanes.reap(tx), tasks.lanes.reap(tx)
    _count_strikes(tx, crashed)
    return len(posts) + len(crashed)


def has_crashed_too_often(tx: Tx, task: Task) -> bool:
    """Whether the task is out of strikes. If so its record is cleared, for a person's retry."""
    record = _RECORDS.get(tx, task.id)
    if record is None or record.strikes < STRIKES:
        return False
    _RECORDS.drop(tx, task.id)
    tx.run(_COUNT, task=task.id, crashes=0)
    return True


def _count_strikes(tx: Tx, crashed: list[Row]) -> None:
    if not crashed:
        return
    records = {int(task): record for task, record in _RECORDS.all(tx).items()}
    repeaters: dict[str, list[Row]] = defaultdict(list)
    for row in crashed:
        checksum = zlib.crc32((row.payload + row.attempt).encode())
        progress = [row.turn, tx.value(_STEPS, task=row.id), checksum]
        if row.crashes > 1 and row.id in records and records[row.id].progress == progress:
            repeaters[row.owner].append(row)
        else:
            tx.run(_COUNT, task=row.id, crashes=1)
            _RECORDS.put(tx, row.id, _Record(progress))
    for first, *others in repeaters.values():
        if not others:
            records[first.id].strikes += 1
            _RECORDS.put(tx, first.id, records[first.id])
    for task in records:
        if tx.value(_STATE, task=task) not in tasks.OPEN:
            _RECORDS.drop(tx, task)
    if suspects := [row for rows in repeaters.values() for row in rows]:
        _start_apart(tx, suspects)


def _start_apart(tx: Tx, suspects: list[Row]) -> None:
    """The one that started last is the likeliest cause, and goes first."""
    suspects.sort(key=lambda row: (row.due, row.id), reverse=True)
    order = list(dict.fromkeys(row.id for row in (*suspects, *tx.all(_WAITING))))
    scale = 2 ** min(suspects[0].crashes - 2, _MAX_DOUBLINGS)
    gap = min(_HEAD_START, _SPREAD / len(order))
    for place, task in enumerate(order[1:]):
        tx.run(_DELAY, task=task, due=tx.steady + scale * (_HEAD_START + place * gap))
