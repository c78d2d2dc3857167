"""What the team has spent."""

from typing import Annotated

from fastapi import APIRouter, Query

from agents.budget.caps import MAX_DAYS, Costs, report
from gateway.web.dependencies import TheMember, TheStore, TheTeam
from store import spend_reports
from store.signals import COSTS_UNSUMMED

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
    costs = await store.read(report, team.config, days, who.sees)
    if not (who.admin or await store.read(spend_reports.is_summed, who.sees)):
        store.announce(COSTS_UNSUMMED, who.credential)
    return costs
