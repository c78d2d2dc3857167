"""A private loopback that an agent's commands share with its background processes and the proxy."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from pathlib import Path

from agents.sandbox.limits import threads_under
from agents.sandbox.programs import CANNOT_START, program
from agents.tools.tool import ToolError
from crewgate.phrases import Reason

# Holds the namespace open, and makes sockets in it for the gateway. It ends when the gateway does.
_HOLDER_SCRIPT = """
import os, socket
line = socket.socket(fileno=0)
line.send(b"%d" % os.getpid())
while family := line.recv(1):
    try:
        with socket.socket(family[0]) as made:
            socket.send_fds(line, [b"."], [made.fileno()])
    except OSError:
        line.send(b".")
"""
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_REACHABLE = ("0" * 8, "0100007F", "0" * 32, "0" * 24 + "01000000")  # as /proc/net writes them

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class PrivateNetwork:
    def __init__(self) -> None:
        self._nsenter, bwrap = program("nsenter"), program("bwrap")
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(30)
        options = "--unshare-user --uid 0 --gid 0 --unshare-net --die-with-parent --dev-bind / /"
        with theirs:
            self._holder = subprocess.Popen(
                [bwrap, *options.split(), sys.executable, "-I", "-S", "-c", _HOLDER_SCRIPT],
                stdin=theirs.fileno(),
                stderr=subprocess.DEVNULL,
                env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
                start_new_session=True,
            )
        self._pid = asyncio.create_task(asyncio.to_thread(self._socket.recv, 20))
        self._served: set[int] = set()
        self._servers: list[asyncio.Server] = []

    async def netns_prefix(self) -> list[str]:
        """The start of a command line that runs in this network."""
        pid = (await asyncio.shield(self._pid)).decode()
        if not pid or self._holder.poll() is not None:
            raise ToolError(
                CANNOT_START.reason(
                    why=Reason("no network namespace could be made", "无法创建网络命名空间")
                )
            )
        return [self._nsenter, "--target", pid, "--user", "--net", "--preserve-credentials"]

    async def dial(self, port: int) -> Streams | None:
        await self.netns_prefix()
        for family, address in _LOOPBACKS:
            with suppress(OSError):
                return await connect(self._new_socket(family), address, port)
        return None

    async def listen(self, port: int = 0) -> socket.socket:
        """A listening socket at 127.0.0.1 in this network. The caller closes it."""
        await self.netns_prefix()
        made = self._new_socket(socket.AF_INET)
        try:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            made.bind(("127.0.0.1", port))
            made.listen()
        except BaseException:
            made.close()
            raise
        return made

    async def serve_once(self, port: int, handler: Handler) -> None:
        """Serves the port until the network closes, unless it is taken or cannot be bound."""
        if port not in self._served:
            self._served.add(port)
            with suppress(OSError, OverflowError):
                listener = await self.listen(port)
                self._servers.append(await asyncio.start_server(handler, sock=listener))

    def _new_socket(self, family: socket.AddressFamily) -> socket.socket:
        self._socket.send(bytes([family]))  # answered at once, so not worth a thread
        for descriptor in socket.recv_fds(self._socket, 1, 1)[1]:
            os.set_inheritable(descriptor, False)
            return socket.socket(fileno=descriptor)
        raise OSError("no socket could be made in the sandbox's network")

    def close(self) -> None:
        for server in self._servers:
            server.close()
        self._holder.kill()
        self._holder.wait()
        self._socket.close()


async def connect(made: socket.socket, address: str, port: int) -> Streams:
    try:
        made.setblocking(False)
        made.set_inheritable(False)
        await asyncio.get_running_loop().sock_connect(made, (address, port))
        return await asyncio.open_connection(sock=made)
    except BaseException:
        made.close()
        raise


async def dial_listener(roots: list[int], port: int) -> Streams | None:
    """On the machine's own network: connect only if one of these process trees holds the port."""
    pids = {pid for root in roots for pid in threads_under(root)}
    held = {link for pid in pids for link in _open_files(pid)}
    for family, address, link in listening_sockets(port):
        if link in held:
            with suppress(OSError):
                return await connect(socket.socket(family), address, port)
    return None


def listening_sockets(port: int) -> Iterator[tuple[socket.AddressFamily, str, str]]:
    """Those that the machine's loopback reaches at this port: family, address and name in /proc."""
    for (family, address), table in zip(_LOOPBACKS, ("tcp", "tcp6"), strict=True):
        with suppress(OSError):
            for row in map(str.split, Path("/proc/net", table).read_text().splitlines()[1:]):
                bound, _, number = row[1].partition(":")
                if row[3] == "0A" and int(number, 16) == port and bound in _REACHABLE:
                    yield family, address, f"socket:[{row[9]}]"


def _open_files(pid: int) -> Iterator[str]:
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                yield str(descriptor.readlink())
