"""Lists changes and decisions, with who made them."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from gateway.web.api import Before, Limit, Page
from gateway.web.dependencies import TheAdmin, TheStore
from store import audit
from store.sql import LAST_ID

router = APIRouter(prefix="/api/v1/changes", tags=["settings"])


class Change(BaseModel):
    id: int
    at: float
    who: str
    action: audit.Action
    subject: str = Field(description="What was changed, or the start of the question.")
    detail: str
    request: str = Field(description="Of a question.")


@router.get("")
async def changes(
    who: TheAdmin, store: TheStore, before: Before = 0, limit: Limit = 50
) -> Page[Change]:
    """What was changed through the API or the console, and what was decided anywhere."""
    rows = await store.read(audit.page, before or LAST_ID, limit + 1)
    return Page[Change].of(rows, limit, lambda row: Change(**row._asdict()))
