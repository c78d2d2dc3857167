"""Remembers albums, since a reply to one brings only a single item of it."""

from crewgate.message import Attachment, Inbound
from store import kv
from store.sql import Tx

_ALBUMS = kv.Namespace("album", list[Attachment], expires=True)  # within a bot's chat


def with_quoted_album(tx: Tx, message: Inbound) -> tuple[Attachment, ...]:
    """The message's attachments, after all those of the album that it replies to."""
    albums = _ALBUMS.within(message.address.account, message.address.room)
    quoted = albums.get(tx, message.quoted_album) if message.quoted_album else None
    if not quoted:
        return message.attachments
    # A file's `ref` can differ each time that it is delivered.
    known = {(each.name, each.size) for each in quoted}
    return (*quoted, *(a for a in message.attachments if (a.name, a.size) not in known))


def note_item(tx: Tx, message: Inbound) -> None:
    if message.album:
        albums = _ALBUMS.within(message.address.account, message.address.room)
        items = albums.get(tx, message.album) or []
        albums.put(tx, message.album, [*items, *message.attachments[:1]])
