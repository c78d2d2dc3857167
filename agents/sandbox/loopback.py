"""A sandbox's loopback: what the gateway serves there, and how a command joins it."""

import socket
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from agents.sandbox.network import PrivateNetwork
from agents.tools.tool import ToolContext


@dataclass(frozen=True, slots=True)
class Loopback:
    """Give it to `launch`. Without a private network, it is the machine's own loopback."""

    network: PrivateNetwork | None = None
    netns_prefix: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)  # sends programs to the proxy
    refused: list[str] = field(default_factory=list)  # so far, as entries of `sandbox.network`

    async def listen(self, port: int = 0) -> socket.socket:
        """A listening socket that commands reach at 127.0.0.1. The caller serves and closes it."""
        if self.network:
            return await self.network.listen(port)
        return socket.create_server(("127.0.0.1", port))


@asynccontextmanager
async def open_loopback(
    context: ToolContext, network: PrivateNetwork | None, *, ask_admin: bool = True
) -> AsyncIterator[Loopback]:
    """Serves the proxy on `network`, if the agent's `sandbox.network` lists hosts."""
    prefix = await network.netns_prefix() if network else ()
    if network is None or context.agent.sandbox.hosts is None:
        yield Loopback(network, prefix)
        return
    from agents.sandbox.host_proxy import HostProxy

    proxy = HostProxy(context, network, ask_admin)
    try:
        yield Loopback(network, prefix, await proxy.start(), proxy.refused)
    finally:
        proxy.close()
