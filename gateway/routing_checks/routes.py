"""Where a message would go."""

from fastapi import APIRouter
from pydantic import ConfigDict

from gateway.routing_checks.explain import Explanation, Probe, explain
from gateway.web.api import JsonBody
from gateway.web.dependencies import TheTeam

router = APIRouter(prefix="/api/v1", tags=["channels"])


class RouteProbe(Probe, JsonBody):
    model_config = ConfigDict(defer_build=False)  # FastAPI needs a body's model built


@router.post("/route")
async def route(probe: RouteProbe, team: TheTeam) -> Explanation:
    """Where a message would go, and why. Nothing is sent."""
    return explain(team, probe)
