"""Jobs that one node at a time may do. Only PostgreSQL has several nodes, so only it runs these."""

from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Dialect,
    Double,
    Table,
    bindparam,
    cast,
    delete,
    extract,
    func,
    select,
)

from store.sql import Sql, Tx, bound
from store.tables import metadata, moment, text

LEASE_SECONDS = 10.0
_FURTHEST_END = 30.0

# Leases are timed by the database, so that nodes need not agree on the time.
CLOCK = cast(extract("epoch", func.clock_timestamp()), Double)

leases = Table("leases", metadata, text("name", key=True), text("owner"), moment("until"))

_c = leases.c
_owned = _c.owner == bindparam("owner")


def has_run_out(until: ColumnElement[float]) -> ColumnElement[bool]:
    """One that ends too far ahead was last renewed before the clock was set back."""
    return ~until.between(CLOCK, CLOCK + _FURTHEST_END)


def _take(_: Dialect) -> ClauseElement:
    from sqlalchemy.dialects.postgresql import insert

    new = insert(leases).values(**bound("name", "owner"), until=CLOCK + bindparam("seconds"))
    return new.on_conflict_do_update(
        index_elements=[_c.name],
        set_={"owner": new.excluded.owner, "until": new.excluded.until},
        where=(_c.owner == new.excluded.owner) | has_run_out(_c.until),
    )


_NOW = Sql(select(CLOCK))
_TAKE = Sql(_take)
_GIVE_UP = Sql(delete(leases).where(_owned, _c.name == bindparam("name")))
_GIVE_UP_ALL = Sql(delete(leases).where(_owned))


def now(tx: Tx) -> float:
    return float(tx.value(_NOW))


def take(tx: Tx, name: str, owner: str) -> bool:
    """Take or renew the lease, unless another node holds it."""
    return bool(tx.run(_TAKE, name=name, owner=owner, seconds=LEASE_SECONDS))


def give_up(tx: Tx, name: str, owner: str) -> None:
    tx.run(_GIVE_UP, name=name, owner=owner)


def give_up_all(tx: Tx, owner: str) -> None:
    tx.run(_GIVE_UP_ALL, owner=owner)
