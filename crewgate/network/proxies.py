"""The one rule for which proxy an outgoing call takes."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self
from urllib.parse import quote, unquote, urlsplit

from crewgate.errors import InputError
from crewgate.phrases import Reason
from crewgate.schema import Invalid

_SOCKS = "socks5h"  # the proxy looks names up, since local answers are often why one is in use
_SCHEMES = {"http": "http", "https": "https", "socks": _SOCKS, "socks5": _SOCKS, _SOCKS: _SOCKS}
_PORTS = {"http": 80, "https": 443, _SOCKS: 1080}
_ADVICE = Reason(
    "write a proxy as http://host:port, https://host:port or socks5://host:port, with any "
    "user:password@ before the host, percent-encoded",
    "代理请写成 http://host:port、https://host:port 或 socks5://host:port；"
    "如有 user:password@，请经百分号编码后写在主机名之前",
)


@dataclass(frozen=True, slots=True)
class Proxy:
    scheme: str
    host: str
    port: int
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `ValueError`, which never quotes `text`: it may hold a password."""
        text = text.strip()
        with suppress(ValueError, KeyError):
            parts = urlsplit(text if "://" in text else f"http://{text}")
            scheme, host = _SCHEMES[parts.scheme], (parts.hostname or "").encode("idna").decode()
            rest = parts.path.strip("/") or parts.query or parts.fragment
            if (re.fullmatch(r"[\w.-]+", host) or _as_ip(host)) and parts.port != 0 and not rest:
                user, password = unquote(parts.username or ""), unquote(parts.password or "")
                return cls(scheme, host, parts.port or _PORTS[scheme], user, password)
        raise Invalid(_ADVICE)

    @property
    def is_socks(self) -> bool:
        return self.scheme == _SOCKS

    @property
    def secret_url(self) -> str:
        login = f"{quote(self.user, safe='')}:{quote(self.password, safe='')}@" * bool(self.user)
        return str(self).replace("://", f"://{login}")

    def __str__(self) -> str:
        return f"{self.scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


class ProxyRule:
    """Loopback is direct. Other hosts use `own` (an account's proxy) or else the environment's."""

    def __init__(self, own: str | None = None) -> None:
        from urllib.request import getproxies  # slow to import

        self._own = own
        self._settings = getproxies()  # either case; without any, the system's on macOS and Windows
        self.for_host = lru_cache(maxsize=256)(self._choose)

    def for_url(self, url: str) -> Proxy | None:
        parts = urlsplit(url)
        port = parts.port or _PORTS.get(parts.scheme, 0)
        return self.for_host(parts.scheme, parts.hostname or "", port)

    def check(self) -> None:
        """Raises `InputError` if a variable that some call could need is malformed."""
        if "*" not in self._no_proxy_entries():
            self._from_environment("http")
            self._from_environment("https")

    @contextmanager
    def as_environment(self, *urls: str) -> Iterator[None]:
        """Sets the whole process's proxy variables, for a library that makes its own client."""
        proxies = {url: self.for_url(url) for url in urls}
        direct = ",".join(urlsplit(url).hostname or "" for url in urls if not proxies[url])
        ours = {
            f"{urlsplit(url).scheme}_proxy": proxy.secret_url
            for url, proxy in proxies.items()
            if proxy
        }
        ours["no_proxy"] = direct if ours else "*"
        names = [name for name in os.environ if name.lower().endswith("_proxy")]
        theirs = {name: os.environ.pop(name) for name in names}
        os.environ.update(ours)
        try:
            yield
        finally:
            for name in ours:
                os.environ.pop(name, None)
            os.environ.update(theirs)

    def _choose(self, scheme: str, host: str, port: int) -> Proxy | None:
        from urllib.request import proxy_bypass

        host = host.lower().rstrip(".")
        if _is_loopback(host):
            return None
        if self._own:
            return Proxy.parse(self._own)
        exempt = any(_covers(entry, host, port) for entry in self._no_proxy_entries())
        if exempt or proxy_bypass(host):
            return None
        return self._from_environment("https" if scheme in ("https", "wss") else "http")

    def _no_proxy_entries(self) -> list[str]:
        return re.findall(r"[^\s,;]+", self._settings.get("no", "").lower())

    def _from_environment(self, scheme: str) -> Proxy | None:
        for kind in (scheme, "all"):
            if text := self._settings.get(kind, "").strip():
                try:
                    return Proxy.parse(text)
                except Invalid as error:
                    name = f"{kind}_proxy"
                    name = name if name in os.environ else name.upper()
                    raise InputError(error.reason.about(name)) from None
        return None


def _as_ip(host: str) -> IPv4Address | IPv6Address | None:
    try:
        ip = ip_address(host)
    except ValueError:
        return None
    return (ip.ipv4_mapped or ip) if isinstance(ip, IPv6Address) else ip


def _is_loopback(host: str) -> bool:
    if ip := _as_ip(host):
        return ip.is_loopback or ip.is_unspecified
    return f".{host}".endswith(".localhost")


def _covers(entry: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY is `*`, a domain, an address or a network, perhaps with a port."""
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d+)", entry):
        return int(with_port[2]) == port and _covers(with_port[1], host, port)
    if ip := _as_ip(host):
        with suppress(ValueError):
            return ip in ip_network(entry.strip("[]"), strict=False)
    return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*').strip('.')}")
