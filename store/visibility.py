"""Which chats a reader may see. Queries that serve people take a `Visible`, and filter by it."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Dialect, Text, bindparam, func, select

from crewgate.message import TOPIC, Address, RoomKey, Sender, chat_of
from store import kv
from store.sql import Sql, Tx, listed, one_of
from store.tables import messages, partial_index


@dataclass(frozen=True, slots=True)
class Visible:
    chats: frozenset[str] = frozenset()  # each an `Address.chat_key`, which includes its topics
    rooms: frozenset[str] = frozenset()  # each alone, where topics can be private
    everything: bool = False

    def __contains__(self, room: str) -> bool:
        return self.everything or room in self.rooms or chat_of(room) in self.chats

    @property
    def params(self) -> dict[str, Any]:
        """For a statement that uses `is_visible`."""
        return {
            "all": int(self.everything),
            "chats": listed(self.chats),
            "rooms": listed(self.rooms),
        }


EVERYTHING = Visible(everything=True)


def is_visible(dialect: Dialect, room: Any) -> Any:
    """`room in visible`, in SQL."""
    if dialect.name == "sqlite":
        chat = func.substr(room, 1, func.instr(room.concat(TOPIC), TOPIC) - 1)
    else:
        chat = func.split_part(room, TOPIC, 1, type_=Text)
    in_rooms = one_of(dialect, room.concat(""), "rooms")  # "concat" keeps it off indexes of rooms
    return (bindparam("all") == 1) | one_of(dialect, chat, "chats") | in_rooms


def rooms_with(room: Any, *where: Any) -> Sql:
    """Those that start with `prefix`. It steps through an index, and reads one row for each."""
    prefix: Any = bindparam("prefix")
    least = select(func.min(room).label("room")).where(*where)
    found = least.where(room >= prefix).cte("found", recursive=True)

    def fits(rows: Any) -> Any:
        return func.substr(rows.c.room, 1, func.length(prefix)) == prefix

    following = select(least.where(room > found.c.room).scalar_subquery()).where(fits(found))
    every = found.union_all(following)
    return Sql(select(every.c.room).where(fits(every)))


_written = messages.c.role.in_(["person", "command", "recalled"])
partial_index("messages_by_writer", messages.c.author, messages.c.room, where=_written)
_WRITTEN_IN = rooms_with(messages.c.room, _written, messages.c.author == bindparam("author"))
_LAST_MESSAGE = Sql(select(func.max(messages.c.id).label("id")))
_WROTE_SINCE = Sql(
    select(messages.c.id)
    .where(_written, messages.c.author == bindparam("author"), messages.c.room == bindparam("room"))
    .where(messages.c.id > bindparam("after"), messages.c.at >= bindparam("since"))
    .where(messages.c.role != "command")  # an old card's buttons may work from outside the group
    .limit(1)
)
_LEFT_AFTER = kv.Namespace("left after", int)  # within a person, by chat: the last message's id


def note_departure(tx: Tx, group: Address, person: Sender) -> None:
    (last,) = tx.all(_LAST_MESSAGE)
    for each in person.ids:
        _LEFT_AFTER.within(group.channel, each).put(tx, group.chat_key, last.id or 0)


def rooms_of(tx: Tx, channel: str, author: str, since: float = 0) -> list[str]:
    """Where they have written: in a group, since that time and since they last left it."""
    left_after = _LEFT_AFTER.within(channel, author).all(tx)

    def is_still_in(room: str) -> bool:
        after = left_after.get(chat_of(room))
        if RoomKey.parse(room).account or (after is None and not since):
            return True
        return bool(tx.all(_WROTE_SINCE, author=author, room=room, after=after or 0, since=since))

    rooms = (row.room for row in tx.all(_WRITTEN_IN, prefix="", author=author))
    return [room for room in rooms if room.startswith(f"{channel}:") and is_still_in(room)]
