"""Which addresses an agent's web tools may connect to. They use only what `routes` gives."""

import asyncio
import re
import socket
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from agents.sandbox.network import Streams
from agents.tools.hosts import host_and_port
from agents.tools.tool import ToolError
from crewgate.network.proxies import Proxy, ProxyRule

_CONNECT_SECONDS = 10
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Python calls these global: protocol assignments, and a cloud's service for its own machines.
_ALSO_PRIVATE = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


@dataclass(frozen=True, slots=True)
class Route:
    address: str
    proxy: Proxy | None


def is_public(address: str) -> bool:
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        carried = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        return is_public(str(carried)) if carried else ip in _GLOBAL_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast and not any(ip in net for net in _ALSO_PRIVATE)


def is_listed(hosts: Iterable[str], host: str, port: int) -> bool:
    return any(
        fnmatchcase(host.lower().rstrip("."), pattern) and only_port in (None, port)
        for pattern, only_port in map(host_and_port, hosts)
    )


def web_url(text: str) -> URL:
    text = text.strip()
    scheme = "http" if text.startswith(("localhost", "127.0.0.1")) else "https"
    try:
        url = URL(text if re.match(r"[\w+.-]+://", text) else f"{scheme}://{text}")
    except ValueError:
        raise ToolError("that is not a web address.") from None
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise ToolError("only http:// and https:// addresses can be opened.")
    return url


async def look_up(host: str, port: int) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(each[4][0]) for each in found))


async def routes(
    hosts: Iterable[str], rule: ProxyRule, scheme: str, host: str, port: int
) -> list[Route]:
    """The allowed ways to a host. A proxy gets checked addresses, or a name that is in `hosts`."""
    proxy = rule.for_host(scheme, host, port)
    if proxy and is_listed(hosts, host, port):
        return [Route(host, proxy)]
    addresses = await _allowed_addresses(hosts, host, port)
    if proxy is None:
        return [Route(each, None) for each in addresses]
    addresses.sort(key=lambda each: ":" in each)  # many proxies accept IPv6, and then fail
    return [Route(each, rule.for_host(scheme, each, port)) for each in addresses]


async def dial(allowed: Iterable[Route], host: str, port: int) -> Streams:
    why = ""
    for route in allowed:
        try:
            if route.proxy:
                from crewgate.network.tunnels import open_tunnel

                return await open_tunnel(route.proxy, route.address, port)
            async with asyncio.timeout(_CONNECT_SECONDS):
                return await asyncio.open_connection(route.address, port)
        except OSError as error:
            why = f" ({error})" if route.proxy else ""
    raise ToolError(f"{host}:{port} does not answer{why}.")


async def _allowed_addresses(hosts: Iterable[str], host: str, port: int) -> list[str]:
    """The host's addresses. A second look-up could answer differently, so none is made."""
    try:
        addresses = await look_up(host, port)
    except (OSError, UnicodeError):
        raise ToolError(f"the name {host} could not be resolved.") from None
    if is_listed(hosts, host, port):
        return addresses
    if not all(is_public(each) or is_listed(hosts, each, port) for each in addresses):
        raise ToolError(f"{host}:{port} is a private address, and is not in this agent's `hosts`.")
    return addresses
