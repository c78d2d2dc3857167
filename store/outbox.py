"""Posts that are committed but not yet on the platform. A row leaves when it has been sent."""

import json
import secrets
from dataclasses import dataclass

from pydantic import TypeAdapter
from sqlalchemy import bindparam, delete, select, update

from crewgate.message import Address, Bounce, Button, Mention
from crewgate.phrases import Language, Reason
from store import transcript
from store.lanes import CHAT, Lanes
from store.signals import POST_SENT, POST_UNDELIVERED
from store.sql import Insert, Sql, Tx, as_json, bound, upsert
from store.tables import outbox, sent
from store.tasks import Task

lanes = Lanes(outbox)


@dataclass(frozen=True, slots=True)
class Post:
    """Something to say. Which bot says it, and the native mentions, are settled when it is sent."""

    address: Address
    text: str
    agent: str = ""  # empty: a notice from the gateway
    name: str = ""
    people: tuple[tuple[str, str], ...] = ()  # a label in the text, and a name in `people`
    agents: tuple[tuple[str, str], ...] = ()  # a label in the text, and an agent's id
    mentions: tuple[Mention, ...] = ()  # of those who are not in `people`, by an id for any bot
    reply_to: str = ""
    buttons: tuple[Button, ...] = ()
    files: tuple[str, ...] = ()
    slot: str = ""  # a later post with the same slot in the room replaces this one, if it can
    invites_reply: bool = False  # a reply reaches its agent even if that is not of the chat's team
    late_after: float = 0  # on the steady clock; sent after then, it ends with `late_note`
    late_note: str = ""
    others: tuple[tuple[str, tuple[str, ...]], ...] = ()  # like `people`, with their platform ids


@dataclass(frozen=True, slots=True)
class Delivery:
    id: int
    room: str
    fence: int
    key: str
    message: int
    request: str | None
    post: Post
    parts_sent: int
    attempts: int
    created_at: float


_POST = TypeAdapter(Post)
_c = outbox.c
_this = _c.id == bindparam("row")
_NEW = ("room", "lane", "key", "message", "request", "post", "due", "created_at", "state", "error")
_ADD = Insert(outbox, *_NEW, "source")
_PROGRESS = Sql(update(outbox).where(lanes.is_held).values(**bound("parts_sent"), attempts=0))
_SENT = upsert(sent, "room", "platform_id", "account", "message", replace=("message",))
_REMOVE = Sql(delete(outbox).where(lanes.is_held))
_FAIL = Sql(update(outbox).where(_this).values(state="failed", **bound("error")))
_IN_TROUBLE = Sql(
    select(_c.post, _c.error)
    .where(
        (_c.state == "ready") & (_c.attempts >= bindparam("attempts"))
        | (_c.state == "failed") & (_c.due > bindparam("since"))
    )
    .limit(20)
)
_FAILED_COPY = Sql(
    select(_c.id).where(
        _c.lane == bindparam("room"), _c.state == "failed", _c.message == bindparam("message")
    )
)
_FAILED_WITH = Sql(
    select(_c.id)
    .where(_c.lane == bindparam("room"), _c.state == "failed")
    .where((_c.error == bindparam("en")) | (_c.error == bindparam("zh")))
    .order_by(_c.id)
)
_DISMISS = Sql(delete(outbox).where(_this, _c.state == "failed"))
_FAILED_ROOM = Sql(select(_c.room).where(_this, _c.state == "failed"))
_REQUEUE = Sql(
    update(outbox)
    .where(_this, _c.state == "failed")
    .values(state="queued", attempts=0, **bound("created_at"))
)


def claim(tx: Tx, post_id: int, room: str, owner: str) -> Delivery | None:
    if (row := lanes.claim(tx, post_id, room, owner)) is None:
        return None
    post = _POST.validate_json(row.post)
    progress = (row.parts_sent, row.attempts, row.created_at)
    return Delivery(row.id, row.room, row.fence, row.key, row.message, row.request, post, *progress)


def add(
    tx: Tx, post: Post, task: Task | None = None, request: str | None = None, *, recorded: str = ""
) -> int:
    """Write the post into its room's transcript and queue it. Returns the message's id.

    `recorded` stands in the transcript for a text that holds a secret.
    """
    room = post.address.room
    request = task.request if task else request
    stored = _POST.dump_python(post)
    extras = {name: stored[name] for name in transcript.Extras._fields if stored[name]}
    message = transcript.add(
        tx,
        room,
        "agent" if post.agent else "notice",
        recorded or post.text,
        author=post.agent,
        name=post.name,
        request=request,
        task=task.id if task else None,
        history=task.history if task else None,
        extras=json.dumps(extras) if extras else None,
    )
    if post.address.on_platform:
        _insert(tx, post.address, message, request, stored)
    return message


def _insert(
    tx: Tx,
    address: Address,
    message: int,
    request: str | None,
    post: object,
    error: str | None = None,
) -> None:
    row = {
        "room": address.room,
        "lane": address.room,
        "source": f"{CHAT}{address.channel}:{address.account}",  # a bot that hangs holds up no other
        "key": secrets.token_hex(8),
        "message": message,
        "request": request,
        "post": as_json(post),
        "created_at": tx.now,
        "state": "failed" if error else "queued",
        "error": error,
    }
    lanes.add(tx, _ADD, row)


def mark_bounced(tx: Tx, bounce: Bounce, language: Language) -> None:
    """List a post that had been sent as undelivered, once."""
    address = bounce.address
    tx.lock(address.room)
    row = transcript.posted_as(tx, address.room, bounce.id, address.account)
    if row and not tx.first(_FAILED_COPY, room=address.room, message=row.id):
        post = _POST.dump_python(
            Post(address, row.text, row.author, row.name, **row.extras._asdict())
        )
        _insert(tx, address, row.id, row.request, post, bounce.reason(language))
        tx.signal(POST_UNDELIVERED, address.channel)


def mark_part_sent(
    tx: Tx, delivery: Delivery, parts: int, account: str, platform_id: str, *, last: bool = False
) -> None:
    if last:
        mark_sent(tx, delivery)
    else:
        lanes.hold(tx, delivery, _PROGRESS, parts_sent=parts)
    where = {"room": delivery.room, "account": account, "platform_id": platform_id}
    tx.run(_SENT, message=delivery.message, **where)


def mark_sent(tx: Tx, delivery: Delivery) -> None:
    lanes.hold(tx, delivery, _REMOVE)
    lanes.advance(tx, delivery.room)
    tx.signal(POST_SENT, delivery.post.address.channel)


def mark_failed(tx: Tx, delivery: Delivery, error: str) -> None:
    """Keep the post, for a person to see and retry, and let the chat's later posts pass."""
    lanes.hold(tx, delivery)
    tx.run(_FAIL, row=delivery.id, error=error)
    lanes.advance(tx, delivery.room)
    tx.signal(POST_UNDELIVERED, delivery.post.address.channel)


def set_aside(tx: Tx, row: int, room: str, error: str) -> None:
    """Fail a post without reading it."""
    if lanes.claim(tx, row, room, ""):
        tx.run(_FAIL, row=row, error=error)
        lanes.advance(tx, room)


def in_trouble(tx: Tx, attempts: int, failed_since: float) -> list[tuple[Post, str]]:
    """Some posts that have been tried this often or have just failed for good, with the error."""
    rows = tx.all(_IN_TROUBLE, attempts=attempts, since=failed_since)
    return [(_POST.validate_json(row.post), row.error) for row in rows]


def requeue(tx: Tx, row: int) -> bool:
    """Try a failed post again."""
    if (room := tx.value(_FAILED_ROOM, row=row)) is None:
        return False
    tx.lock(room)
    tx.run(_REQUEUE, row=row, created_at=tx.now)
    lanes.advance(tx, room)
    return True


def requeue_failed_with(tx: Tx, room: str, reason: Reason) -> None:
    """Try again, in order, the room's posts that failed for this reason."""
    for (row,) in tx.all(_FAILED_WITH, room=room, en=reason.en, zh=reason.zh):
        requeue(tx, row)


def dismiss(tx: Tx, row: int) -> bool:
    """Stop listing a failed post. Its text stays in the transcript."""
    return bool(tx.run(_DISMISS, row=row))
