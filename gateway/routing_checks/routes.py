"""Where a message would go."""

from fastapi import APIRouter
from pydantic import ConfigDict

from gateway.routing_checks.explain import Explanation, Probe, ask_bindings, explain
from gateway.web.api import JsonBody
from gateway.web.dependencies import TheIntake, TheStore, TheTeam

router = APIRouter(prefix="/api/v1", tags=["channels"])


class RouteProbe(Probe, JsonBody):
    model_config = ConfigDict(defer_build=False)  # FastAPI needs a body's model built


@router.post("/route")
async def route(
    probe: RouteProbe, store: TheStore, team: TheTeam, intake: TheIntake
) -> Explanation:
    """Where a message would go, and why. It takes a real message's path; nothing is kept or sent.

    `sender` is an id or a name in `people`. `bindings_only` takes the account as existing, the
    sender as heard and the message as meant for the bot.
    """
    if probe.bindings_only:
        return ask_bindings(team, probe)
    return await store.rehearse(explain, team, intake, probe)
