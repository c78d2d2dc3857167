"""The queue under both tasks and the outbox.

Rows in one lane run one at a time, in order: only the head is `ready` or `running`, the rest are
`queued`. A source's ready rows are taken oldest first, so a long lane cannot starve a short one.

A claim is a lease with a fencing number. Its worker renews the lease; when it runs out, any node
takes the row back, and the next claim's higher number shuts the first worker out.
"""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple, Protocol

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ClauseElement,
    ColumnElement,
    Dialect,
    Table,
    any_,
    bindparam,
    exists,
    func,
    select,
    update,
)

from store import leases
from store.signals import Topic
from store.sql import Insert, Query, Row, Sql, Tx, bound

Only = tuple[Literal["room", "request"], str]

CHAT = "chat:"  # starts the name of a source that is a person, who is waiting for the answer


class Ready(NamedTuple):
    id: int
    room: str
    source: str
    due: float


class Superseded(Exception):
    """The claim is void: the work was stopped, or another worker has it."""


class Claim(Protocol):
    @property
    def id(self) -> int: ...
    @property
    def room(self) -> str: ...
    @property
    def fence(self) -> int: ...


class Lanes:
    def __init__(self, table: Table) -> None:
        self.topic = Topic(table.name, Ready)  # a row has become ready
        c, other = table.c, table.alias("other")
        in_lane = other.c.lane == bindparam("of_lane")
        head = select(func.min(other.c.id)).where(in_lane, other.c.state == "queued")
        busy = exists().where(in_lane, other.c.state.in_(["ready", "running"]))
        this, running = c.id == bindparam("row"), c.state == "running"
        named = [c[name] for name in Ready._fields]
        ready = select(*named).where(c.state == "ready").order_by(c.due)
        # "+ 0" keeps the planner off the index of times, where it would read the whole backlog.
        by_source = (
            select(*named)
            .where(c.state == "ready", c.due + 0 <= bindparam("now"))
            .order_by(c.source, c.due)
            .limit(bindparam("most"))
        )

        advance = (
            update(table)
            .where(c.id == head.scalar_subquery(), ~busy)
            .values(state="ready", due=bindparam("now"))
        )
        owned, lease_end = c.owner == bindparam("of_owner"), leases.CLOCK + bindparam("seconds")
        listed = c.id == any_(bindparam("rows", type_=ARRAY(BigInteger)))

        def claim(dialect: Dialect) -> ClauseElement:
            until = lease_end if dialect.name == "postgresql" else None
            return (
                update(table)
                .where(this, c.state == "ready", c.due <= bindparam("now"))
                .values(state="running", fence=c.fence + 1, lease_until=until, **bound("owner"))
                .returning(table)
            )

        def unlocked(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
            """Leases are kept without the rooms' locks, and so must never wait for a row."""
            rows = select(c.id).where(running, *conditions).with_for_update(skip_locked=True)
            return c.id.in_(rows.correlate(None))

        def take_back(*conditions: ColumnElement[bool]) -> Sql:
            crashed = update(table).where(*conditions).values(state="ready", crashes=c.crashes + 1)
            return Sql(crashed.returning(table))

        self._advance = Sql(advance)
        self._advance_naming = Query(Ready, advance.returning(*named))
        self._busy = Sql(select(busy))
        self._in_use = Sql(select(busy | exists().where(in_lane, other.c.state == "queued")))
        self._ready = Query(Ready, ready.limit(bindparam("most")))
        self._ready_of = {
            name: Query(Ready, ready.where(c[name] == bindparam("key")).limit(bindparam("most")))
            for name in ("room", "request")
        }
        self._of_first_sources = Query(Ready, by_source)
        self._of_next_sources = Query(Ready, by_source.where(c.source > bindparam("after")))
        self._next_due = Query(Ready, ready.where(c.due > bindparam("now")).limit(1))
        self._claim = Sql(claim)
        self.is_held = this & running & (c.fence == bindparam("of_fence"))
        self._held = Sql(select(c.id).where(self.is_held))
        self._retry = Sql(
            update(table)
            .where(this)
            .values(state="ready", attempts=c.attempts + 1, **bound("due", "error"))
        )
        self._release = Sql(update(table).where(running, owned).values(state="ready"))
        self._renew = Sql(
            update(table).where(unlocked(owned, listed)).values(lease_until=lease_end)
        )
        claimed_since = ~owned & c.state.not_in(["queued", "ready"])
        self._lost = Sql(select(c.id).where(listed, (c.state == "stopped") | claimed_since))
        self._recover = take_back(running)
        self._recover_from = take_back(running, owned)
        self._reap = take_back(
            unlocked(c.lease_until.is_(None) | leases.has_run_out(c.lease_until))
        )

    def add(self, tx: Tx, insert: Insert, row: dict[str, Any]) -> int:
        """Returns the row's id. One that is `queued` becomes ready if it is its lane's head."""
        if tx.shared or row["state"] != "queued" or tx.value(self._in_use, of_lane=row["lane"]):
            added = tx.insert(insert, due=tx.steady, **row)
            self.advance(tx, row["lane"])
            return added
        tx.signal(self.topic)  # born ready, which spares its indexes a rewrite
        return tx.insert(insert, due=tx.steady, **row | {"state": "ready"})

    def advance(self, tx: Tx, lane: str) -> None:
        """Make the lane's first queued row ready, unless another holds the lane."""
        if lane.startswith("/"):  # not a conversation's, so its rows may be of several rooms
            tx.lock(lane)
        if not tx.shared:
            if tx.run(self._advance, of_lane=lane, now=tx.steady):
                tx.signal(self.topic)
        elif row := tx.first(self._advance_naming, of_lane=lane, now=tx.steady):
            tx.signal(self.topic, row)

    def is_busy(self, tx: Tx, lane: str) -> bool:
        return bool(tx.value(self._busy, of_lane=lane))

    def ready(self, tx: Tx, most: int, only: Only | None = None) -> list[Ready]:
        """Soonest first."""
        if only is None:
            return tx.all(self._ready, most=most)
        return tx.all(self._ready_of[only[0]], most=most, key=only[1])

    def due_by_source(self, tx: Tx, most: int, after: str) -> Iterator[list[Ready]]:
        """Pages of each source's oldest due rows, starting past `after` and wrapping around.

        A page skips the rest of its last source, so a long backlog costs no more than a short one.
        """
        last = after
        while page := tx.all(self._of_next_sources, after=last, now=tx.steady, most=most):
            yield page
            if len(page) < most:
                break
            last = page[-1].source
        page = tx.all(self._of_first_sources, now=tx.steady, most=most)
        while page:
            yield page
            if len(page) < most or (last := page[-1].source) >= after:
                break
            page = tx.all(self._of_next_sources, after=last, now=tx.steady, most=most)

    def next_due(self, tx: Tx) -> float | None:
        """The time of the first row that is not due yet."""
        row = tx.first(self._next_due, now=tx.steady)
        return row.due if row else None

    def is_due(self, tx: Tx) -> bool:
        return any(row.due <= tx.steady for row in self.ready(tx, 1))

    def claim(self, tx: Tx, row: int, room: str, owner: str) -> Row | None:
        """Workers call `tasks.claim` or `outbox.claim`, which give the row its type."""
        tx.lock(room)
        return tx.first(
            self._claim, row=row, now=tx.steady, owner=owner, seconds=leases.LEASE_SECONDS
        )

    def hold(self, tx: Tx, /, claim: Claim, change: Sql | None = None, **params: object) -> None:
        """Begin a worker's transition: lock the room and make sure that the claim still stands.

        Pass a `change` whose condition is `is_held` to check and change in one statement.
        """
        tx.lock(claim.room)
        run = tx.run if change else tx.first
        if not run(change or self._held, row=claim.id, of_fence=claim.fence, **params):
            raise Superseded

    def retry(self, tx: Tx, claim: Claim, delay: float, error: str) -> None:
        """Give up the worker but keep the lane, so that later rows stay behind this one."""
        tx.run(self._retry, row=claim.id, due=tx.steady + delay, error=error)
        tx.signal(self.topic)

    def release(self, tx: Tx, owner: str) -> None:
        """Hand back what a worker that is shutting down did not finish. It costs no attempt."""
        tx.run(self._release, of_owner=owner)
        tx.signal(self.topic)

    def renew(self, tx: Tx, owner: str, rows: list[int]) -> list[int]:
        """Extend the leases on `rows`. Returns those that were stopped or went to another worker."""
        tx.run(self._renew, of_owner=owner, rows=rows, seconds=leases.LEASE_SECONDS)
        return [row.id for row in tx.all(self._lost, of_owner=owner, rows=rows)]

    def recover(self, tx: Tx, owner: str | None = None) -> list[Row]:
        """Take back a dead owner's claims, or all of them for a process that knows it is alone."""
        return self._take_back(tx, self._recover_from if owner else self._recover, of_owner=owner)

    def reap(self, tx: Tx) -> list[Row]:
        """Take back the claims whose leases have run out."""
        return self._take_back(tx, self._reap)

    def _take_back(self, tx: Tx, statement: Sql, **params: object) -> list[Row]:
        if rows := tx.all(statement, **params):
            tx.signal(self.topic)
        return rows
