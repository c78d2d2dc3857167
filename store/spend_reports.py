"""Sums of the model calls in a period, for reports. Those of a day that is over are stored."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any, NamedTuple

from sqlalchemy import Dialect, bindparam, func, select

from store import clock, kv
from store.calls import UNSETTLED, calls
from store.spend import IN_FLIGHT
from store.sql import Sql, Tx, listed, one_of
from store.visibility import Visible, rooms_with, with_topics

Span = tuple[float, float]  # since, and until

MAX_LISTED = 50  # of the dearest requests and projects
_LATE_SECONDS = 3 * 3600  # a free call is recorded only when it ends


class Sum(NamedTuple):
    cost: float
    calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    unpriced: int
    name: str  # of the agent, project or request
    model: str = ""


class Period(NamedTuple):
    """Of the calls that began in it. Those in flight are left out."""

    kinds: list[Sum]  # for each agent and model
    projects: list[Sum]
    requests: list[Sum]  # the dearest


class Rooms(NamedTuple):
    """The part of the team's calls that a report covers."""

    key: str  # stays the same when one of its chats gains a topic
    rooms: list[str]
    # Until its own days are stored: the key of fewer chats whose days are, and the other rooms.
    earlier: tuple[str, list[str]] | None = None


_CLOSED = kv.Namespace("closed periods", Period)
_CLOSED_OF_ROOMS = kv.Namespace("closed periods of rooms", Period, expires=True)
_SUMMED = kv.Namespace("summed chats", Visible)  # by the key under which their days are stored
_c = calls.c
_cost = func.coalesce(func.sum(_c.cost), 0.0).label("cost")
_sums = select(
    _cost,
    func.count(),
    *(func.sum(c).label(c.name) for c in (_c.input_tokens, _c.output_tokens, _c.cached_tokens)),
    func.count() - func.count(_c.cost),
).where(_c.at >= bindparam("since"), _c.at < bindparam("until"), ~IN_FLIGHT)
_queries = (
    _sums.add_columns(_c.agent, _c.model).group_by(_c.agent, _c.model),
    _sums.add_columns(_c.project).where(_c.project != "").group_by(_c.project),
    _sums.add_columns(_c.request)
    .group_by(_c.request)
    .order_by(_cost.desc(), func.max(_c.id).desc())
    .limit(MAX_LISTED),
)


def _in_rooms(query: Any, dialect: Dialect) -> Any:
    return query.where(one_of(dialect, _c.room, "rooms"))


_OF_TEAM = [Sql(query) for query in _queries]
_OF_ROOMS = [Sql(partial(_in_rooms, query)) for query in _queries]
_WITH_CALLS = rooms_with(_c.room)
_scope = kv.entries.table.c.scope
_SCOPES = Sql(
    select(_scope).where(func.substr(_scope, 1, len(_CLOSED.scope)) == _CLOSED.scope).distinct()
)
_UNSETTLED_SINCE = Sql(select(func.min(_c.at + 0)).where(UNSETTLED))  # not by the index of times


def _closed(rooms: Rooms | None) -> kv.Namespace[Period]:
    return _CLOSED_OF_ROOMS.within(rooms.key) if rooms else _CLOSED


def of(tx: Tx, spans: list[Span], rooms: Rooms | None = None) -> dict[Span, Period]:
    stored = _closed(rooms).some(tx, map(str, spans))
    key, others = rooms.earlier if rooms and rooms.earlier else ("", [])
    earlier = _CLOSED_OF_ROOMS.within(key).some(tx, map(str, spans)) if key else {}

    def period(span: Span) -> Period:
        if found := stored.get(str(span)):
            return found
        if found := earlier.get(str(span)):
            return Period(*map(add, found, _summed(tx, span, others)))
        return _summed(tx, span, rooms.rooms if rooms else None)

    return {span: period(span) for span in spans}


def _summed(tx: Tx, span: Span, rooms: list[str] | None) -> Period:
    where = {"since": span[0], "until": span[1], "rooms": listed(rooms or ())}
    sums = (
        [Sum(*row) for row in tx.all(query, **where)]
        for query in (_OF_TEAM if rooms is None else _OF_ROOMS)
    )
    kinds = next(sums)
    return Period(kinds, *sums) if kinds else Period([], [], [])


def settled_until(tx: Tx) -> float:
    """The calls that began before this can change no more."""
    unsettled = float(tx.value(_UNSETTLED_SINCE) or tx.now)
    return min(unsettled - _LATE_SECONDS, clock.ago(tx, _LATE_SECONDS))


def to_close(tx: Tx, spans: list[Span], rooms: Rooms | None) -> dict[Span, Period]:
    """Slow. The periods that had calls and are not stored yet."""
    due = (span for span in spans if not _closed(rooms).get(tx, str(span)))
    names = rooms.rooms if rooms else None
    return {span: period for span in due if (period := _summed(tx, span, names)).kinds}


def close(tx: Tx, span: Span, period: Period, rooms: Rooms | None) -> None:
    _closed(rooms).put(tx, str(span), period)


def note_summed(tx: Tx, sees: Visible) -> None:
    _SUMMED.put(tx, _key_of(sees), Visible(sees.chats, sees.rooms))


def forget_summed(tx: Tx, but: Collection[Visible]) -> None:
    for key, sees in _SUMMED.all(tx).items():
        if sees not in but:
            _SUMMED.drop(tx, key)


def is_summed(tx: Tx, sees: Visible) -> bool:
    return sees.everything or _SUMMED.get(tx, _key_of(sees)) is not None


def convert(tx: Tx, factor: float) -> None:
    """Multiply the stored sums, whose calls may be gone."""
    for (scope,) in tx.all(_SCOPES):
        closed = replace(_CLOSED if scope == _CLOSED.scope else _CLOSED_OF_ROOMS, scope=scope)
        for span, period in closed.all(tx).items():
            parts = ([row._replace(cost=row.cost * factor) for row in rows] for rows in period)
            closed.put(tx, span, Period(*parts))


def rooms_of(tx: Tx, sees: Visible) -> Rooms | None:
    """With each topic in which a model was called. None stands for the whole team."""
    if sees.everything:
        return None
    rooms = Rooms(_key_of(sees), with_topics(tx, sees, _WITH_CALLS))
    summed = () if is_summed(tx, sees) else _SUMMED.all(tx).values()
    parts = [each for each in summed if each.chats <= sees.chats and each.rooms <= sees.rooms]
    if most := max(parts, key=lambda each: len(each.chats) + len(each.rooms), default=None):
        others = [room for room in rooms.rooms if room not in most]
        return rooms._replace(earlier=(_key_of(most), others))
    return rooms


def _key_of(sees: Visible) -> str:
    return hashlib.sha256(ascii([sorted(sees.chats), sorted(sees.rooms)]).encode()).hexdigest()
