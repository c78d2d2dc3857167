"""Probes for a supervisor or a load balancer."""

import asyncio
import secrets

from fastapi import APIRouter, HTTPException, Request, Response

from gateway.team.folder import NODE_HEADER
from gateway.web.api import TheGateway
from store import kv
from store.engine import StoreUnavailable

open_router = APIRouter(tags=["health"])

_PATIENCE = 5.0
_BALLAST = 128 * 1024  # more than accepting a message writes


@open_router.get("/healthz")
async def alive(gateway: TheGateway, response: Response) -> dict[str, bool]:
    response.headers[NODE_HEADER] = gateway.node
    return {"ok": True}


@open_router.get("/readyz")
async def ready(gateway: TheGateway, request: Request) -> dict[str, bool]:
    """Fails while the database cannot be written to, since no message could be accepted."""
    store, state = gateway.store, request.app.state
    outages = store.outages
    # A full disk may still take a small write, so after a failure only a large one will do.
    size = 8 if outages == getattr(state, "outages_when_ready", 0) else _BALLAST
    try:
        async with asyncio.timeout(_PATIENCE):
            await store.run(kv.put, "health", "ready", secrets.token_hex(size // 2))
    except (StoreUnavailable, TimeoutError):
        raise HTTPException(503, "The database is unavailable.") from None
    state.outages_when_ready = outages
    return {"ok": True} | ({"redis": gateway.relay.up} if gateway.relay else {})
