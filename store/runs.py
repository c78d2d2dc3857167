"""Workflow runs and project boards. A run is open for as long as its task is."""

from typing import NamedTuple

from sqlalchemy import BigInteger, Column, Index, Table, bindparam, insert, select, update

from store.signals import BOARD_CHANGED
from store.sql import LAST_ID, Query, Sql, Tx, bound
from store.tables import count, metadata, moment, serial, tasks, text
from store.visibility import EVERYTHING, NewestOfMember, Visible, rooms_with

WORKFLOW, PROJECT = "workflow", "project"

runs = Table(
    "runs",
    metadata,
    serial(),
    Column("task", BigInteger, nullable=False),  # a retry starts a new one
    count("stale"),  # a board that has changed since its file was written
    moment("created_at"),
    moment("updated_at"),
    text("key"),
    text("kind"),
    text("name"),
    text("room"),
    text("definition"),
    text("given"),
    text("progress"),
    Index("runs_by_key", "key", unique=True),
    Index("runs_by_kind", "kind", "id"),
    Index("runs_by_name", "kind", "name", "id"),
    Index("runs_by_room", "kind", "room", "id"),
    Index("runs_by_task", "task"),
    Index("runs_stale", "stale"),
)


class RunRow(NamedTuple):
    id: int
    key: str
    kind: str
    name: str
    task: int
    created_at: float
    updated_at: float
    # JSON, which `orchestration.workflows.state.Run` reads:
    definition: str
    given: str
    progress: str


_c = runs.c
_this = _c.key == bindparam("run")
_of_kind, _named = _c.kind == bindparam("kind"), _c.name == bindparam("name")
_page = (
    select(runs)
    .where(_of_kind, _c.id < bindparam("before"))
    .order_by(_c.id.desc())
    .limit(bindparam("most"))
)
_open_tasks = select(tasks.c.id).where(
    tasks.c.state.in_(["queued", "ready", "running", "waiting"]), tasks.c.kind == "run"
)
_ADD = Sql(insert(runs).values(bound(*(c.name for c in runs.c if c.name not in ("id", "stale")))))
_GET = Query(RunRow, select(runs).where(_this))
_ROOM = Sql(select(_c.room).where(_this))
_NEWEST = Sql(select(_c.key).where(_of_kind, _named).order_by(_c.id.desc()).limit(1))
_PAGE = Query(RunRow, _page)
_PAGE_OF_NAME = Query(RunRow, _page.where(_named))
_in_room = _page.where(_c.room == bindparam("room"))
_WITH_RUNS = rooms_with(_c.room, _of_kind)
_OF_MEMBER = NewestOfMember(runs, _of_kind, Query(RunRow, _in_room), _WITH_RUNS)
_OF_MEMBER_AND_NAME = NewestOfMember(  # "concat" keeps it on the index of rooms
    runs,
    _of_kind,
    Query(RunRow, _in_room.where(_c.name.concat("") == bindparam("name"))),
    _WITH_RUNS,
)
_OPEN = Sql(select(_c.key, _c.kind).where(_c.task.in_(_open_tasks)))
_RESULT = Sql(select(tasks.c.result).where(tasks.c.id == bindparam("task")))
_ENDED_AT = Sql(select(tasks.c.ended_at).where(tasks.c.id == bindparam("task")))
_END_TIMES = Sql(
    select(tasks.c.id, tasks.c.ended_at).where(tasks.c.request == bindparam("request"))
)
_SAVE = Sql(update(runs).where(_this).values(bound("task", "progress", "updated_at")))
_REDEFINE = Sql(update(runs).where(_this).values(bound("definition", "given")))
_MARK = Sql(update(runs).where(_this, _c.kind == PROJECT).values(bound("stale")))
_STALE = Sql(select(_c.name).where(_c.stale == 1))


def add(tx: Tx, **columns: str | int) -> None:
    tx.run(_ADD, created_at=tx.now, updated_at=tx.now, progress="{}", **columns)


def get(tx: Tx, key: str) -> RunRow | None:
    return tx.first(_GET, run=key)


def hold(tx: Tx, key: str) -> RunRow | None:
    """The run, with its room locked, for a transition that changes it."""
    if room := tx.value(_ROOM, run=key):
        tx.lock(room)
    return get(tx, key)


def newest(tx: Tx, kind: str, name: str) -> str | None:
    key: str | None = tx.value(_NEWEST, kind=kind, name=name)
    return key


def key_of(tx: Tx, project: str) -> str | None:
    """The run that an `Origin.project` stands for."""
    kind, _, name = project.partition(":")
    return newest(tx, kind, name) if kind == PROJECT else name or None


def page(
    tx: Tx, kind: str, name: str | None, before: int | None, most: int, sees: Visible = EVERYTHING
) -> list[RunRow]:
    """Newest first."""
    where = {"kind": kind, "name": name, "before": before or LAST_ID}
    if sees.everything:
        return tx.all(_PAGE if name is None else _PAGE_OF_NAME, most=most, **where)
    return (_OF_MEMBER if name is None else _OF_MEMBER_AND_NAME).read(tx, sees, most, **where)


def is_seen(tx: Tx, key: str | None, sees: Visible) -> bool:
    return sees.everything or bool((room := tx.value(_ROOM, run=key)) and room in sees)


def open_of(tx: Tx, kind: str) -> list[str]:
    return [row.key for row in tx.all(_OPEN) if row.kind == kind]


def result_of(tx: Tx, task: int) -> str:
    """What a step's task answered, without its prompt."""
    return tx.value(_RESULT, task=task) or ""


def ended_at(tx: Tx, task: int) -> float | None:
    at: float | None = tx.value(_ENDED_AT, task=task)
    return at


def end_times(tx: Tx, request: str) -> dict[int, float]:
    """By task, for those of the request that have ended."""
    return {row.id: row.ended_at for row in tx.all(_END_TIMES, request=request) if row.ended_at}


def save(tx: Tx, key: str, task: int, progress: str) -> None:
    tx.run(_SAVE, run=key, task=task, progress=progress, updated_at=tx.now)


def redefine(tx: Tx, key: str, definition: str, given: str) -> None:
    tx.run(_REDEFINE, run=key, definition=definition, given=given)


def mark_stale(tx: Tx, key: str) -> None:
    if tx.run(_MARK, run=key, stale=1):
        tx.signal(BOARD_CHANGED)


def touch(tx: Tx, project: str) -> None:
    """A task of this `Origin.project` has begun or ceased to wait, which its board shows."""
    if project.startswith(PROJECT) and (key := key_of(tx, project)):
        mark_stale(tx, key)


def mark_mirrored(tx: Tx, key: str) -> None:
    tx.run(_MARK, run=key, stale=0)


def stale_boards(tx: Tx) -> list[str]:
    return [row.name for row in tx.all(_STALE)]
