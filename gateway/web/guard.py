"""Stands before every route, so that a new one is closed unless it is declared open."""

import asyncio
import re
import zlib
from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from channels.webhooks import same
from gateway.core.principals import OPERATOR
from gateway.web import session_tokens
from gateway.web.errors import LARGEST_BODY, TOO_LARGE, is_openai, problem
from store import console_sessions
from store.engine import Store, StoreUnavailable

SIGN_IN = "/sign-in"
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    b"content-security-policy": POLICY.encode(),
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"cache-control": b"no-store",
}
_READS = ("GET", "HEAD", "OPTIONS")
_LONGEST_FORM = 8192
_HOW = "Send `Authorization: Bearer <token>`, with CREWGATE_TOKEN or what is in .crewgate/token."


def wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, and one machine may run several gateways."""
    return f"crewgate-{zlib.crc32(request.headers.get('host', '').encode()):08x}"


class Guard:
    def __init__(
        self, app: ASGIApp, store: Store, token: str, open_paths: Sequence[re.Pattern[str]]
    ):
        self._app, self._store, self._token, self._open_paths = app, store, token, open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if any(pattern.match(scope["path"]) for pattern in self._open_paths):
            return await self._app(scope, receive, send)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(headers := message.get("headers", []))
                message["headers"] = [*headers, *(h for h in _HEADERS.items() if h[0] not in own)]
            await send(message)

        request = Request(scope, receive)
        request.state.who = None
        try:
            answer = await self._intercept(request) or self._app
        except StoreUnavailable as outage:  # so nobody can tell whether the session has ended
            answer = problem(request, 503, str(outage))
            if wants_page(request):
                answer = await _sign_in_page(request, 503, away=True)
        return await answer(scope, receive, send_with_policy)

    async def _intercept(self, request: Request) -> Response | None:
        token, path = self._token, request.scope["path"]
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        by_header = scheme.lower() == "bearer" and same(given.strip(), token)
        request.state.session = "" if by_header else await self._session(request)
        known = by_header or bool(request.state.session)
        request.state.who = OPERATOR if known else None
        signing_in = request.method == "POST" and path == SIGN_IN

        if request.method not in _READS and not (by_header and is_openai(request)):
            must_say = known and not by_header  # a browser adds the cookie to anyone's request
            if (known or signing_in) and _is_foreign(request, must_say):
                return problem(request, 403, "This request came from another site.")
        if signing_in:
            form = await _small_form(request)
            return await self._sign_in(
                request, form.get("token", "").strip(), form.get("next", "/")
            )
        if request.method == "GET" and path == "/" and "token" in request.query_params:
            if known:
                return RedirectResponse("/", 303)
            return await self._open_link(request, request.query_params["token"])
        if path == SIGN_IN and wants_page(request):  # where a mistyped token leaves the browser
            return RedirectResponse("/", 303)
        if not known:
            query = request.scope["query_string"].decode("latin-1")
            return await _refusal(request, f"{quote(path)}?{query}".removesuffix("?"), tried=False)
        if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
            return problem(request, 413, TOO_LARGE)
        return None

    async def _session(self, request: Request) -> str:
        """The id of the cookie's session; "" if it has none, or that has ended."""
        cookie = request.cookies.get(cookie_name(request), "")
        if not session_tokens.is_valid(cookie, self._token, "session"):
            return ""
        session = session_tokens.digest(cookie)
        return session if await self._store.read(console_sessions.is_open, session) else ""

    async def _open_link(self, request: Request, link: str) -> Response:
        """A link shows a button, since previews and browsers fetch links that nobody has opened."""
        store = self._store
        if not session_tokens.is_valid(link, self._token, "link"):
            return await self._sign_in(request, link, "/")  # it may be the token itself
        if await store.read(console_sessions.is_link_used, session_tokens.digest(link)):
            return await _refusal(request, "/", tried=True)
        return await _sign_in_page(request, 200, link=link)

    async def _sign_in(self, request: Request, given: str, then: str) -> Response:
        token, lifetime = self._token, session_tokens.LIFETIME["session"]
        link = (
            session_tokens.digest(given) if session_tokens.is_valid(given, token, "link") else None
        )
        cookie = session_tokens.issue(token, "session")
        if not (link or same(given, token)) or not await self._store.run(
            console_sessions.begin, session_tokens.digest(cookie), link, lifetime
        ):
            return await _refusal(request, then, tried=True)
        if replaced := request.state.session:
            await self._store.run(console_sessions.end, replaced)
        response = RedirectResponse("/" + quote(then.lstrip("/"), safe="/?=&%+"), 303)
        response.set_cookie(
            cookie_name(request),
            cookie,
            max_age=lifetime,
            httponly=True,
            samesite="lax",
            secure="https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto")),
        )
        return response


async def _sign_in_page(request: Request, status: int, **values: Any) -> Response:
    def page() -> Response:
        from gateway.web.rendering import sign_in_page

        return sign_in_page(request, status, **values)

    return await asyncio.to_thread(page)


async def _refusal(request: Request, then: str, tried: bool) -> Response:
    if wants_page(request):
        response = await _sign_in_page(request, 401, then=then, tried=tried)
    elif "authorization" in request.headers:
        response = problem(request, 401, f"That is not the token. {_HOW}")
    else:
        response = problem(request, 401, _HOW)
    response.headers["www-authenticate"] = "Bearer"
    return response


def _is_foreign(request: Request, must_say: bool) -> bool:
    if (origin := request.headers.get("origin")) is None:
        return must_say
    if request.headers.get("sec-fetch-site") == "same-origin":  # holds if a proxy rewrites Host
        return False
    try:
        return urlsplit(origin).netloc != request.headers.get("host")
    except ValueError:
        return True


async def _small_form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LONGEST_FORM:
            return {}
    return dict(parse_qsl(body.decode(errors="replace")))
