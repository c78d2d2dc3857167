"""The page of costs, and its chart."""

import math
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query, Request, Response

from agents.budget.config import show_tokens
from gateway.budget import routes as costs
from gateway.observability import traces
from gateway.web.dependencies import TheMember, TheStore, TheTeam
from gateway.web.rendering import page
from store.sql import Tx

router = APIRouter()

_DEAREST = 8


@dataclass(frozen=True, slots=True)
class Bar:
    day: date
    total: float
    parts: list[tuple[str, float, float]]  # a name, the sum below it, and its own amount


def round_above(amount: float) -> float:
    """The top of an axis: a round number that halves well."""
    if amount <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(amount))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= amount)


def bars(amounts: dict[str, dict[str, float]], names: list[str], days: list[date]) -> list[Bar]:
    found = []
    for day in days:
        of_day, parts, total = amounts.get(day.isoformat(), {}), [], 0.0
        for name in names:
            if amount := of_day.get(name):
                parts.append((name, total, amount))
                total += amount
        found.append(Bar(day, total, parts))
    return found


@router.get("/costs")
async def costs_page(
    request: Request,
    who: TheMember,
    store: TheStore,
    team: TheTeam,
    days: Annotated[int, Query(ge=1, le=366)] = 30,
    by: Literal["agent", "model"] = "agent",
) -> Response:
    spent = await costs.spent(who, store, team, days)
    today = datetime.now(ZoneInfo(spent.timezone)).date()
    lines = spent.by_agent if by == "agent" else spent.by_model
    amounts = spent.daily_by_agent if by == "agent" else spent.daily_by_model
    chart = bars(
        amounts, [line.name for line in lines], [today - timedelta(n) for n in range(days)][::-1]
    )
    highest = max(bar.total for bar in chart)
    cap = next((cap.limit for cap in spent.caps if not cap.agent), None)
    cap = cap if cap and cap <= 3 * highest else None  # one far above would flatten the bars

    def dearest(tx: Tx) -> list[traces.Summary]:
        requests = [line.name for line in spent.by_request[:_DEAREST]]
        return traces.summaries_of_those_left(tx, requests, who.sees)

    return await page(
        request,
        "budget/costs",
        spent=spent,
        by=by,
        show_tokens=show_tokens,
        chart=chart,
        top=round_above(max(highest, cap or 0)),
        cap=cap,
        dearest=await store.read(dearest),
    )
