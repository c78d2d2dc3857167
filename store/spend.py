"""What has been spent and reserved against each cap, in the team's currency or in tokens."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from sqlalchemy import bindparam, exists, func, select, update

from store import kv
from store.calls import PAID, UNSETTLED, calls, charge, slot_of, spend_slots
from store.sql import Sql, Tx
from store.tables import tasks

Over = Literal["task", "allowance", "project", "agent", "team"]
Unit = Literal["money", "tokens"]

REFILLS = kv.Namespace("refills", float)  # by allowance: what it had spent at its last refill

_CUT_OFF = "cut off; its cost is an estimate"
_CLOCKS_DIFFER = 10.0  # between nodes, or between transitions that run at once
_LONGEST_DAY = 25 * 3600  # what is booked later dates from a clock that was ahead
_c = calls.c
_TOKENS = _c.input_tokens + _c.output_tokens
IN_FLIGHT = UNSETTLED & exists().where(
    tasks.c.id == _c.task, tasks.c.fence == _c.fence, tasks.c.state == "running"
)
_WRITE_OFF = Sql(
    update(calls)
    .where(UNSETTLED, ~IN_FLIGHT)
    .values(fence=None, error=_CUT_OFF)
    .returning(_c.slot, _c.agent, _c.cost, _TOKENS.label("tokens"))
)
_NTH_LATEST = Sql(
    select(_c.at)
    .where(_c.at > bindparam("since"), _c.at < bindparam("until"), _c.agent == bindparam("agent"))
    .order_by(_c.at.desc())
    .limit(1)
    .offset(bindparam("skip"))
)


@cache
def _sums(over: Over, unit: Unit, with_reserved: bool) -> Sql:
    """In one statement, since calls are settled between two."""

    def cost(c: Any, *conditions: Any) -> Any:
        own = [] if over == "team" else [c[over] == bindparam("key")]
        if over == "task":
            own.append(c.allowance == bindparam("allowance"))  # which has an index
        if over in ("agent", "team"):
            own.append(c.slot.between(bindparam("slot"), bindparam("last_slot")))
        amount = c.cost if unit == "money" else _TOKENS if c is _c else c.tokens
        return select(func.coalesce(func.sum(amount), 0)).where(*own, *conditions).scalar_subquery()

    daily = over in ("agent", "team")
    total = cost(spend_slots.c) + cost(_c, UNSETTLED) if daily else cost(_c, PAID)
    return Sql(select(total, cost(_c, IN_FLIGHT)) if with_reserved else select(total))


@dataclass(frozen=True, slots=True)
class SpendAccount:
    """The calls that one cap counts."""

    over: Over
    key: str | int = ""
    since: float = 0.0  # for an agent or the team: the start of the day
    allowance: str = ""  # for a task: its own
    unit: Unit = "money"  # tokens are counted only for an agent or the team

    def lock(self, tx: Tx) -> None:
        """Keep other reservations out. The room's lock does that for a task or an allowance."""
        if self.over not in ("task", "allowance"):
            tx.lock(f"budget|{self.over}|{self.key}")

    def total(self, tx: Tx) -> float:
        """What is spent and what is reserved, together."""
        return float(tx.value(_sums(self.over, self.unit, False), **self._params))

    def spent_and_reserved(self, tx: Tx) -> tuple[float, float]:
        """What is spent, and what calls in flight have reserved and may give back."""
        total, reserved = map(float, tx.all(_sums(self.over, self.unit, True), **self._params)[0])
        return max(total - reserved, 0.0), reserved

    def forgiven(self, tx: Tx) -> float:
        """After a person refills an allowance, what it had spent no longer counts."""
        return float((self.over == "allowance" and REFILLS.get(tx, self.key)) or 0)

    @property
    def _params(self) -> dict[str, Any]:
        day = {"slot": slot_of(self.since), "last_slot": slot_of(self.since + _LONGEST_DAY)}
        return {"key": self.key, "allowance": self.allowance, **day}


def refill(tx: Tx, allowance: str) -> None:
    if spent := SpendAccount("allowance", allowance).spent_and_reserved(tx)[0]:
        REFILLS.put(tx, allowance, spent)


def write_off(tx: Tx) -> None:
    """Settle the calls whose worker died or was stopped, at their reservations."""
    for row in tx.all(_WRITE_OFF):
        charge(tx, row.slot, row.agent, row.cost, row.tokens)


def nth_latest_call(tx: Tx, agent: str, nth: int, since: float) -> float | None:
    """When the agent began its nth call from last, if that was after `since`."""
    until = tx.now + _CLOCKS_DIFFER  # later calls date from before the clock was set back
    at: float | None = tx.value(_NTH_LATEST, agent=agent, since=since, until=until, skip=nth - 1)
    return at
