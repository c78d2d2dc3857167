"""Live events, as server-sent events. They say what changed; the other operations say how."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import StringConstraints

from gateway.api import TheGateway
from gateway.features.drafts import DRAFT, Drafts
from gateway.runtime import Gateway
from store.sql import Signal

router = APIRouter(prefix="/api/v1", tags=["events"])

_PACE = 0.05  # changes that come faster are merged
Topic = Annotated[
    str, StringConstraints(pattern=r"^((request|room|receipt|sent|undelivered)(:|$)|draft:.)")
]


@router.get("/events", response_class=EventSourceResponse)
async def events(
    gateway: TheGateway,
    watch: Annotated[
        list[Topic], Query(min_length=1, max_length=20, description="`topic` or `topic:key`.")
    ] = ["request", "receipt", "undelivered"],  # noqa: B006
) -> AsyncIterator[ServerSentEvent]:
    """`ready` first; then `request`, `room`, `receipt` and `undelivered` events with the `key`
    that changed. Watch `draft:<room>` for a local room's replies as they are written."""
    first, *others = [(each.partition(":")[0], each.partition(":")[2] or None) for each in watch]
    rooms = [key for topic, key in (first, *others) if topic == DRAFT and key]
    with (
        gateway.changes.watch(*first, also=others) as changed,
        gateway.feature(Drafts).watching(*rooms),
    ):
        yield ServerSentEvent(event="ready", data={}, retry=1000)
        while not gateway.changes.closing:
            for signal in await changed.take():
                for event in _events_of(gateway, signal):
                    yield event
            await asyncio.sleep(_PACE)


def _events_of(gateway: Gateway, signal: Signal) -> Iterator[ServerSentEvent]:
    topic, key = signal
    if topic != DRAFT:
        yield ServerSentEvent(event=topic, data={"key": key})
        return
    for draft in gateway.feature(Drafts).in_room(key):
        yield ServerSentEvent(event=DRAFT, data=asdict(draft))
