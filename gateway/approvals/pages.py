"""The page of everything that waits for a person."""

from fastapi import APIRouter, Request, Response

from gateway.access import routes as pairing
from gateway.approvals import routes as questions
from gateway.core.principals import Admin
from gateway.requests import routes as requests
from gateway.web.api import Before
from gateway.web.dependencies import TheMember, TheStore, TheTeam
from gateway.web.rendering import page

router = APIRouter()

_ON_A_PAGE = 24


@router.get("/waiting")
async def waiting_page(
    request: Request, who: TheMember, store: TheStore, team: TheTeam, after: Before = 0
) -> Response:
    return await page(
        request,
        "approvals/waiting",
        questions=await questions.waiting(who, store, after, _ON_A_PAGE),
        paused=await requests.list_paused(who, store),
        admissions=await pairing.admissions(who, store, team)
        if isinstance(who, Admin)
        else pairing.Admissions(pending=[], admitted={}),
    )


@router.get("/waiting/{number}")
async def whole_page(
    request: Request, who: TheMember, store: TheStore, team: TheTeam, number: int
) -> Response:
    return await page(
        request, "approvals/whole", asked=await questions.one(number, who, store, team)
    )
