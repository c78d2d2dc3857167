"""An aiohttp connector that applies `ProxyRule` to each request, redirect and WebSocket."""

import ssl
from typing import Any

import aiohttp
from aiohttp.connector import Connection
from aiohttp.tracing import Trace
from yarl import URL

from crewgate.network.proxies import Proxy, ProxyRule
from crewgate.phrases import Reason

NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


class ProxyFailure(aiohttp.ClientConnectorError):
    """Its text is safe to show: it has no password and no URL."""

    def __init__(self, request: aiohttp.ClientRequest, reason: Reason) -> None:
        super().__init__(request.connection_key, OSError(reason.en))
        self.reason = reason

    def __str__(self) -> str:
        return self.reason.en


def cause_of(error: Exception) -> Reason:
    """Other errors give only their type, since their text may quote a URL that holds a secret."""
    return (
        error.reason if isinstance(error, ProxyFailure) else Reason.verbatim(type(error).__name__)
    )


class Connector(aiohttp.TCPConnector):
    def __init__(self, rule: ProxyRule | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.rule, self._options = rule or ProxyRule(), options
        self._tunnels: dict[Proxy, aiohttp.TCPConnector] = {}

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        url = req.url
        proxy = self.rule.for_host(url.scheme, url.raw_host or "", url.port or 0)
        return await self.connect_by(proxy, req, traces, timeout)

    async def connect_by(
        self,
        proxy: Proxy | None,
        req: aiohttp.ClientRequest,
        traces: list[Trace],
        timeout: aiohttp.ClientTimeout,
    ) -> Connection:
        if proxy is None:
            return await super().connect(req, traces, timeout)

        import aiohttp_socks as socks

        from crewgate.network.tunnels import proxy_failure, tunnel_options

        try:
            if proxy.is_socks:
                if proxy not in self._tunnels:
                    options = tunnel_options(proxy) | self._options
                    self._tunnels[proxy] = socks.ProxyConnector(**options)
                return await self._tunnels[proxy].connect(req, traces, timeout)
            _send_via_proxy(proxy, req)
            return await super().connect(req, traces, timeout)
        except aiohttp.ClientSSLError:
            raise
        except ssl.SSLError as error:
            raise aiohttp.ClientConnectorSSLError(req.connection_key, error) from error
        except aiohttp.ClientResponseError as error:  # its own text holds the URL
            reason = proxy_failure(proxy, OSError(f"HTTP {error.status}"))
        except aiohttp.ClientConnectorError as error:
            reason = proxy_failure(proxy, error.os_error)
        except (
            aiohttp.ClientConnectionError,
            OSError,
            socks.ProxyError,
            socks.ProxyConnectionError,
            socks.ProxyTimeoutError,
        ) as error:
            reason = proxy_failure(proxy, error)
        raise ProxyFailure(req, reason)

    async def close(self, *, abort_ssl: bool = False) -> None:
        for each in self._tunnels.values():
            await each.close(abort_ssl=abort_ssl)
        await super().close(abort_ssl=abort_ssl)


def _send_via_proxy(proxy: Proxy, request: aiohttp.ClientRequest) -> None:
    """The password goes in a header, since aiohttp's errors quote the proxy's URL."""
    login = {}
    if proxy.user:
        login["Proxy-Authorization"] = aiohttp.encode_basic_auth(proxy.user, proxy.password)
    request.update_proxy(URL(str(proxy)), None, login)
    if not request.is_ssl():  # else only the CONNECT has it, and the far end must not
        request.headers.update(login)
