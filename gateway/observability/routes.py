"""For Prometheus."""

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

from gateway.observability.capability import Monitoring
from gateway.web.api import TheGateway

router = APIRouter(tags=["health"])


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(gateway: TheGateway) -> PlainTextResponse:
    """Counts since this process started, and what is open now, in Prometheus's text format."""
    text = await gateway.feature(Monitoring).metrics()
    return PlainTextResponse(text, media_type="text/plain; version=0.0.4")
