"""The ways to a session: the gateway's token, a printed link, and a person's link from /console."""

import asyncio
import zlib
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from channels.webhooks import same
from crewgate.phrases import Reason
from gateway.core import credentials
from gateway.core.credentials import digest
from gateway.core.principals import Principal
from gateway.team.loading import CurrentTeam
from gateway.web import session_tokens
from gateway.web.errors import problem
from store import console_sessions
from store.console_sessions import Credential, Holder
from store.engine import Store
from store.sql import Tx

SIGN_IN = "/sign-in"
_LONGEST_FORM = 8192
_HOW = Reason(
    "Send `Authorization: Bearer <token>`, with an API token, CREWGATE_TOKEN "
    "or what is in .crewgate/token.",
    "你尚未登录，或登录已失效。请刷新页面，重新登录。",  # only a page asks for Chinese
)
_BAD_TOKEN = Reason("That is not the token, or it was revoked. ", "令牌不正确，或已被撤销。") + _HOW
_OLD_LINK = Reason(
    "That link has been used or has expired. Send /console.",
    "该链接已使用或已过期。请发送 /console。",
)


def wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "")


def cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, and one machine may run several gateways."""
    return f"crewgate-{zlib.crc32(request.headers.get('host', '').encode()):08x}"


@dataclass(frozen=True)
class SignIn:
    store: Store
    current: CurrentTeam
    token: str

    async def show_printed_link(self, request: Request, link: str) -> Response:
        """A link shows a button, since previews and browsers fetch links that nobody has opened."""
        if not session_tokens.is_valid(link, self.token, "link"):
            return await self._begin(request, link, "/")  # it may be the token itself
        if await self.store.read(console_sessions.is_link_used, digest(link)):
            return await refusal(request, "/", tried=True)
        return await sign_in_page(request, 200, link=link)

    async def show_personal_link(self, request: Request, link: str) -> Response:
        def whose(tx: Tx) -> Principal | None:
            return credentials.principal(tx, self.current.team, digest(link), "link")

        if who := await self.store.read(whose):
            return await sign_in_page(request, 200, link=link, person=who.name)
        return await refusal(request, "/", tried=True)

    async def submit(self, request: Request) -> Response:
        form = await _small_form(request)
        given = request.query_params.get("link") or form.get("token", "").strip()
        return await self._begin(request, given, form.get("next", "/"))

    async def _begin(self, request: Request, given: str, then: str) -> Response:
        cookie = session_tokens.issue(self.token, "session")
        browser = request.headers.get("user-agent", "")[:200]
        if not await self.store.run(self._exchange, given, cookie, browser):
            return await refusal(request, then, tried=True)
        if (replaced := request.state.who) and request.state.by_cookie:
            await self.store.run(console_sessions.end, replaced.credential)
        response = RedirectResponse("/" + quote(then.lstrip("/"), safe="/?=&%+"), 303)
        response.set_cookie(
            cookie_name(request),
            cookie,
            max_age=session_tokens.LIFETIME["session"],
            httponly=True,
            samesite="lax",
            secure="https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto")),
        )
        return response

    def _exchange(self, tx: Tx, given: str, cookie: str, browser: str) -> bool:
        """Begin a session, if what was given is the token or an unused link."""
        holder, link = Holder(), None if same(given, self.token) else digest(given)
        if link and not session_tokens.is_valid(given, self.token, "link"):
            found = console_sessions.find(tx, link)
            if not (found and credentials.principal(tx, self.current.team, link, "link")):
                return False
            holder = found.holder
            console_sessions.end(tx, link)
        ends = tx.now + session_tokens.LIFETIME["session"]
        session = Credential(digest(cookie), "session", holder, browser, "", tx.now, ends)
        return console_sessions.begin(tx, session, link)


async def sign_in_page(request: Request, status: int, **values: Any) -> Response:
    def page() -> Response:
        from gateway.web import rendering

        return rendering.sign_in_page(request, status, **values)

    return await asyncio.to_thread(page)


async def refusal(request: Request, then: str, tried: bool) -> Response:
    if wants_page(request):
        response = await sign_in_page(request, 401, then=then, tried=tried)
    elif "link" in request.query_params:
        response = problem(request, 401, _OLD_LINK)
    elif "authorization" in request.headers:
        response = problem(request, 401, _BAD_TOKEN)
    else:
        response = problem(request, 401, _HOW)
    response.headers["www-authenticate"] = "Bearer"
    return response


async def _small_form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LONGEST_FORM:
            return {}
    return dict(parse_qsl(body.decode(errors="replace")))
