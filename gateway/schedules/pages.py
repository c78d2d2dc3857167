"""The page of schedules."""

from datetime import datetime
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Request, Response

from gateway.schedules import routes
from gateway.web.api import Skip
from gateway.web.dependencies import TheAdmin, TheStore, TheTeam
from gateway.web.rendering import page

router = APIRouter()

_PER_PAGE = 50


def _in_its_zone(schedule: routes.ScheduleView) -> str:
    return f"{datetime.fromtimestamp(schedule.due, ZoneInfo(schedule.zone)):%Y-%m-%dT%H:%M}"


@router.get("/settings/schedules")
async def schedules_page(
    request: Request, who: TheAdmin, store: TheStore, team: TheTeam, skip: Skip = 0
) -> Response:
    found = await routes.schedules(who, store, skip, _PER_PAGE + 1)
    return await page(
        request,
        "schedules/schedules",
        schedules=found[:_PER_PAGE],
        more=skip + _PER_PAGE if found[_PER_PAGE:] else None,
        zone=routes.zone_of(who, team),
        in_its_zone=_in_its_zone,
    )
