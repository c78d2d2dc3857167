"""The set-up page."""

from fastapi import APIRouter, Request, Response

from agents.models.providers import PRESETS, SCRIPT
from gateway.team.starter import template_names
from gateway.web.dependencies import TheTeam
from gateway.web.rendering import page

router = APIRouter()


@router.get("/setup")
async def setup_page(request: Request, team: TheTeam) -> Response:
    model = team.config.default_agent.models[0]
    # A preset with two names is offered under its first.
    usual = {next(n for n in PRESETS if PRESETS[n] is each): each for each in PRESETS.values()}
    return await page(
        request,
        "setup/setup",
        model="" if model.startswith(f"{SCRIPT}/") else model,
        missing_key=team.crew.models.endpoint(model).missing_variable,
        providers=dict.fromkeys(team.config.providers, "")
        | {name: each.starter_model for name, each in usual.items()},
        templates=template_names(),
    )
