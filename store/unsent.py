"""Posts that are not getting through: given up, being tried again, or queued behind one that is."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import bindparam, func, select

from store.history import EXCERPT
from store.sql import Query, Sql, Tx, listed, one_of
from store.tables import messages, outbox

TRIES_WORTH_A_BADGE = 3


class UnsentPost(NamedTuple):
    id: int
    room: str
    request: str | None
    name: str | None
    text: str | None
    state: str
    error: str  # if it is only queued, that of the post which holds it up
    attempts: int
    created_at: float

    @property
    def given_up(self) -> bool:
        return self.state == "failed"

    @property
    def behind(self) -> bool:
        return self.state == "queued"


_c, _m, _head = outbox.c, messages.c, outbox.alias("head").c
_most: Any = bindparam("most")
_error_ahead = (
    select(_head.error)
    .where(_head.lane == _c.lane, _head.state.in_(["ready", "running"]), _c.state == "queued")
    .limit(1)
    .scalar_subquery()
)
_error = func.coalesce(_error_ahead, _c.error)
_unsent = (
    select(_c.id, _c.room, _c.request, _c.state, _c.attempts, _c.created_at, _m.name)
    .add_columns(func.substr(_m.text, 1, EXCERPT).label("text"), _error.label("error"))
    .outerjoin(messages, _m.id == _c.message)
    .where(_error.is_not(None))
)
_NEWEST = Query(
    UnsentPost, _unsent.where(_c.id < bindparam("before")).order_by(_c.id.desc()).limit(_most)
)
_OF_REQUESTS = Query(
    UnsentPost,
    lambda dialect: _unsent.where(one_of(dialect, _c.request, "requests")).order_by(_c.id),
)
_is_stuck = _c.state.in_(["ready", "running"]) & (_c.attempts >= TRIES_WORTH_A_BADGE)
_COUNT = Sql(select(func.count()).where((_c.state == "failed") | _is_stuck))


def newest(tx: Tx, before: int, most: int) -> list[UnsentPost]:
    return tx.all(_NEWEST, before=before, most=most)


def of_requests(tx: Tx, requests: Iterable[str]) -> list[UnsentPost]:
    """It reads the whole outbox, which is long in an outage, so a list asks once for all."""
    return tx.all(_OF_REQUESTS, requests=listed(requests))


def count_needing_attention(tx: Tx) -> int:
    """Those that were given up, or have failed several times. One slip is not worth a look."""
    return int(tx.value(_COUNT))
