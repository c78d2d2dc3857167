"""Sums for the metrics. They are queried when asked for, so counting never slows a message."""

from typing import Any, NamedTuple

from sqlalchemy import bindparam, case, func, select

from store.calls import calls
from store.history import TaskOutline, task_outlines
from store.sql import LAST_ID, Query, Sql, Tx
from store.tables import receipts, tasks

BUCKETS = (0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 1800.0)
_LONGEST_CALL = 3600  # one that is open for longer was cut off


class Mark(NamedTuple):
    receipt: int
    call: int
    at: float


Sums = dict[tuple[str, ...], list[float]]  # by a table's name and a metric's labels

END = Mark(LAST_ID, LAST_ID, float(LAST_ID))
_r, _c, _t = receipts.c, calls.c, tasks.c


def _within(column: Any) -> Any:
    return (column > bindparam("after")) & (column <= bindparam("until"))


def _timing(seconds: Any) -> list[Any]:
    """The count, the sum, and then the count up to each bucket."""
    upto = (func.sum(case((seconds <= bound, 1), else_=0)) for bound in BUCKETS)
    return [func.count(), func.sum(seconds), *upto]


_LAST_RECEIPT = Sql(select(func.max(_r.id)))
_LAST_CALL = Sql(select(func.max(_c.id)))
_FIRST_OPEN_CALL = Sql(
    select(_c.id)
    .where(_c.id > bindparam("after"), _c.fence.is_not(None), _c.at + 0 > bindparam("since"))
    .order_by(_c.id)
    .limit(1)
)
_MESSAGES = Sql(
    select(_r.account, _r.tier, func.count()).where(_within(_r.id)).group_by(_r.account, _r.tier)
)
_SPENT = (_c.input_tokens, _c.output_tokens, _c.cached_tokens, _c.cost)
_CALLS = Sql(
    select(
        _c.agent,
        _c.model,
        func.count(_c.error),
        *(func.coalesce(func.sum(column), 0) for column in _SPENT),
        *_timing(_c.seconds),
    )
    .where(_within(_c.id), _c.fence.is_(None))
    .group_by(_c.agent.concat(""), _c.agent, _c.model)
)
_TASKS = Sql(
    select(_t.agent, _t.state, *_timing(_t.ended_at - _t.created_at))
    .where(_within(_t.ended_at))
    .group_by(_t.agent.concat(""), _t.agent, _t.state)  # keeps the planner off the agent's index
)
_ENDED = Query(TaskOutline, task_outlines.where(_within(_t.ended_at)).order_by(_t.ended_at))


def mark(tx: Tx, since: Mark | None = None) -> Mark:
    """The current position. Its `call` is before the first unsettled call after `since`."""
    call = tx.value(_LAST_CALL) or 0
    if since and (
        first := tx.value(_FIRST_OPEN_CALL, after=since.call, since=tx.now - _LONGEST_CALL)
    ):
        call = first - 1
    return Mark(tx.value(_LAST_RECEIPT) or 0, call, tx.now)


def between(tx: Tx, start: Mark, end: Mark) -> Sums:
    sums: Sums = {}
    for account, tier, count in tx.all(_MESSAGES, after=start.receipt, until=end.receipt):
        sums["receipts", *account.split(":", 1), tier] = [count]
    for agent, model, *numbers in tx.all(_CALLS, after=start.call, until=end.call):
        sums["calls", agent, model] = numbers
    for agent, state, *numbers in tx.all(_TASKS, after=start.at, until=end.at):
        sums["tasks", agent, state] = numbers
    return sums


def ended_tasks(tx: Tx, after: float, until: float) -> list[TaskOutline]:
    return tx.all(_ENDED, after=after, until=until)
