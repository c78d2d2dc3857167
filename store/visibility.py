"""Which chats a reader may see. Queries that serve people take a `Visible`, and filter by it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from heapq import nlargest
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from sqlalchemy import Dialect, Table, Text, bindparam, func, select

from crewgate.message import TOPIC, Address, RoomKey, Sender, chat_of
from store import kv
from store.sql import LAST_ID, Query, Sql, Tx, each_of, listed, one_of
from store.tables import messages, partial_index


class Start(NamedTuple):
    """A member's first message in a group since they last came to it."""

    message: int
    at: float


NOT_FOUND_YET = Start(LAST_ID, float("inf"))  # it shows nothing
_FROM_THE_FIRST = Start(0, 0)


@dataclass(frozen=True, slots=True)
class Visible:
    chats: frozenset[str] = frozenset()  # each an `Address.chat_key`, which includes its topics
    rooms: frozenset[str] = frozenset()  # each alone, where topics can be private
    everything: bool = False
    # By chat, where a newcomer may not read what came before. It limits texts: anyone in a chat
    # can ask for its costs and the states of its runs.
    starts: Mapping[str, Start] = field(default_factory=dict, compare=False)

    def __contains__(self, room: str) -> bool:
        return self.everything or room in self.rooms or chat_of(room) in self.chats

    def start_in(self, room: str) -> Start:
        return self.starts.get(chat_of(room), _FROM_THE_FIRST)

    def shows(self, room: str, message: int | None, at: float = 0) -> bool:
        """Whether they may read that message; without one, what began in the room at that time."""
        start = self.start_in(room)
        return room in self and (message >= start.message if message else at >= start.at)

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
    """Those that start with one of `prefixes`. It steps through an index, a row for each."""
    least = select(func.min(room)).where(*where)

    def fits(rows: Any) -> Any:
        return func.substr(rows.c.room, 1, func.length(rows.c.prefix)) == rows.c.prefix

    def build(dialect: Dialect) -> Any:
        prefix = each_of(dialect, "prefixes")
        first = least.where(room >= prefix).correlate(prefix.table).scalar_subquery()
        found = select(prefix.label("prefix"), first.label("room")).cte("found", recursive=True)
        following = least.where(room > found.c.room).scalar_subquery()
        every = found.union_all(select(found.c.prefix, following).where(fits(found)))
        return select(every.c.room).where(fits(every))

    return Sql(build)


def with_topics(tx: Tx, sees: Visible, topics: Sql, **params: Any) -> list[str]:
    """A member's rooms, with each topic of their chats that `topics`, a `rooms_with`, finds."""
    found = tx.all(topics, prefixes=listed(chat + TOPIC for chat in sees.chats), **params)
    return [*sees.chats, *sees.rooms, *(row.room for row in found)]


class _Numbered(Protocol):
    @property
    def id(self) -> int: ...


R = TypeVar("R", bound=_Numbered)


class NewestOfMember(Generic[R]):
    """A page of a member's rows that reads none of anyone else's, however many those are.

    `where` must fit an index that ends in the room and the id. `page` gives one `room`'s rows.
    `topics` is a `rooms_with` that finds at least the rooms with such rows.
    """

    def __init__(self, table: Table, where: Any, page: Query[R], topics: Sql) -> None:
        def latest(dialect: Dialect) -> Any:
            room, c = each_of(dialect, "rooms"), table.c
            last = select(func.max(c.id)).where(where, c.room == room, c.id < bindparam("before"))
            return select(last.correlate(room.table).scalar_subquery().label("id"), room)

        self._topics, self._latest, self._page = topics, Sql(latest), page

    def read(self, tx: Tx, sees: Visible, most: int, **params: Any) -> list[R]:
        rooms = listed(set(with_topics(tx, sees, self._topics, **params)))
        latest = (row for row in tx.all(self._latest, rooms=rooms, **params) if row.id)
        found: list[R] = []
        for last, room in sorted(latest, reverse=True):
            if len(found) == most and last < found[-1].id:
                break
            found += tx.all(self._page, room=room, most=most, **params)
            found = nlargest(most, found, key=lambda row: row.id)
        return found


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
_STARTS = kv.Namespace("first wrote", Start)  # within a person, by chat
_any_id = messages.c.id + 0  # keeps the planner on the index of writers
_first_id = (
    select(func.min(_any_id))
    .where(_written, messages.c.author == bindparam("author"), messages.c.room == bindparam("room"))
    .where(_any_id > bindparam("after"), messages.c.role != bindparam("but"))
    .correlate(None)
)
_FIRST_WRITTEN = Query(
    Start,
    select(messages.c.id.label("message"), messages.c.at).where(
        messages.c.id == _first_id.scalar_subquery()
    ),
)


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

    rooms = (row.room for row in tx.all(_WRITTEN_IN, prefixes=listed([""]), author=author))
    return [room for room in rooms if room.startswith(f"{channel}:") and is_still_in(room)]


def starts_of(tx: Tx, channel: str, person: Sender, rooms: Iterable[str]) -> dict[str, Start]:
    """For each group among the rooms. One that they have come back to since is to be found anew."""
    stored = _STARTS.within(channel, person.id).all(tx)
    for author in set(person.ids):
        left_after = _LEFT_AFTER.within(channel, author).all(tx)
        stored = {chat: at for chat, at in stored.items() if at.message > left_after.get(chat, 0)}
    groups = {chat_of(room) for room in rooms if room.startswith(f"{channel}::")}
    return {chat: stored.get(chat, NOT_FOUND_YET) for chat in groups}


def find_starts(tx: Tx, accounts: Mapping[str, Sender], chats: Iterable[str]) -> dict[str, Start]:
    """It reads all their messages in those chats, so store the result with `note_starts`."""
    wanted, found = set(chats), dict[str, Start]()
    for channel, person in accounts.items():
        for author in set(person.ids):
            left_after = _LEFT_AFTER.within(channel, author).all(tx)
            for room in rooms_of(tx, channel, author):
                if (chat := chat_of(room)) in wanted:
                    after = left_after.get(chat, 0)
                    but = "command" if after else ""
                    first = tx.all(_FIRST_WRITTEN, author=author, room=room, after=after, but=but)
                    found[chat] = min([*first, found.get(chat, NOT_FOUND_YET)])
    return {chat: start for chat, start in found.items() if start != NOT_FOUND_YET}


def note_starts(tx: Tx, accounts: Mapping[str, Sender], starts: Mapping[str, Start]) -> None:
    for chat, start in sorted(starts.items()):
        channel = RoomKey.parse(chat).channel
        _STARTS.within(channel, accounts[channel].id).put(tx, chat, start)
