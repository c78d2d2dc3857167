"""The console's routes. The API's guard stands before them all."""

from collections.abc import Iterable
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from gateway.core.capability import Capability
from gateway.web import errors, reference
from gateway.web.dependencies import CLOSED_BY_DEFAULT, TheMember, TheStore
from gateway.web.rendering import ASSETS, STATIC, View, page, render
from gateway.web.sign_in import cookie_name, wants_page
from store import console_sessions


class _Assets(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["cache-control"] = "private, max-age=31536000, immutable"
        return response


async def _explain(request: Request, error: Exception) -> Response:
    if not wants_page(request):
        return await errors.answer(request, error)
    status, reason = errors.explain(request, error)
    detail = reason(View(request).language)
    if status == 503:  # the menu's badges would need the database
        return render(request, "error", status=status, detail=detail)
    return await page(request, "error", status=status, detail=detail)


async def _sign_out(request: Request, who: TheMember, store: TheStore) -> Response:
    if request.state.by_cookie:
        await store.run(console_sessions.end, who.credential)
    (response := RedirectResponse("/", 303)).delete_cookie(cookie_name(request))
    return response


def build_console(api: FastAPI, capabilities: Iterable[Capability]) -> FastAPI:
    app = FastAPI(openapi_url=None, dependencies=CLOSED_BY_DEFAULT)
    app.state.parts, app.state.api = api.state.parts, api
    for kind in errors.EXPLAINED:
        app.add_exception_handler(kind, _explain)
    for router in (*(router for each in capabilities for router in each.pages()), reference.router):
        app.include_router(router)
    app.add_api_route("/sign-out", _sign_out, methods=["POST"])
    app.mount(ASSETS, _Assets(directory=STATIC))
    return app
