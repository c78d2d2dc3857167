"""Console sessions, API tokens and people's sign-in links. Only their digests are stored.

A row outlives its end, so that the link which began it stays used.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Column, Double, Index, Table, Text, bindparam, select, update

from crewgate.message import Address, Sender
from store.signals import SIGNED_IN, SIGNED_OUT
from store.sql import Query, Sql, Tx, upsert
from store.tables import metadata, moment, text

Kind = Literal["session", "token", "link"]
NEVER = 2.0**53  # when an API token expires


@dataclass(frozen=True, slots=True)
class Holder:
    """Whom a credential stands for. With no field set, whoever has the gateway's token."""

    person: str = ""  # their name in `people`
    chat: Address | None = None  # where they sent /console
    sender: Sender | None = None  # who they were there
    paired: bool = False
    script: str = ""  # its name; it acts as an admin
    maker: "Holder | None" = (
        None  # of a token for a script or another person; it ends with their role
    )


_HOLDER = TypeAdapter(Holder)


class Credential(NamedTuple):
    id: str
    kind: Kind
    holder: Annotated[Holder, _HOLDER.validate_json]
    label: str
    made_by: str
    created_at: float
    expires_at: float


console_sessions = Table(
    "console_sessions",
    metadata,
    text("id", key=True),  # a digest of the secret
    Column("link", Text),  # a digest of the sign-in link that began it
    moment("expires_at"),
    Column("ended_at", Double),
    Column("kind", Text, nullable=False, server_default="session"),
    Column("holder", Text, nullable=False, server_default="{}"),
    Column("label", Text, nullable=False, server_default=""),
    Column("made_by", Text, nullable=False, server_default=""),
    Column("created_at", Double, nullable=False, server_default="0"),
    Index("console_sessions_by_link", "link", unique=True),
)

_c = console_sessions.c
_this = _c.id == bindparam("session")
_open = select(console_sessions).where(_c.ended_at.is_(None), _c.expires_at > bindparam("now"))
_BEGIN = upsert(console_sessions, "link", *Credential._fields)
_FIND = Query(Credential, _open.where(_this))
_OPEN = Query(Credential, _open.order_by(_c.created_at.desc()))
_OF_LINK = Sql(select(_c.id).where(_c.link == bindparam("link")))
_END = Sql(update(console_sessions).where(_this).values(ended_at=bindparam("now")))


def begin(tx: Tx, new: Credential, link: str | None = None) -> bool:
    """False if the link has been used, even by a transition that runs at the same time."""
    row = new._asdict() | {"holder": _HOLDER.dump_json(new.holder).decode()}
    tx.signal(SIGNED_IN, new.id)
    return bool(tx.run(_BEGIN, link=link, **row))


def find(tx: Tx, digest: str) -> Credential | None:
    """Unless it has ended."""
    return tx.first(_FIND, session=digest, now=tx.now)


def all_open(tx: Tx) -> list[Credential]:
    """Newest first."""
    return tx.all(_OPEN, now=tx.now)


def is_link_used(tx: Tx, link: str) -> bool:
    return tx.first(_OF_LINK, link=link) is not None


def end(tx: Tx, digest: str) -> None:
    tx.run(_END, session=digest, now=tx.now)
    tx.signal(SIGNED_OUT, digest)
