"""A token bucket per sender, kept as the time at which it will be full again."""

from importlib import import_module

from sqlalchemy import ClauseElement, Dialect, Double, Table, bindparam, case, update

from store.sql import Sql, Tx
from store.tables import metadata, moment, text

rates = Table("rates", metadata, text("key", key=True), moment("full_at"), moment("refused_at"))

_c = rates.c
_now, _cost, _per = (bindparam(name, type_=Double) for name in ("now", "cost", "per"))


def _spend(dialect: Dialect) -> ClauseElement:
    insert = import_module(f"sqlalchemy.dialects.{dialect.name}").insert(rates)
    new = insert.values(key=bindparam("key"), full_at=_now + _cost, refused_at=0.0)
    clause: ClauseElement = new.on_conflict_do_update(
        index_elements=[_c.key],
        set_={"full_at": case((_c.full_at > _now, _c.full_at), else_=_now) + _cost},
        where=_c.full_at + _cost <= _now + _per + 0.001,  # sums of times are not exact
    )
    return clause


_SPEND = Sql(_spend)
_REFUSE = Sql(
    update(rates)
    .where(_c.key == bindparam("of_key"), _c.refused_at + _per <= _now)
    .values(refused_at=_now)
)


def spend(tx: Tx, key: str, most: int, per: float) -> bool:
    """Take one token from a bucket that holds `most` and refills in `per` seconds."""
    return bool(tx.run(_SPEND, key=key, now=tx.steady, cost=per / most, per=per))


def note_refusal(tx: Tx, key: str, per: float) -> bool:
    """True for the first refusal in `per` seconds."""
    return bool(tx.run(_REFUSE, of_key=key, now=tx.steady, per=per))
