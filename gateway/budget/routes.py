"""What the team has spent."""

from typing import Annotated

from fastapi import APIRouter, Query

from agents.budget.caps import MAX_DAYS, Costs, report
from gateway.web.dependencies import TheMember, TheStore, TheTeam
from store.spend_reports import rooms_with_calls
from store.sql import Tx

router = APIRouter(prefix="/api/v1/costs", tags=["costs"])


@router.get("")
async def spent(
    who: TheMember,
    store: TheStore,
    team: TheTeam,
    days: Annotated[int, Query(ge=1, le=MAX_DAYS)] = 30,
) -> Costs:
    """By agent, model, request, project and day, with today's standing against the daily caps.

    A member gets the costs of their chats, and no caps.
    """

    def read(tx: Tx) -> Costs:
        return report(tx, team.config, days, None if who.admin else rooms_with_calls(tx, who.sees))

    return await store.read(read)
