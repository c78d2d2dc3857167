"""The accounts' health, and the posts that did not get through."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from crewgate.errors import NotFoundError
from gateway.web.api import Before, Limit, Page, RowId
from gateway.web.dependencies import TheAccounts, TheStore
from gateway.web.idempotency import Once
from store import outbox, unsent
from store.sql import LAST_ID

router = APIRouter(prefix="/api/v1", tags=["channels"])

_NOT_GIVEN_UP = "Post {} is not among those that were given up."


class AccountHealth(BaseModel):
    channel: str
    account: str
    up: bool
    standby: bool = Field(description="Another node listens to it, so `up` says nothing.")
    since: float
    error: str
    last_heard: float | None


class Undelivered(BaseModel):
    id: int
    room: str
    request: str | None
    name: str | None
    text: str | None
    error: str
    attempts: int
    created_at: float
    given_up: bool = Field(description="False while the gateway still tries by itself.")
    behind: bool = Field(
        description="It waits behind a stuck post of its chat, and has its `error`."
    )


@router.get("/channels")
async def account_health(accounts: TheAccounts) -> list[AccountHealth]:
    """Each enabled account, as this process sees it."""
    lines = accounts.lines.values()
    return [AccountHealth.model_validate(line, from_attributes=True) for line in lines]


@router.get("/undelivered")
async def list_undelivered(
    store: TheStore, before: Before = 0, limit: Limit = 30
) -> Page[Undelivered]:
    """Posts that a platform refused, or has not yet taken, and those queued behind them."""
    rows = await store.read(unsent.newest, before or LAST_ID, limit + 1)
    return Page[Undelivered].of(
        rows,
        limit,
        lambda row: Undelivered(**row._asdict(), given_up=row.given_up, behind=row.behind),
    )


@router.post("/undelivered/{post}/retry", status_code=204)
async def send_again(post: RowId, once: Once) -> None:
    """Queue a post that was given up."""
    if not await once.run(outbox.requeue, post):
        raise NotFoundError(_NOT_GIVEN_UP.format(post))


@router.post("/undelivered/{post}/dismiss", status_code=204)
async def dismiss(post: RowId, once: Once) -> None:
    """Stop listing a post that was given up. The transcript keeps its text."""
    if not await once.run(outbox.dismiss, post):
        raise NotFoundError(_NOT_GIVEN_UP.format(post))
