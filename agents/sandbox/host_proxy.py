"""A sandbox's only way out: an HTTP proxy on its private loopback that admits listed hosts."""

import asyncio
from contextlib import suppress
from functools import partial
from ipaddress import ip_address

import h11
from yarl import URL

from agents.sandbox import host_requests
from agents.sandbox.http_relay import next_event, relay_request, send_error, splice
from agents.sandbox.network import PrivateNetwork, Streams, listening_sockets
from agents.tools.hosts import host_and_port, is_host
from agents.tools.tool import ToolContext, ToolError
from agents.web import guard
from crewgate.network.proxies import ProxyRule

_MAX_CONNECTIONS = 256  # each takes two of the gateway's file descriptors
_MAX_REFUSED = 10
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class _Refused(Exception):
    pass


class HostProxy:
    def __init__(self, context: ToolContext, network: PrivateNetwork, ask_admin: bool) -> None:
        self._context, self._network, self._ask_admin = context, network, ask_admin
        self._hosts, self._rule = context.agent.sandbox.hosts or (), ProxyRule()
        self._connections: set[asyncio.Task[None]] = set()
        self._server: asyncio.Server | None = None
        self.refused: list[str] = []

    async def start(self) -> dict[str, str]:
        """Returns the variables that send programs here."""
        for host, port in map(host_and_port, self._hosts):
            if host in _LOOPBACK and port:  # some programs use no proxy for the loopback
                await self._network.serve_once(port, partial(_forward, host, port))
        listener = await self._network.listen()
        self._server = await asyncio.start_server(self._accept, sock=listener)
        self._port = listener.getsockname()[1]
        return _variables(self._port)

    def close(self) -> None:
        if self._server:
            self._server.close()
        for each in self._connections:
            each.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= _MAX_CONNECTIONS:
            return writer.close()
        self._connections.add(task := asyncio.create_task(self._serve((reader, writer))))
        task.add_done_callback(self._connections.discard)
        return task.add_done_callback(lambda _: writer.close())

    async def _serve(self, near: Streams) -> None:
        client = h11.Connection(h11.SERVER)
        with suppress(OSError, h11.ProtocolError):  # either end hung up, or spoke no HTTP
            try:
                if isinstance(request := await next_event(client, near[0]), h11.Request):
                    await self._carry(client, request, near)
            except _Refused as refusal:
                send_error(near[1], 403, str(refusal))
            except ToolError as error:
                send_error(near[1], 502, str(error))
            except ValueError:
                send_error(
                    near[1], 400, "This proxy takes CONNECT host:port, or an http:// address."
                )

    async def _carry(self, client: h11.Connection, request: h11.Request, near: Streams) -> None:
        is_tunnel = request.method == b"CONNECT"
        url = URL("https://" * is_tunnel + request.target.decode(), encoded=True)
        host, port = (url.raw_host or "").lower().rstrip("."), url.port or 0
        if "*" in host or not is_host(_entry(host, port)) or (url.scheme == "http") == is_tunnel:
            raise ValueError(host)
        far, upstream = None, None
        if host in (*_LOOPBACK, "0.0.0.0") and port != self._port:
            far = await self._network.dial(port)  # the sandbox's own servers come first
            if far is None and not any(listening_sockets(port)):
                return  # its own is not up yet, and there is nothing to ask an admin for
        if far is None:
            routes = await self._routes(url.scheme, host, port)
            if not is_tunnel and (proxy := routes[0].proxy) and not proxy.is_socks:
                from crewgate.network.tunnels import connect_to_proxy

                # Many proxies allow CONNECT to port 443 only.
                try:
                    far, upstream = await connect_to_proxy(proxy), proxy
                except ConnectionError as error:
                    raise ToolError(str(error)) from None
            else:
                far = await guard.dial(routes, host, port)
        try:
            if is_tunnel:
                near[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                far[1].write(client.trailing_data[0])
                await splice(near, far)
            else:
                await relay_request(client, request, url, near, far, upstream)
        finally:
            far[1].close()

    async def _routes(self, scheme: str, host: str, port: int) -> list[guard.Route]:
        """A wildcard admits public addresses only: whoever owns a name chooses where it points."""
        named = [each for each in self._hosts if "*" not in each]
        if not guard.is_listed(self._hosts, host, port):
            await self._require_permission(host, port)  # before a look-up, which could carry data
            named.append(_entry(host, port))
        try:
            addresses = await guard.look_up(host, port)
        except (OSError, UnicodeError):
            addresses = []
        is_named = guard.is_listed(named, host, port)
        for address in addresses:
            if not (guard.is_public(address) or guard.is_listed(named, address, port)):
                if ip_address(address).is_link_local:  # a cloud keeps its credentials there
                    raise _Refused(f"{host} stands for {address}, which is not listed.")
                if not is_named:
                    await self._require_permission(host, port)
        if proxy := self._rule.for_host(scheme, host, port):
            return [guard.Route(host, proxy)]
        if not addresses:
            raise ToolError(f"the name {host} could not be resolved.")
        return [guard.Route(each, None) for each in addresses]

    async def _require_permission(self, host: str, port: int) -> None:
        entry, store, task = _entry(host, port), self._context.store, self._context.task
        if await store.run(host_requests.use_permission, task, entry):
            return
        if entry not in self.refused and len(self.refused) < _MAX_REFUSED:
            self.refused.append(entry)
            if self._ask_admin:
                await store.run(host_requests.ask, task, entry)
        raise _Refused(f"The sandbox refused {entry}: it is not in `sandbox.network`.")


def _entry(host: str, port: int) -> str:
    """As `sandbox.network` would list it. An address opens one port, never a whole machine."""
    if ":" in host:
        return f"[{host}]:{port}"
    is_address = host == "localhost" or host.rpartition(".")[2][:1].isdigit()
    return host if port in (80, 443) and not is_address else f"{host}:{port}"


async def _forward(
    host: str, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        with suppress(OSError):
            await splice((reader, writer), await asyncio.open_connection(host, port))
    finally:
        writer.close()


def _variables(port: int) -> dict[str, str]:
    names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
    java = " ".join(f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={port}" for s in ("http", "https"))
    return dict.fromkeys(names, f"http://127.0.0.1:{port}") | {
        "NODE_USE_ENV_PROXY": "1",
        "GRADLE_OPTS": java,
        "MAVEN_OPTS": f"{java} -Daether.connector.http.useSystemProperties=true",
    }
