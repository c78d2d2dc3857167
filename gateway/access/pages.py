"""The page of sessions and API tokens."""

from fastapi import APIRouter, Request, Response

from gateway.access import credential_routes
from gateway.web.dependencies import TheMember, TheStore, TheTeam
from gateway.web.rendering import page

router = APIRouter()


@router.get("/access")
async def access_page(request: Request, who: TheMember, store: TheStore, team: TheTeam) -> Response:
    return await page(
        request,
        "access/access",
        sessions=await credential_routes.sessions(who, store, team),
        tokens=await credential_routes.tokens(who, store, team),
    )
