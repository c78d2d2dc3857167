"""One row for each copy of each message that reached us, with what was decided and why."""

from collections.abc import Sequence

from sqlalchemy import bindparam, insert, select, update

from crewgate.message import Address
from store.signals import RECEIPT_ADDED
from store.sql import Row, Sql, Tx, bound
from store.tables import receipts

_c = receipts.c
_by_account = _c.account == bindparam("account")
_SEEN = Sql(
    select(_c.id, _c.request).where(
        _by_account, _c.chat == bindparam("chat"), _c.platform_id == bindparam("platform_id")
    )
)
_OF_MESSAGE = Sql(select(receipts).where(_c.message == bindparam("message")))
_ADD = Sql(insert(receipts).values(bound(*(c.name for c in receipts.c if c.name != "id"))))
_AMEND = Sql(
    update(receipts)
    .where(_c.message == bindparam("of_message"), _c.agents != "")
    .values(bound("agents", "why"))
)
_LATEST = Sql(
    select(receipts)
    .where(_c.room == bindparam("room"), _c.tier != "command")
    .order_by(_c.id.desc())
    .limit(bindparam("most"))
)


def account_of(address: Address) -> str:
    return f"{address.channel}:{address.account}"


def find(tx: Tx, address: Address, platform_id: str) -> Row | None:
    return tx.first(_SEEN, account=account_of(address), chat=address.chat, platform_id=platform_id)


def of_message(tx: Tx, message: int) -> list[Row]:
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
    room: str = "",
    message: int | None = None,
    request: str | None = None,
) -> None:
    where = {"account": account_of(address), "chat": address.chat, "room": room or address.room}
    what = {"platform_id": platform_id, "sender": sender, "message": message, "request": request}
    tx.run(_ADD, agents=",".join(agents), tier=tier, why=why, at=tx.now, **where, **what)
    tx.signal(RECEIPT_ADDED, tier)


def amend(tx: Tx, message: int, agent: str, why: str) -> None:
    """Record the choice that the rules left to a model."""
    tx.run(_AMEND, of_message=message, agents=agent, why=why)


def latest(tx: Tx, room: str, most: int) -> list[Row]:
    """The room's last decisions, newest first, leaving out commands."""
    return tx.all(_LATEST, room=room, most=most)
