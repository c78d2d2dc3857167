"""Metrics for Prometheus, and probes for a supervisor or a load balancer."""

import asyncio
import secrets
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse

from gateway.observability.capability import Monitoring
from gateway.team.folder import NODE_HEADER
from gateway.web.dependencies import TheStore, provided
from store import kv
from store.engine import StoreUnavailable

router = APIRouter(tags=["health"])
TheMonitoring = Annotated[Monitoring, provided(Monitoring)]
open_router = APIRouter(tags=["health"])

_PATIENCE = 5.0
_BALLAST = 128 * 1024  # more than accepting a message writes


@open_router.get("/healthz")
async def alive(monitoring: TheMonitoring, response: Response) -> dict[str, bool]:
    """Whether the process is alive. It needs no token."""
    response.headers[NODE_HEADER] = monitoring.node
    return {"ok": True}


@open_router.get("/readyz")
async def ready(store: TheStore, monitoring: TheMonitoring, request: Request) -> dict[str, bool]:
    """Fails while the database cannot be written to, since no message could be accepted."""
    state, outages = request.app.state, store.outages
    # A full disk may still take a small write, so after a failure only a large one will do.
    size = 8 if outages == getattr(state, "outages_when_ready", 0) else _BALLAST
    try:
        async with asyncio.timeout(_PATIENCE):
            await store.run(kv.Namespace("health", str).put, "ready", secrets.token_hex(size // 2))
    except (StoreUnavailable, TimeoutError):
        raise HTTPException(503, "The database is unavailable.") from None
    state.outages_when_ready = outages
    return {"ok": True} | ({"redis": monitoring.relay.up} if monitoring.relay else {})


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(monitoring: TheMonitoring) -> PlainTextResponse:
    """Counts since this process started, and what is open now, in Prometheus's text format."""
    text = await monitoring.metrics()
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
