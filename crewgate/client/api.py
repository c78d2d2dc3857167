"""Calls a gateway's HTTP API, for the commands and for the Python client."""

import asyncio
import json
import ssl
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import httpx2

from crewgate.errors import CrewgateError, InputError, NotFoundError
from crewgate.network.proxies import ProxyRule

_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout)
_ERRORS = {400: InputError, 404: NotFoundError, 413: InputError}


class Unreachable(CrewgateError):
    """The gateway is not running, or not ready."""

    def __init__(self, reason: str, in_doubt: bool = False) -> None:
        super().__init__(reason)
        self.in_doubt = in_doubt  # the call may have taken effect


def checked_url(given: str, setting: str) -> str:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(given)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 1 << 16:
            return given
    raise InputError(f"{setting}: write a URL such as http://127.0.0.1:8080")


@cache
def _trust(is_needed: bool) -> ssl.SSLContext:
    """Loading certificates takes 30 ms, and even a context without any takes one."""
    return ssl.create_default_context() if is_needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def open_http(
    url: str, token: str, *, is_here: bool, transport: httpx2.AsyncBaseTransport | None = None
) -> httpx2.AsyncClient:
    """`is_here`: it is the team folder's own gateway, so no proxy applies."""
    if not is_here and ProxyRule().for_url(url):
        from crewgate.network.transport import Transport

        transport = Transport(trust=_trust(True))
    return httpx2.AsyncClient(
        base_url=url,
        transport=transport,
        headers={b"Authorization": f"Bearer {token}".encode()},
        timeout=httpx2.Timeout(90, connect=10),
        trust_env=False,
        verify=_trust(url.lower().startswith("https")),
    )


async def call_api(
    http: httpx2.AsyncClient,
    method: str,
    path: str,
    body: Any = None,
    *,
    resend_pauses: Sequence[float] = (),
    **options: Any,
) -> Any:
    """The answer's JSON. With `resend_pauses`, a call whose answer is lost is sent again."""
    where = http.base_url.copy_with(userinfo=b"")
    request = http.build_request(method, f"/api/v1{path}", content=_as_json(body), **options)
    request.headers["Content-Type"] = "application/json"
    in_doubt, pauses = False, iter(resend_pauses)
    while True:
        try:
            return _read(await http.send(request), where)
        except httpx2.RequestError as error:
            was_sent = not isinstance(error, _NEVER_SENT)
            in_doubt |= was_sent and method != "GET"
            if not (in_doubt and (pause := next(pauses, 0))):
                # The text of other errors may quote the token.
                cause = ("" if was_sent else str(error)) or type(error).__name__
                doubt = " It may have carried out the command." if in_doubt else ""
                reason = f"Cannot reach the gateway at {where} ({cause}).{doubt}"
                raise Unreachable(f"{reason} Is `crewgate serve` running?", in_doubt) from None
        await asyncio.sleep(pause)


def _read(response: httpx2.Response, where: httpx2.URL) -> Any:
    if (status := response.status_code) == 401:
        raise CrewgateError(f"The gateway at {where} refused the token. Check CREWGATE_TOKEN.")
    try:
        if response.is_success:
            return None if status == 204 else response.json()
        detail = response.json()["detail"]
    except (ValueError, LookupError, TypeError):
        detail = f"{where} answered HTTP {status}, and not as a gateway does."
    if status >= 500:
        raise Unreachable(detail, in_doubt=True)
    raise _ERRORS.get(status, CrewgateError)(detail)


def _as_json(body: Any) -> bytes | None:
    try:
        return None if body is None else json.dumps(body, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"JSON cannot hold this: {error}") from None
