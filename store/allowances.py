"""How many turns a request has left. This count is what ends a loop between agents."""

from sqlalchemy import bindparam, update

from store import runs, spend, tasks
from store.sql import Sql, Tx, bound
from store.tables import allowances
from store.tasks import Task

_c = allowances.c
_this = _c.id == bindparam("allowance")
_DRAW = Sql(update(allowances).where(_this, _c.turns > 0).values(turns=_c.turns - 1))
_EXHAUST = Sql(update(allowances).where(_this, _c.exhausted == 0).values(exhausted=1))
_REFILL = Sql(update(allowances).where(_this).values(**bound("turns"), exhausted=0))


def use_turn(tx: Tx, task: Task) -> bool:
    return bool(tx.run(_DRAW, allowance=task.allowance))


def pause(tx: Tx, task: Task) -> bool:
    """Wait for a refill. True for the first task to find this allowance empty."""
    tasks.wait(tx, task, "allowance")
    runs.touch(tx, task.origin.project)
    return bool(tx.run(_EXHAUST, allowance=task.allowance))


def refill(tx: Tx, paused: list[Task], turns: int) -> None:
    for allowance in {task.allowance for task in paused}:
        tx.run(_REFILL, allowance=allowance, turns=turns)
        spend.refill(tx, allowance)
    for task in paused:
        tasks.resume(tx, task)
        runs.touch(tx, task.origin.project)
