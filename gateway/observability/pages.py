"""The page of one model call."""

from fastapi import APIRouter, Request, Response

from gateway.observability import model_calls
from gateway.web.api import RowId
from gateway.web.dependencies import TheStore, TheTeam
from gateway.web.rendering import page

router = APIRouter()


@router.get("/calls/{call}")
async def call_page(call: RowId, request: Request, store: TheStore, team: TheTeam) -> Response:
    return await page(
        request, "observability/call", call=await model_calls.read_call(call, store, team)
    )
