"""An httpx2 transport that runs on aiohttp, so that the model and MCP SDKs follow `ProxyRule`."""

import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import aiohttp
import httpx2
from yarl import URL

from crewgate.network.connector import NEVER_SENT, Connector, cause_of
from crewgate.network.trust import trusted_authorities

_IDLE_SECONDS = 30


@contextmanager
def as_httpx_errors() -> Iterator[None]:
    """`ConnectError` means that nothing was sent, so the call cost nothing."""
    try:
        yield
    except (*NEVER_SENT, aiohttp.InvalidURL) as error:
        raise httpx2.ConnectError(cause_of(error).en) from error
    except TimeoutError as error:
        raise httpx2.ReadTimeout(cause_of(error).en) from error
    except aiohttp.ClientError as error:
        raise httpx2.ReadError(cause_of(error).en) from error


@dataclass(frozen=True, slots=True)
class Envelope:
    """A request without its body, in aiohttp's terms."""

    method: str
    url: URL
    headers: list[tuple[str, str]]
    timeout: aiohttp.ClientTimeout

    @classmethod
    def of(cls, request: httpx2.Request) -> Self:
        limits = request.extensions.get("timeout", {})
        return cls(
            request.method,
            URL(str(request.url), encoded=True).with_user(None),  # httpx2 made it a header
            [each for each in request.headers.multi_items() if each[0] != "content-length"],
            aiohttp.ClientTimeout(
                sock_connect=limits.get("connect"),
                connect=limits.get("pool"),
                sock_read=limits.get("read"),
            ),
        )


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse, edit: Callable[[bytes], bytes]) -> None:
        self._response = response
        self._edit = bytes if "content-encoding" in response.headers else edit

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with as_httpx_errors():
            async for chunk in self._response.content.iter_chunked(1 << 14):
                yield self._edit(chunk)

    async def aclose(self) -> None:
        self._response.release()


class Transport(httpx2.AsyncBaseTransport):
    """Redirects, cookies and compression are left to httpx2."""

    def __init__(
        self, edit: Callable[[bytes], bytes] = bytes, trust: ssl.SSLContext | None = None
    ) -> None:
        """`edit` may rewrite each read of an answer that is not compressed."""
        self._edit, self._trust = edit, trust
        self._session: aiohttp.ClientSession | None = None

    def _open(self) -> aiohttp.ClientSession:
        trust = self._trust or trusted_authorities()
        connector = Connector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=trust)
        return aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        request.headers.pop("transfer-encoding", None)
        return self.for_httpx(await self.send(Envelope.of(request), await request.aread()))

    async def send(self, envelope: Envelope, body: bytes) -> aiohttp.ClientResponse:
        self._session = self._session or self._open()
        with as_httpx_errors():
            return await self._session.request(
                envelope.method,
                envelope.url,
                headers=envelope.headers,
                data=body or None,
                allow_redirects=False,
                timeout=envelope.timeout,
            )

    def for_httpx(self, response: aiohttp.ClientResponse) -> httpx2.Response:
        stream = _Body(response, self._edit)
        return httpx2.Response(response.status, headers=response.raw_headers, stream=stream)

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()
