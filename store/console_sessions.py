"""Who is signed in to the console. A row outlives its sign-out, so that its link stays used."""

from sqlalchemy import Column, Double, Index, Table, Text, bindparam, select, update

from store.signals import SIGNED_OUT
from store.sql import Sql, Tx, upsert
from store.tables import metadata, moment, text

console_sessions = Table(
    "console_sessions",
    metadata,
    text("id", key=True),  # a digest of the cookie
    Column("link", Text),  # a digest of the sign-in link that began it
    moment("expires_at"),
    Column("ended_at", Double),
    Index("console_sessions_by_link", "link", unique=True),
)

_c = console_sessions.c
_this = _c.id == bindparam("session")
_BEGIN = upsert(console_sessions, "id", "link", "expires_at")
_OPEN = Sql(select(_c.id).where(_this, _c.ended_at.is_(None)))
_OF_LINK = Sql(select(_c.id).where(_c.link == bindparam("link")))
_END = Sql(update(console_sessions).where(_this).values(ended_at=bindparam("now")))


def begin(tx: Tx, session: str, link: str | None, seconds: float) -> bool:
    """False if the link has been used, even by a transition that runs at the same time."""
    return bool(tx.run(_BEGIN, id=session, link=link, expires_at=tx.now + seconds))


def is_open(tx: Tx, session: str) -> bool:
    return tx.first(_OPEN, session=session) is not None


def is_link_used(tx: Tx, link: str) -> bool:
    return tx.first(_OF_LINK, link=link) is not None


def end(tx: Tx, session: str) -> None:
    tx.run(_END, session=session, now=tx.now)
    tx.signal(SIGNED_OUT, session)
