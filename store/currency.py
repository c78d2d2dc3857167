"""Keeps the stored amounts in the team's currency when that changes."""

from dataclasses import dataclass

from sqlalchemy import Double, bindparam, exists, select, update

from store import kv, spend_reports
from store.calls import PAID, calls, spend_slots
from store.spend import REFILLS
from store.sql import Sql, Tx


@dataclass(frozen=True)
class Books:
    """What the stored amounts are in."""

    code: str
    per_usd: float
    converted_at: float | None = None


_BOOKS = kv.Namespace("currency", Books)
_factor = bindparam("factor", type_=Double)
_CONVERT = [
    Sql(update(table).where(table.c.cost > 0).values(cost=table.c.cost * _factor))
    for table in (calls, spend_slots)
]
_PAID_SINCE = Sql(select(exists().where(PAID, calls.c.at > bindparam("since"))))


def keep_books_in(tx: Tx, code: str, per_usd: float) -> None:
    """A new rate alone changes no amount, unless it corrects the rate of a change just made."""
    tx.lock(_BOOKS.scope)
    now = Books(code.upper(), 1 if code.upper() == "USD" else per_usd)
    old = _BOOKS.get(tx, "") or now
    is_fresh = old.converted_at and not tx.value(_PAID_SINCE, since=old.converted_at)
    if old.code != now.code or is_fresh:
        if (factor := now.per_usd / old.per_usd) != 1:
            _convert(tx, factor)
        now = Books(now.code, now.per_usd, old.converted_at if is_fresh else tx.now)
    _BOOKS.change(tx, "", now)


def _convert(tx: Tx, factor: float) -> None:
    for statement in _CONVERT:
        tx.run(statement, factor=factor)
    for allowance, spent in REFILLS.all(tx).items():
        REFILLS.put(tx, allowance, spent * factor)
    spend_reports.convert(tx, factor)
