import base64

import pytest
from aiohttp import web

from tests.support.wire import LocalServer


class Services(LocalServer):
    """A SearXNG instance, a provider of images, and a page of figures."""

    PICTURE = base64.b64decode(
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
    )

    def __init__(self):
        super().__init__()
        self.pictures = 0
        self.app.router.add_get("/search", self._search)
        self.app.router.add_get("/figures", self._figures)
        self.app.router.add_post("/v1/images/generations", self._paint)

    @property
    def search(self):
        return {"search": {"provider": "searxng", "base_url": self.url}}

    async def _search(self, request):
        found = {"title": f"All about {request.query['q']}", "url": "https://example.com/1"}
        return web.json_response({"results": [found]})

    async def _figures(self, _):
        return web.json_response({"views": 4321})

    async def _paint(self, _):
        self.pictures += 1
        picture = {"b64_json": base64.b64encode(self.PICTURE).decode()}
        return web.json_response({"created": 1, "data": [picture]})


@pytest.fixture
async def services():
    async with Services() as server:
        yield server
