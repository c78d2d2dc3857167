"""Stands before every route, so that a new one is closed unless it is declared open."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from channels.webhooks import same
from crewgate.phrases import Reason
from gateway.core import credentials, membership
from gateway.core.accounts import Accounts
from gateway.core.cancelling import cancel_all
from gateway.core.changes import Changes, Watch
from gateway.core.principals import OPERATOR, Principal
from gateway.team.loading import CurrentTeam
from gateway.web import session_tokens
from gateway.web.errors import LARGEST_BODY, TOO_LARGE, is_openai, problem
from gateway.web.sign_in import SIGN_IN, SignIn, cookie_name, refusal, sign_in_page, wants_page
from store.console_sessions import Kind
from store.engine import Store, StoreUnavailable
from store.signals import SIGNED_OUT, TEAM_RELOADED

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
_FOREIGN = Reason("This request came from another site.", "这个请求来自其他网站。")
_RECHECK_SECONDS = 60.0  # a session also ends by expiring, which sends no signal
_READS = ("GET", "HEAD", "OPTIONS")


class Guard:
    """Puts the caller in `request.state.who`, and lets nobody else through."""

    def __init__(
        self,
        app: ASGIApp,
        store: Store,
        accounts: Accounts,
        current: CurrentTeam,
        changes: Changes,
        token: str,
        open_paths: Sequence[re.Pattern[str]],
    ):
        self._app, self._store, self._token, self._open_paths = app, store, token, open_paths
        self._accounts, self._current, self._changes = accounts, current, changes
        self._sign_in = SignIn(store, current, token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if any(pattern.match(scope["path"]) for pattern in self._open_paths):
            return await self._app(scope, receive, send)
        began = ended = False

        async def send_with_policy(message: Message) -> None:
            nonlocal began, ended
            if message["type"] == "http.response.start":
                own = dict(headers := message.get("headers", []))
                message["headers"] = [*headers, *(h for h in _HEADERS.items() if h[0] not in own)]
            began, ended = True, "status" not in message and not message.get("more_body")
            await send(message)

        request = Request(scope, receive)
        credential, kind = self._credential(request)
        with self._changes.watch(SIGNED_OUT, credential, also=[(TEAM_RELOADED, None)]) as changed:
            try:
                if credential:
                    request.state.who = await self._principal(credential, kind)
                answer = await self._intercept(request)
            except StoreUnavailable as outage:  # so nobody can tell whether the session has ended
                answer = problem(request, 503, outage.reason)
                if wants_page(request):
                    answer = await sign_in_page(request, 503, away=True)
            # A write is never cut short, but a stream or a wait ends with its caller's rights.
            if answer or not (credential and (request.method in _READS or is_openai(request))):
                return await (answer or self._app)(scope, receive, send_with_policy)
            serving = asyncio.ensure_future(self._app(scope, receive, send_with_policy))
            losing = asyncio.ensure_future(self._rights_change(request.state.who, changed))
            try:
                await asyncio.wait([serving, losing], return_when=asyncio.FIRST_COMPLETED)
                if serving.done():
                    return serving.result()
            finally:
                await cancel_all([serving, losing])
        if not began:
            return await (await refusal(request, "/", tried=False))(
                scope, receive, send_with_policy
            )
        return None if ended else await send({"type": "http.response.body"})

    def _credential(self, request: Request) -> tuple[str, Kind | None]:
        """The digest of the API token or the session, which is yet to be looked up."""
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        bearer = given.strip() if scheme.lower() == "bearer" else ""
        request.state.who, request.state.by_cookie = None, False
        if bearer and same(bearer, self._token):
            request.state.who = OPERATOR
            return "", None
        if bearer.startswith(credentials.TOKEN_PREFIX):
            return credentials.digest(bearer), "token"
        cookie = request.cookies.get(cookie_name(request), "")
        request.state.by_cookie = session_tokens.is_valid(cookie, self._token, "session")
        return credentials.digest(cookie) if request.state.by_cookie else "", "session"

    async def _principal(self, credential: str, kind: Kind | None = None) -> Principal | None:
        team = self._current.team
        return await membership.principal(self._store, self._accounts, team, credential, kind)

    async def _rights_change(self, who: Principal, changed: Watch) -> None:
        """Returns once they have, or once nobody can tell."""
        with suppress(StoreUnavailable):
            while True:
                await changed.take_within(_RECHECK_SECONDS)
                now = await self._principal(who.credential)
                if not (now and now.admin == who.admin and now.accounts == who.accounts):
                    return

    async def _intercept(self, request: Request) -> Response | None:
        path, query, known = request.scope["path"], request.query_params, bool(request.state.who)
        by_header = known and not request.state.by_cookie
        signing_in = request.method == "POST" and path == SIGN_IN

        if request.method not in _READS and not (by_header and is_openai(request)):
            must_say = known and not by_header  # a browser adds the cookie to anyone's request
            if (known or signing_in) and _is_foreign(request, must_say):
                return problem(request, 403, _FOREIGN)
        if signing_in:
            return await self._sign_in.submit(request)
        if path == SIGN_IN and "link" in query:
            return await self._sign_in.show_personal_link(request, query["link"])
        if request.method == "GET" and path == "/" and "token" in query:
            if known and request.state.who.admin:
                return RedirectResponse("/", 303)
            return await self._sign_in.show_printed_link(request, query["token"])
        if path == SIGN_IN and wants_page(request):  # where a mistyped token leaves the browser
            return RedirectResponse("/", 303)
        if not known:
            asked = request.scope["query_string"].decode("latin-1")
            return await refusal(request, f"{quote(path)}?{asked}".removesuffix("?"), tried=False)
        if int(request.headers.get("content-length", 0)) > LARGEST_BODY:
            return problem(request, 413, TOO_LARGE)
        return None


def _is_foreign(request: Request, must_say: bool) -> bool:
    if (origin := request.headers.get("origin")) is None:
        return must_say
    if request.headers.get("sec-fetch-site") == "same-origin":  # holds if a proxy rewrites Host
        return False
    try:
        return urlsplit(origin).netloc != request.headers.get("host")
    except ValueError:
        return True
