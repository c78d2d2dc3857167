"""Connections through a proxy, by SOCKS or HTTP's CONNECT."""

import asyncio
import ssl
from typing import Any

from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio import v2
from yarl import URL

from crewgate.errors import CrewgateError
from crewgate.network.proxies import Proxy
from crewgate.phrases import Reason

_CONNECT_SECONDS = 10


def tunnel_options(proxy: Proxy) -> dict[str, Any]:
    """As python-socks and aiohttp-socks both take them."""
    return {
        "proxy_type": ProxyType.SOCKS5 if proxy.is_socks else ProxyType.HTTP,
        "host": proxy.host,
        "port": proxy.port,
        "username": proxy.user,
        "password": proxy.password,
        "rdns": True,
        "proxy_ssl": ssl.create_default_context() if proxy.scheme == "https" else None,
    }


def proxy_failure(proxy: Proxy, error: Exception) -> Reason:
    words = str(error)[:200] or type(error).__name__
    return Reason(f"the proxy {proxy} failed: {words}", f"代理 {proxy} 出错：“{words}”")


async def open_tunnel(
    proxy: Proxy, host: str, port: int
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Raises `ConnectionError`."""
    try:
        opening = v2.Proxy(**tunnel_options(proxy)).connect(host, port, timeout=_CONNECT_SECONDS)
        stream = await opening
    except (ProxyError, OSError, ValueError) as error:
        raise ConnectionError(proxy_failure(proxy, error).en) from None
    return stream.reader, stream.writer


async def connect_to_proxy(proxy: Proxy) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """For a plain HTTP request, which an HTTP proxy takes as it is. Raises `ConnectionError`."""
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            trust = tunnel_options(proxy)["proxy_ssl"]
            return await asyncio.open_connection(proxy.host, proxy.port, ssl=trust)
    except OSError as error:
        raise ConnectionError(proxy_failure(proxy, error).en) from None


async def require_tunnel(proxy: Proxy, url: str) -> None:
    """Tests the proxy first, since httpx's errors name no proxy and its SOCKS handshake may hang."""
    target = URL(url)
    if proxy.is_socks or target.scheme == "https":
        try:
            _, writer = await open_tunnel(proxy, target.raw_host or "", target.port or 0)
        except ConnectionError as error:
            raise CrewgateError(f"Cannot reach {target.host}: {error}") from None
        writer.close()
