"""A SOCKS5 server through which one browser session, or a proxied fetch, makes every connection.

Pages, redirects, subresources, workers and WebSockets all pass here by name, so one check
covers them, and the connection goes to the very address that was checked.
"""

import asyncio
from collections.abc import Awaitable, Callable
from ipaddress import ip_address

from agents.sandbox.network import Streams
from agents.sandbox.streams import copy_stream
from agents.tools.tool import ToolError

Dial = Callable[[str, int], Awaitable[Streams]]

_NO_AUTHENTICATION = b"\x05\x00"
_GRANTED = b"\x05\x00\x00\x01" + bytes(6)
_REFUSED = b"\x05\x02\x00\x01" + bytes(6)
_BY_NAME, _IPV4 = 3, 1


class SocksProxy:
    def __init__(self, dial: Dial, on_refusal: Callable[[str], None]) -> None:
        self._dial, self._on_refusal = dial, on_refusal
        self._open: set[asyncio.StreamWriter] = set()

    async def start(self) -> str:
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def close(self) -> None:
        self._server.close()
        for writer in self._open:
            writer.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ends = [writer]
        self._open.add(writer)
        try:
            far_reader, far_writer = await self._dial(*await _destination(reader, writer))
            ends.append(far_writer)
            self._open.add(far_writer)
            writer.write(_GRANTED)
            await asyncio.gather(copy_stream(reader, far_writer), copy_stream(far_reader, writer))
        except ToolError as error:
            self._on_refusal(str(error))
            if not writer.is_closing():
                writer.write(_REFUSED)
        except (OSError, EOFError, ValueError):
            pass  # the browser hung up
        finally:
            self._open.difference_update(ends)
            for end in ends:
                end.close()


async def _destination(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> tuple[str, int]:
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(_NO_AUTHENTICATION)
    *_, form = await reader.readexactly(4)
    if form == _BY_NAME:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode()
    else:
        host = str(ip_address(await reader.readexactly(4 if form == _IPV4 else 16)))
    return host, int.from_bytes(await reader.readexactly(2))
