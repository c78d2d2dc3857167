"""`/channels/<channel>/<account>`: each adapter checks its own platform's signature."""

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from channels.protocol import Receiver, Refused, Webhook
from gateway.web.api import read_body
from gateway.web.dependencies import TheAccounts

open_router = APIRouter(include_in_schema=False)


@open_router.api_route("/channels/{channel}/{account}", methods=["GET", "POST"])
async def receive(channel: str, account: str, request: Request, accounts: TheAccounts) -> Response:
    adapter = accounts.channel(channel, account)
    if not isinstance(adapter, Receiver):
        raise HTTPException(404, "no such account takes webhooks")
    body = await read_body(request, adapter.max_body)
    webhook = Webhook(request.method, request.headers, request.query_params, body)
    try:
        answer = await adapter.receive(webhook)
    except Refused as refusal:
        raise HTTPException(refusal.status, str(refusal)) from None
    return PlainTextResponse(answer) if isinstance(answer, str) else JSONResponse(answer)
