"""One row for each copy of each message that reached us, with what was decided and why."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from sqlalchemy import bindparam, insert, select, update

from crewgate.message import Address
from store.signals import RECEIPT_ADDED
from store.sql import Query, Sql, Tx, bound
from store.tables import receipts


class Receipt(NamedTuple):
    id: int
    account: str  # see `account_of`
    room: str
    message: int | None
    request: str | None
    sender: str
    agents: Annotated[tuple[str, ...], lambda text: tuple(text.split(",")) if text else ()]
    tier: str
    why: str
    llm_binding: int | None
    at: float


_c = receipts.c
_by_account = _c.account == bindparam("account")
_this_copy = _by_account, _c.chat == bindparam("chat"), _c.platform_id == bindparam("platform_id")
_FIND = Query(Receipt, select(receipts).where(*_this_copy))
_SET_TIER = Sql(update(receipts).where(_c.message == bindparam("of_message")).values(bound("tier")))
_OF_MESSAGE = Query(Receipt, select(receipts).where(_c.message == bindparam("message")))
_ADD = Sql(insert(receipts).values(bound(*(c.name for c in receipts.c if c.name != "id"))))
_AMEND = Sql(
    update(receipts)
    .where(_c.message == bindparam("of_message"), _c.agents != "")
    .values(bound("agents", "why"))
)
_ADD_TO_WHY = Sql(
    update(receipts)
    .where(_c.message == bindparam("of_message"), _c.agents != "")
    .values(why=_c.why + bindparam("more"))
)
_LATEST = Query(
    Receipt,
    select(receipts)
    .where(_c.room == bindparam("room"), _c.tier != "command")
    .order_by(_c.id.desc())
    .limit(bindparam("most")),
)


def account_of(address: Address) -> str:
    return f"{address.channel}:{address.account}"


def find(tx: Tx, address: Address, platform_id: str) -> Receipt | None:
    return tx.first(_FIND, account=account_of(address), chat=address.chat, platform_id=platform_id)


def exists(tx: Tx, address: Address, platform_id: str) -> bool:
    return find(tx, address, platform_id) is not None


def of_message(tx: Tx, message: int) -> list[Receipt]:
    return tx.all(_OF_MESSAGE, message=message)


def add(
    tx: Tx,
    address: Address,
    platform_id: str,
    *,
    sender: str,
    tier: str,
    why: str,
    agents: Sequence[str] = (),
    llm_binding: int | None = None,
    room: str = "",
    message: int | None = None,
    request: str | None = None,
) -> None:
    where = {"account": account_of(address), "chat": address.chat, "room": room or address.room}
    what = {"platform_id": platform_id, "sender": sender, "message": message, "request": request}
    decided = {"agents": ",".join(agents), "tier": tier, "why": why, "llm_binding": llm_binding}
    tx.run(_ADD, at=tx.now, **where, **what, **decided)
    tx.signal(RECEIPT_ADDED, tier)


def amend(tx: Tx, message: int, agent: str, why: str) -> None:
    """Record the choice that the rules left to a model."""
    tx.run(_AMEND, of_message=message, agents=agent, why=why)


def add_to_why(tx: Tx, message: int, more: str) -> None:
    tx.run(_ADD_TO_WHY, of_message=message, more=more)


def set_tier(tx: Tx, message: int, tier: str) -> None:
    tx.run(_SET_TIER, of_message=message, tier=tier)


def latest(tx: Tx, room: str, most: int) -> list[Receipt]:
    """The room's last decisions, newest first, leaving out commands."""
    return tx.all(_LATEST, room=room, most=most)
