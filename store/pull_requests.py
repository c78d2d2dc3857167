"""The pull requests that agents have opened, as we last saw them."""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

from pydantic import TypeAdapter
from sqlalchemy import Index, Table, bindparam, func, insert, select, update

from store.signals import Topic
from store.sql import Row, Sql, Tx, bound
from store.tables import metadata, moment, serial, text
from store.tasks.records import Origin

# The kind of task that waits for its project's pull requests. Its result is the merged commit.
MERGE = "merge"
MERGE_NOW = "merge now"  # the kind that merges one for a person
FEEDBACK = "feedback"  # the kind that takes reviews to its author, and the answer back

PULL_REQUEST_DUE = Topic("pull request", type(None))
MERGE_ASKED = Topic("merge asked", type(None))  # of a person, where there is no forge

State = Literal["open", "merged", "closed", "pushed"]  # pushed: its repository has no forge

pull_requests = Table(
    "pull_requests",
    metadata,
    serial(),
    text("repo"),
    text("branch"),
    text("project"),
    text("state"),
    text("details"),  # the whole `PullRequest`
    moment("due"),  # when to ask the forge again, on the steady clock
    moment("saved_at"),
    Index("pull_requests_by_due", "state", "due"),
    Index("pull_requests_by_branch", "repo", "branch"),
    Index("pull_requests_by_project", "project"),
    sqlite_autoincrement=True,
)


@dataclass(kw_only=True)
class PullRequest:
    id: int = 0
    revision: int = 0  # rises with each save, so that an older look at the forge is not stored
    repo: str  # its name in `repos`
    remote: str = ""  # which repository that name stood for
    branch: str
    base: str
    commit: str
    number: int = 0
    url: str = ""
    title: str = ""
    is_adopted: bool = False  # a person opened it, so its title and description are theirs
    state: State = "open"
    merged_commit: str = ""
    merged_by: str = ""
    merged_at: float = 0

    # Who pushed last, and for whom. Feedback goes there.
    agent: str
    conversation: str
    origin: Origin
    request: str
    allowance: str

    check: str = ""  # the command that passed
    checked_commit: str = ""
    is_incomplete: bool = False  # the clone lacked submodules or Git LFS files

    files: list[str] = field(default_factory=list)  # the first few
    file_count: int = 0
    additions: int = 0
    deletions: int = 0
    ci: list[tuple[str, str]] = field(default_factory=list)  # each check's name and outcome
    verdicts: dict[str, str] = field(default_factory=dict)  # by reviewer
    reviewed: dict[str, str] = field(default_factory=dict)  # likewise, the commit of that verdict
    conflicts: list[str] = field(default_factory=list)  # files
    trouble: str = ""  # why the forge could not be read

    handled: list[str] = field(default_factory=list)  # comments, failures and conflicts, by id
    ignored: list[str] = field(default_factory=list)  # comments of people who may not write
    feedback_task: int = 0  # the latest
    card: str = ""  # a digest of what the chat was last shown

    @property
    def project(self) -> str:
        return self.origin.project


_c = pull_requests.c
_this, _is_open = _c.id == bindparam("row"), _c.state == "open"
_rows = select(_c.id, _c.details).order_by(_c.id)
_SAVED = ("repo", "branch", "project", "state", "details", "saved_at")
_ADD = Sql(insert(pull_requests).values(bound(*_SAVED, "due")).returning(_c.id))
_SAVE = Sql(update(pull_requests).where(_this).values(bound(*_SAVED)))
_SET_DUE = Sql(update(pull_requests).where(_this).values(bound("due")))
_GET = Sql(_rows.where(_this))
_OF_PROJECT = Sql(_rows.where(_c.project == bindparam("project")))
_OF_BRANCH = Sql(_rows.where(_c.repo == bindparam("repo"), _c.branch == bindparam("branch")))
_DUE = Sql(_rows.where(_is_open, _c.due <= bindparam("now")))
_OPEN_IN = Sql(_rows.where(_is_open, _c.repo == bindparam("repo")))
_NEXT_DUE = Sql(select(func.min(_c.due)).where(_is_open))


@cache
def _adapter() -> TypeAdapter[PullRequest]:
    return TypeAdapter(PullRequest)


def _parse(rows: list[Row]) -> list[PullRequest]:
    return [replace(_adapter().validate_json(row.details), id=row.id) for row in rows]


def lock(tx: Tx) -> None:
    """Take it before reading a row that you will save, and before any room's lock."""
    tx.lock("pull requests")


def get(tx: Tx, row: int) -> PullRequest | None:
    return next(iter(_parse(tx.all(_GET, row=row))), None)


def of_project(tx: Tx, project: str) -> list[PullRequest]:
    """Oldest first."""
    return _parse(tx.all(_OF_PROJECT, project=project))


def of_branch(tx: Tx, repo: str, branch: str) -> PullRequest | None:
    """The latest."""
    return next(iter(_parse(tx.all(_OF_BRANCH, repo=repo, branch=branch)[-1:])), None)


def open_in(tx: Tx, repo: str) -> list[PullRequest]:
    return _parse(tx.all(_OPEN_IN, repo=repo))


def due(tx: Tx) -> list[PullRequest]:
    return _parse(tx.all(_DUE, now=tx.steady))


def seconds_to_next(tx: Tx) -> float | None:
    """None while none is open."""
    return None if (first := tx.value(_NEXT_DUE)) is None else float(first) - tx.steady


def save(tx: Tx, pull: PullRequest) -> None:
    """A new one gets its id."""
    pull.revision += 1
    details = json.dumps(_adapter().dump_python(pull, mode="json"), ensure_ascii=False)
    values = {name: getattr(pull, name) for name in ("repo", "branch", "project", "state")}
    if pull.id:
        tx.run(_SAVE, row=pull.id, details=details, saved_at=tx.now, **values)
    else:
        pull.id = tx.value(_ADD, details=details, saved_at=tx.now, due=tx.steady, **values)


def look_in(tx: Tx, row: int, seconds: float = 0) -> None:
    """Set when the forge is next asked about it."""
    tx.run(_SET_DUE, row=row, due=tx.steady + seconds)
    if not seconds:
        tx.signal(PULL_REQUEST_DUE, None)
