"""Everything that was said in a room, and who said it."""

import json
from typing import Annotated, Literal, NamedTuple

from sqlalchemy import bindparam, delete, func, select, update

from crewgate.message import Button
from store import kv
from store.signals import REQUEST_CHANGED, ROOM_CHANGED
from store.slots import slots
from store.sql import LAST_ID, Insert, Query, Sql, Tx, bound
from store.tables import messages, sent

# Agents are shown the first three. Of a message from a stranger only the fact is kept.
Role = Literal["person", "agent", "event", "command", "notice", "unheard", "recalled"]


class Extras(NamedTuple):
    """What a message has besides its text. `outbox.Post` explains each."""

    buttons: tuple[Button, ...] = ()
    files: tuple[str, ...] = ()
    slot: str = ""
    invites_reply: bool = False


def _parse_extras(text: str | None) -> Extras:
    if not text:
        return Extras()
    stored = json.loads(text)
    buttons = tuple(Button(**each) for each in stored.pop("buttons", ()))
    return Extras(buttons, tuple(stored.pop("files", ())), **stored)


class Message(NamedTuple):
    id: int
    room: str
    role: Role
    author: str
    name: str
    text: str
    request: str | None
    task: int | None
    history: str | None
    extras: Annotated[Extras, _parse_extras]
    at: float


_c = messages.c
_in_room = _c.room == bindparam("room")
_ADD = Insert(messages, *(column.name for column in messages.c if column.name != "id"))
_BY_KEY = Query(Message, select(messages).where(_in_room, _c.key == bindparam("key")))
_SPOKEN = Query(
    Message,
    select(messages)
    .where(_in_room, _c.id > bindparam("after"), _c.id < bindparam("before"))
    .where(_c.role.in_(["person", "agent", "event"]))
    .order_by(_c.id.desc())
    .limit(bindparam("most")),
)
_OF_REQUEST = Query(
    Message,
    select(messages)
    .where(_c.request == bindparam("request"), _c.id > bindparam("after"))
    .order_by(_c.id),
)
_BY_ID = Query(Message, select(messages).where(_c.id == bindparam("message")))
_FIRST = Query(
    Message, select(messages).where(_c.request == bindparam("request")).order_by(_c.id).limit(1)
)
CHOSEN_AGENTS = kv.Namespace("chosen agent", str)  # within a room, by the sender of `/agent`
_SINCE = kv.Namespace("since", int)  # by room: the last message before its present conversation
_LAST = Sql(select(func.max(_c.id)).where(_in_room))
_FORGET_IDS = Sql(delete(sent).where(sent.c.room == bindparam("room")))
_posted_as = (
    select(messages)
    .join(sent, sent.c.message == _c.id)
    .where(sent.c.room == bindparam("room"), sent.c.platform_id == bindparam("platform_id"))
)
_POSTED_AS = Query(Message, _posted_as)
_POSTED_BY = Query(Message, _posted_as.where(sent.c.account == bindparam("account")))
_RECALL = Sql(
    update(messages)
    .where(_c.id == bindparam("message"), _c.role == "person")
    .values(role="recalled", text="[recalled]")
)
_SET_EXTRAS = Sql(update(messages).where(_c.id == bindparam("message")).values(bound("extras")))


def add(
    tx: Tx,
    room: str,
    role: Role,
    text: str,
    *,
    author: str = "",
    name: str = "",
    key: str | None = None,
    request: str | None = None,
    task: int | None = None,
    history: str | None = None,
    extras: str | None = None,
) -> int:
    tx.lock(room)  # so that ids rise in the order of their commits
    tx.signal(ROOM_CHANGED, room)
    if request:
        tx.signal(REQUEST_CHANGED, request)
    who = {"role": role, "author": author, "name": name}
    links = {"key": key, "request": request, "task": task, "history": history}
    return tx.insert(_ADD, room=room, text=text, extras=extras, at=tx.now, **who, **links)


def by_key(tx: Tx, room: str, key: str) -> Message | None:
    return tx.first(_BY_KEY, room=room, key=key)


def spoken(tx: Tx, room: str, *, after: int, before: int | None, most: int) -> list[Message]:
    """The latest messages that agents may read between two ids, oldest first."""
    return tx.all(_SPOKEN, room=room, after=after, before=before or LAST_ID, most=most)[::-1]


def of_request(tx: Tx, request: str, after: int = 0) -> list[Message]:
    return tx.all(_OF_REQUEST, request=request, after=after)


def asking(tx: Tx, request: str, message: int | None) -> Message | None:
    """The message that asked for a task: its own, or else its request's first."""
    return tx.first(_BY_ID, message=message) if message else tx.first(_FIRST, request=request)


def posted_as(tx: Tx, room: str, platform_id: str, account: str | None) -> Message | None:
    """Our post that has this id on the platform; `account` where ids differ from bot to bot."""
    query = _POSTED_AS if account is None else _POSTED_BY
    return tx.first(query, room=room, platform_id=platform_id, account=account)


def set_files(tx: Tx, message: int, files: list[str]) -> None:
    """Record the uploads of a person's message, which has no other extras."""
    tx.run(_SET_EXTRAS, message=message, extras=json.dumps({"files": files}))


def recall(tx: Tx, message: int) -> bool:
    """Keep only the fact of a person's message. False if it is not one, or is recalled already."""
    return bool(tx.run(_RECALL, message=message))


def forget_platform_ids(tx: Tx, room: str) -> None:
    tx.run(_FORGET_IDS, room=room)
    slots.drop(tx, room)


def conversation(tx: Tx, room: str) -> str:
    """The room's present conversation: `room#n` holds the messages after id n."""
    return f"{room}#{_SINCE.get(tx, room) or 0}"


def start_of(conversation: str) -> int | None:
    """The id after which a room's conversation starts; None for a task's own conversation."""
    _, mark, since = conversation.rpartition("#")
    return int(since) if mark else None


def start_new_conversation(tx: Tx, room: str) -> None:
    _SINCE.put(tx, room, tx.value(_LAST, room=room) or 0)
