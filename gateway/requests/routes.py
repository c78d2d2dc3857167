"""What was asked, what came of it and why; stop a request, or try it again."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Literal, cast

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from crewgate.errors import InputError
from crewgate.phrases import Reason
from gateway.chat.routes import Message
from gateway.core.principals import Principal
from gateway.observability import traces
from gateway.observability.traces import Decision, State, Summary, Trace
from gateway.requests.search import Filters
from gateway.web.api import Before, Limit, Page
from gateway.web.dependencies import TheAdmin, TheChanges, TheMember, TheStore, TheTeam
from gateway.web.idempotency import Once
from gateway.web.members import require_control
from orchestration import requests
from orchestration.crew import Crew
from store import history, search, tasks, transcript
from store.engine import Store
from store.search import Search
from store.signals import REQUEST_CHANGED
from store.sql import LAST_ID, Tx
from store.visibility import Visible

router = APIRouter(prefix="/api/v1", tags=["requests"])

_UNTIL = (
    "`rest`: answer at a new post, or once it has ended or waits for a person. "
    "`result`: answer once its first task has ended, or at a new post while it waits for a person."
)


class Progress(BaseModel):
    state: State
    ending: tasks.Ending | None = Field(description="Of its first task, once that has ended.")
    result: str | None = Field(description="Of its first task.")
    messages: list[Message]


class Hit(BaseModel):
    message: int
    room: str = Field(description="Read on with `GET /messages?chat=`.")
    name: str
    text: str = Field(description="The part around the words.")
    at: float


class Found(Summary):
    hit: Hit | None = Field(default=None, description="In a search: the message that fits best.")


class Paused(BaseModel):
    request: Summary
    waits_for: Literal["allowance", "agent", "provider"]
    agent: str
    reason: str = Field(description="With `provider`: what it last answered.")


@router.get("/requests")
async def list_requests(
    who: TheMember,
    store: TheStore,
    team: TheTeam,
    filters: Filters,
    state: Annotated[history.Filter | None, Query(description="Of any of its tasks.")] = None,
    agent: Annotated[str, Query(description="The id of an agent that took part.")] = "",
    before: Before = 0,
    limit: Limit = 30,
) -> Page[Found]:
    """Everything that set an agent to work, or a search of all that was said.

    `q`, `sender`, `chat`, `agent`, `since` and `until` go together; `state` stands alone.
    """
    asked = filters.search(team, agent)
    if state and asked != Search():
        raise InputError(
            Reason(
                "Give `state` alone, without `agent` or a search.",
                "`state` 只能单独使用，不能与 `agent` 或搜索条件同用。",
            )
        )
    if replace(asked, agent="") != Search():
        return await find_requests(who, store, asked, before, limit)
    if not (state or who.admin):  # no index of tasks gives the newest of several chats
        return await find_requests(who, store, replace(asked, worked=True), before, limit)

    def read(tx: Tx) -> Page[Found]:
        rows = history.requests(tx, who.sees, before or LAST_ID, limit + 1, state, asked.agent)
        listed = (row.request for row in rows[:limit])
        shown = [each for each in listed if not history.began_too_early(tx, who.sees, each)]
        found = [Found(**dict(each)) for each in traces.summaries(tx, shown, who.sees).values()]
        return Page[Found](items=found, next=rows[limit - 1].id if rows[limit:] else None)

    return await store.read(read)


async def find_requests(
    who: Principal, store: Store, asked: Search, before: int, limit: int
) -> Page[Found]:
    def read(tx: Tx) -> Page[Found]:
        def found(match: search.Match) -> Found:
            hit = Hit(message=match.message.id, **match.message._asdict())
            return Found(**dict(summaries[match.request]), hit=hit)

        matches = search.find(tx, asked, who.sees, before or LAST_ID, limit + 1)
        summaries = traces.summaries(tx, [match.request for match in matches[:limit]], who.sees)
        return Page[Found].of(matches, limit, found)

    return await store.read(read)


@router.get("/requests/{request}")
async def read_trace(request: str, who: TheMember, store: TheStore, team: TheTeam) -> Trace:
    """Why it went where it did, and each task with its model calls, tool calls, time and cost."""
    return await store.read(traces.trace, request, team.config.currency.code, who.sees)


@router.get("/requests/{request}/progress")
async def follow(
    request: str,
    who: TheMember,
    store: TheStore,
    changes: TheChanges,
    after: Annotated[int, Query(ge=0, le=LAST_ID)] = 0,
    wait: Annotated[float, Query(ge=0, le=60)] = 0,
    until: Annotated[Literal["rest", "result"], Query(description=_UNTIL)] = "rest",
) -> Progress:
    """The request's state, result and messages `after` an id. Waits up to `wait` s for `until`."""

    def is_news(found: Progress) -> bool:
        posted = any(each.role in ("agent", "notice") for each in found.messages)
        if until == "rest":
            return posted or found.state != "working"
        if found.ending or found.state not in ("working", "waiting"):
            return True
        return (
            posted and found.state == "waiting"
        )  # a question or a pause must not look like a hang

    with changes.watch(REQUEST_CHANGED, request) as changed:
        found = await store.run(progress, request, after, who.sees)
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                while not (is_news(found) or changes.closing):
                    await changed.take()
                    found = await store.run(progress, request, after, who.sees)
    return found


@router.post("/requests/{request}/stop")
async def stop(request: str, who: TheMember, store: TheStore, team: TheTeam) -> Progress:
    """End all its tasks."""

    def stop_all(tx: Tx) -> Progress:
        _require_control(tx, team.crew, who, request)
        requests.stop(tx, request)
        return progress(tx, request, 0, who.sees)

    return await store.run(stop_all)


@router.post("/requests/{request}/retry")
async def retry(request: str, who: TheAdmin, team: TheTeam, once: Once) -> dict[str, str]:
    """Ask a failed or stopped request again, in its chat. Returns the new `request`, only one."""

    def ask_again(tx: Tx) -> str:
        traces.summary(tx, request, who.sees)  # raises if there is no such request
        return requests.retry(tx, team.crew, request)

    return {"request": await once.run(ask_again)}


@router.post("/requests/{request}/continue", status_code=204)
async def go_on(request: str, who: TheMember, team: TheTeam, once: Once) -> None:
    """Refill the allowance of a paused request, as `/continue` does."""

    def refill(tx: Tx) -> None:
        _require_control(tx, team.crew, who, request)
        requests.continue_request(tx, team.crew, request)

    await once.run(refill)


@router.get("/paused")
async def list_paused(who: TheMember, store: TheStore, limit: Limit = 30) -> list[Paused]:
    """The oldest requests that wait for an allowance, a stopped agent or a provider."""

    def read(tx: Tx) -> list[Paused]:
        rows = history.paused(tx, who.sees, limit)
        summaries = traces.summaries(tx, [row.request for row in rows], who.sees)
        return [
            Paused(
                request=summaries[row.request],
                waits_for=row.waits_for,
                agent=row.agent,
                reason=(row.error or "") if who.admin and row.waits_for == "provider" else "",
            )
            for row in rows
        ]

    return await store.read(read)


@router.get("/decisions")
async def list_decisions(
    who: TheAdmin,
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


def _require_control(tx: Tx, crew: Crew, who: Principal, request: str) -> None:
    traces.summary(tx, request, who.sees)  # raises if there is no such request
    if not who.admin:
        for task in tasks.of_request(tx, request):
            if task.parent is None:
                require_control(crew, who, task.origin)


def progress(tx: Tx, request: str, after: int, sees: Visible) -> Progress:
    tree = traces.outline(tx, request, sees)  # first, so that an end is never seen before its post
    rows = traces.posts(tx, request, sees, after)
    if not (tree or rows):
        traces.summary(tx, request, sees)  # raises if there is no such request
    first = tree[0] if tree and tree[0].state not in tasks.OPEN else None
    task = tasks.get(tx, first.id) if first else None
    if task and task.attempt.joined_to:  # its answer belongs to the request that it joined
        theirs = traces.posts(tx, tasks.leader_of(tx, task).request, sees, after)
        rows += [row for row in theirs if row.id == task.reply and row.request != request]
    result = task.result if task else None
    if task and not sees.everything:  # only as it was posted
        reply = transcript.asking(tx, request, task.reply) if task.reply else None
        result = reply.text if reply and sees.shows(reply.room, reply.id) else None
    return Progress(
        state=traces.state_in(tx, tree),
        ending=cast(tasks.Ending, first.state) if first else None,
        result=result,
        messages=[*map(Message.of, rows)],
    )
