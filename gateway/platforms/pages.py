"""The page of the accounts, their health and their undelivered posts."""

from fastapi import APIRouter, Request, Response

from gateway.access import routes as pairing
from gateway.platforms import routes as channels
from gateway.web.api import Before
from gateway.web.dependencies import TheAccounts, TheAdmin, TheCurrentTeam, TheStore
from gateway.web.rendering import page
from store import platform_calls

router = APIRouter()


@router.get("/channels")
async def channels_page(
    request: Request,
    who: TheAdmin,
    current: TheCurrentTeam,
    store: TheStore,
    accounts: TheAccounts,
    before: Before = 0,
) -> Response:
    return await page(
        request,
        "platforms/channels",
        reload_error=current.reload_error,
        metered=await store.read(platform_calls.this_month),
        accounts=await channels.account_health(accounts),
        admissions=await pairing.admissions(who, store, current.team),
        undelivered=await channels.list_undelivered(store, before),
    )
