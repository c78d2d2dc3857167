"""What was asked, what came of it and why; stop a request, or try it again."""

import asyncio
from contextlib import suppress
from typing import Annotated, Literal, cast

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from crewgate.errors import InputError
from gateway.chat.routes import Message
from gateway.observability import traces
from gateway.observability.traces import Decision, State, Summary, Trace
from gateway.web.api import Before, Limit, Page
from gateway.web.dependencies import TheChanges, TheStore, TheTeam
from gateway.web.idempotency import Once
from orchestration import requests
from store import history, tasks, transcript
from store.signals import REQUEST_CHANGED
from store.sql import LAST_ID, Tx

router = APIRouter(prefix="/api/v1", tags=["requests"])

_UNTIL = "`rest`: it has ended or waits for a person. `result`: its first task has ended."


class Progress(BaseModel):
    state: State
    ending: tasks.Ending | None = Field(description="Of its first task, once that has ended.")
    result: str | None = Field(description="Of its first task.")
    messages: list[Message]


class Paused(BaseModel):
    request: Summary
    waits_for: Literal["allowance", "agent", "provider"]
    agent: str
    reason: str = Field(description="With `provider`: what it last answered.")


@router.get("/requests")
async def list_requests(
    store: TheStore,
    state: Annotated[history.Filter | None, Query(description="Of any of its tasks.")] = None,
    agent: Annotated[str, Query(description="The id of an agent that took part.")] = "",
    before: Before = 0,
    limit: Limit = 30,
) -> Page[Summary]:
    """Everything that set an agent to work. Filter by `state` or by `agent`."""
    if state and agent:
        raise InputError("Give `state` or `agent`, not both.")

    def read(tx: Tx) -> Page[Summary]:
        rows = history.requests(tx, before or LAST_ID, limit + 1, state, agent)
        return Page[Summary].of(rows, limit, lambda row: traces.summary(tx, row.request))

    return await store.read(read)


@router.get("/requests/{request}")
async def read_trace(request: str, store: TheStore, team: TheTeam) -> Trace:
    """Why it went where it did, and each task with its model calls, tool calls, time and cost."""
    return await store.read(traces.trace, request, team.config.currency.code)


@router.get("/requests/{request}/progress")
async def follow(
    request: str,
    store: TheStore,
    changes: TheChanges,
    after: Annotated[int, Query(ge=0, le=LAST_ID)] = 0,
    wait: Annotated[float, Query(ge=0, le=60)] = 0,
    until: Annotated[Literal["rest", "result"], Query(description=_UNTIL)] = "rest",
) -> Progress:
    """The request's messages after an id. Waits up to `wait` seconds for one, or for `until`."""

    def is_news(found: Progress) -> bool:
        reached = found.state != "working" if until == "rest" else found.ending is not None
        return reached or bool(found.messages)

    with changes.watch(REQUEST_CHANGED, request) as changed:
        found = await store.run(progress, request, after)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                while not (is_news(found) or changes.closing):
                    await changed.take()
                    found = await store.run(progress, request, after)
    return found


@router.post("/requests/{request}/stop")
async def stop(request: str, store: TheStore) -> Progress:
    """End all its tasks."""

    def stop_all(tx: Tx) -> Progress:
        requests.stop(tx, request)
        return progress(tx, request, 0)

    return await store.run(stop_all)


@router.post("/requests/{request}/retry")
async def retry(request: str, team: TheTeam, once: Once) -> dict[str, str]:
    """Ask a failed or stopped request again, in its chat. Returns the new `request`, only one."""

    def ask_again(tx: Tx) -> str:
        traces.summary(tx, request)  # raises if there is no such request
        return requests.retry(tx, team.crew, request)

    return {"request": await once.run(ask_again)}


@router.post("/requests/{request}/continue", status_code=204)
async def go_on(request: str, team: TheTeam, once: Once) -> None:
    """Refill the allowance of a paused request, as `/continue` does."""

    def refill(tx: Tx) -> None:
        traces.summary(tx, request)  # raises if there is no such request
        requests.continue_request(tx, team.crew, request)

    await once.run(refill)


@router.get("/paused")
async def list_paused(store: TheStore, limit: Limit = 30) -> list[Paused]:
    """The oldest requests that wait for an allowance, a stopped agent or a provider."""

    def read(tx: Tx) -> list[Paused]:
        return [
            Paused(
                request=traces.summary(tx, row.request),
                waits_for=row.waits_for,
                agent=row.agent,
                reason=(row.error or "") if row.waits_for == "provider" else "",
            )
            for row in history.paused(tx, limit)
        ]

    return await store.read(read)


@router.get("/decisions")
async def list_decisions(
    store: TheStore,
    ignored: Annotated[bool, Query(description="Only those that woke nobody.")] = False,
    before: Before = 0,
    limit: Limit = 50,
) -> Page[Decision]:
    """Each message that reached the gateway, whom it woke, and why."""

    def read(tx: Tx) -> Page[Decision]:
        rows = history.decisions(tx, before or LAST_ID, limit + 1, ignored)
        return Page[Decision].of(
            rows, limit, lambda row: traces.decision(row, history.excerpt(tx, row.message))
        )

    return await store.read(read)


def progress(tx: Tx, request: str, after: int) -> Progress:
    tree = history.outline(tx, request)  # first, so that an end is never seen before its post
    rows = transcript.of_request(tx, request, after)
    if not (tree or rows):
        traces.summary(tx, request)  # raises if there is no such request
    first = tree[0] if tree and tree[0].state not in tasks.OPEN else None
    task = tasks.get(tx, first.id) if first else None
    if task and task.attempt.joined_to:  # its answer belongs to the request that it joined
        theirs = transcript.of_request(tx, tasks.leader_of(tx, task).request, after)
        rows += [row for row in theirs if row.id == task.reply and row.request != request]
    return Progress(
        state=traces.state_in(tx, tree),
        ending=cast(tasks.Ending, first.state) if first else None,
        result=task.result if task else None,
        messages=[*map(Message.of, rows)],
    )
