"""Live events, as server-sent events. They say what changed; the other operations say how."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import lru_cache
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import StringConstraints

from crewgate.errors import ForbiddenError
from gateway.core import membership
from gateway.core.changes import Changes
from gateway.streaming.live_previews import DRAFT, LivePreviews
from gateway.web.dependencies import (
    ADMINS_ONLY,
    TheAccounts,
    TheChanges,
    TheCurrentTeam,
    TheMember,
    TheStore,
    provided,
)
from store import history
from store.signals import REQUEST_CHANGED, ROOM_CHANGED, TOPICS, Signal
from store.sql import Tx
from store.visibility import Visible

router = APIRouter(prefix="/api/v1", tags=["events"])

LONGEST_SILENCE = 15.0  # after more, a proxy might take a stream for dead
_PACE = 0.05  # changes that come faster are merged
_TOPIC = r"^((request|room|receipt|sent|undelivered)(:|$)|draft:.)"
ThePreviews = Annotated[LivePreviews, provided(LivePreviews)]
Watched = Annotated[str, StringConstraints(pattern=_TOPIC)]


class EventStream(StreamingResponse):
    """FastAPI's own passes each event through three tasks, which many listeners make costly."""

    media_type = "text/event-stream"

    def __init__(self, content: AsyncIterator[str], status_code: int = 200) -> None:
        super().__init__(content, status_code, {"x-accel-buffering": "no"})


@router.get("/events", response_class=EventStream)
async def events(
    who: TheMember,
    store: TheStore,
    accounts: TheAccounts,
    current: TheCurrentTeam,
    changes: TheChanges,
    previews: ThePreviews,
    watch: Annotated[
        list[Watched], Query(min_length=1, max_length=20, description="`topic` or `topic:key`.")
    ] = ["request", "receipt", "undelivered"],  # noqa: B006
) -> EventStream:
    """`ready` first; then `request`, `room`, `receipt`, `sent` and `undelivered` events with the
    `key` that changed. Watch `draft:<room>` for a local room's replies as they are written."""
    parts = (each.partition(":") for each in watch)
    interests = [(TOPICS[name], key or None) for name, _, key in parts]
    if not who.admin and any(topic == DRAFT for topic, _ in interests):
        raise ForbiddenError(ADMINS_ONLY)  # only local rooms have drafts

    async def shown(signals: list[Signal]) -> list[Signal]:
        if who.admin or not signals:
            return signals
        # Their chats may be others than when the stream began.
        now = await membership.principal(store, accounts, current.team, who.credential)
        return await store.read(_in_sight, (now or who).sees, signals)

    return EventStream(_stream(changes, previews, interests, shown))


def _in_sight(tx: Tx, sees: Visible, signals: list[Signal]) -> list[Signal]:
    return [
        (topic, key)
        for topic, key in signals
        if (topic == ROOM_CHANGED and (key is None or key in sees))
        or (topic == REQUEST_CHANGED and (key is None or history.is_seen(tx, key, sees)))
    ]


async def _stream(
    changes: Changes,
    previews: LivePreviews,
    interests: list[Signal],
    shown: Callable[[list[Signal]], Awaitable[list[Signal]]],
) -> AsyncIterator[str]:
    with (
        changes.watch(*interests[0], also=interests) as changed,
        previews.watching(
            *(key for topic, key in interests if topic == DRAFT and key), lingers=True
        ),
    ):
        yield "event: ready\ndata: {}\nretry: 1000\n\n"
        last_sent = time.monotonic()
        while not changes.closing:
            texts: list[str] = []
            for topic, key in await shown(await changed.take_within(LONGEST_SILENCE)):
                if topic == DRAFT:
                    texts += (
                        _event(DRAFT.name, draft._asdict()) for draft in previews.in_room(key)
                    )
                else:
                    texts.append(_change(topic.name, key or ""))
            if texts or time.monotonic() - last_sent >= LONGEST_SILENCE:  # not at others' changes
                last_sent = time.monotonic()
                yield "".join(texts) or ": still here\n\n"
            await asyncio.sleep(_PACE)


def _event(name: str, data: object) -> str:
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"


@lru_cache(maxsize=1024)  # every listener is sent the same text
def _change(topic: str, key: str) -> str:
    return _event(topic, {"key": key})
