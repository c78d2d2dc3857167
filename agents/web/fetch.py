"""Downloads a page, checking the address of each redirect, and turns it into Markdown."""

import asyncio
import socket
from dataclasses import dataclass
from subprocess import TimeoutExpired

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.connector import Connection
from aiohttp.tracing import Trace
from bs4 import UnicodeDammit
from yarl import URL

from agents import documents
from agents.documents import formats
from agents.files.encodings import is_damaged_utf8
from agents.tools.tool import ToolError
from agents.web import guard
from agents.web.proxy import SocksProxy
from crewgate.network import proxies
from crewgate.network.connector import Connector, ProxyFailure

LARGEST_DOWNLOAD = 20 << 20
USER_AGENT = "Mozilla/5.0 (compatible; crewgate)"
TIMEOUT = aiohttp.ClientTimeout(total=30)
_LARGEST_HTML = 2 << 20
_SMALL_HTML = 32 << 10  # on a thread, a larger page would slow the whole gateway


@dataclass(frozen=True, slots=True)
class Download:
    url: URL
    status: int
    media_type: str
    charset: str | None
    body: bytes

    @property
    def is_pdf(self) -> bool:
        return self.body.startswith(b"%PDF-")

    async def text(self) -> str | None:
        """None if it is not a text format."""
        kind, is_html = self.media_type, "html" in self.media_type
        if self.is_pdf and documents.has_extra():
            return await _converted(".pdf", self.body) or None
        if not (kind.startswith("text/") or kind.endswith(("json", "xml", "script", "yaml"))):
            return None
        text = await asyncio.to_thread(self._decoded, is_html)
        if not is_html:
            return text
        page, url = text[:_LARGEST_HTML].encode(errors="replace"), str(self.url)
        if len(page) <= _SMALL_HTML:
            return await asyncio.to_thread(formats.html, page, url)
        rest = "\n\n[Only the first 2 MB of the page were read.]" * (len(text) > _LARGEST_HTML)
        return await _converted(".html", page, url) + rest

    def _decoded(self, is_html: bool) -> str:
        if (self.charset or "utf-8").lower() == "utf-8" and is_damaged_utf8(self.body):
            return self.body.decode("utf-8-sig", "replace")
        known = [self.charset] if self.charset else []
        decoded = UnicodeDammit(self.body, known, is_html=is_html, user_encodings=["utf-8"])
        return decoded.unicode_markup or ""


async def _converted(suffix: str, data: bytes, *details: str) -> str:
    try:
        return await documents.as_markdown(suffix, data, *details)
    except TimeoutExpired:
        raise ToolError(f"converting it took more than {documents.SECONDS:g} s.") from None


class _PinnedResolver(AbstractResolver):
    """Returns the addresses that were checked, so that no second DNS look-up is made."""

    def __init__(self) -> None:
        self.addresses: list[str] = []

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=each,
                port=port,
                family=socket.AF_INET6 if ":" in each else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for each in self.addresses
        ]

    async def close(self) -> None:
        pass


class _CheckingConnector(Connector):
    """Checks each connection, to a literal IP address too. It serves one request at a time."""

    def __init__(self, hosts: tuple[str, ...]) -> None:
        self._hosts, self._pinned = hosts, _PinnedResolver()
        self._relays: list[SocksProxy] = []
        super().__init__(resolver=self._pinned, use_dns_cache=False)

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        host, port = req.url.raw_host or "", req.url.port or 0
        routes = await guard.routes(self._hosts, self.rule, req.url.scheme, host, port)
        self._pinned.addresses = [each.address for each in routes if not each.proxy]
        if self._pinned.addresses:
            return await self.connect_by(None, req, traces, timeout)
        # By way of our own relay, so that TLS sees the name while the proxy sees only the address.
        refusals: list[str] = []
        self._relays.append(
            relay := SocksProxy(lambda *_: guard.dial(routes, host, port), refusals.append)
        )
        try:
            return await self.connect_by(
                proxies.Proxy.parse(await relay.start()), req, traces, timeout
            )
        except ProxyFailure:
            raise ToolError(refusals[0] if refusals else f"{host}:{port} hung up.") from None

    async def close(self, *, abort_ssl: bool = False) -> None:
        for relay in self._relays:
            relay.close()
        await super().close(abort_ssl=abort_ssl)


async def download(hosts: tuple[str, ...], address: str) -> Download:
    """Each call has a session of its own, so no cookie or connection passes between agents."""
    url = guard.web_url(address)
    try:
        async with (
            aiohttp.ClientSession(
                connector=_CheckingConnector(hosts),
                headers={"User-Agent": USER_AGENT},
                timeout=TIMEOUT,
            ) as session,
            session.get(url) as response,
        ):
            body = bytearray()
            async for chunk in response.content.iter_chunked(1 << 16):
                body += chunk
                if max(len(body), response.content_length or 0) > LARGEST_DOWNLOAD:
                    raise ToolError(f"it is larger than {LARGEST_DOWNLOAD >> 20} MB.")
            return Download(
                response.url, response.status, response.content_type, response.charset, bytes(body)
            )
    except TimeoutError:
        raise ToolError(f"{url.host} did not answer within {TIMEOUT.total:g} s.") from None
    except aiohttp.TooManyRedirects:
        raise ToolError("it redirects too many times.") from None
    except aiohttp.RedirectClientError:
        raise ToolError("it redirects to something that is not a web address.") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise ToolError(f"{url.host} could not be fetched: {str(error)[:200]}") from None
