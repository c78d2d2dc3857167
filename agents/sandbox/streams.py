"""Copies bytes from one connection to another, for the proxies of the sandbox and the browser."""

import asyncio
from contextlib import suppress

CHUNK = 1 << 16


async def copy_stream(
    source: asyncio.StreamReader, sink: asyncio.StreamWriter, *, half_close: bool = False
) -> None:
    """Closes `sink` at the end. With `half_close`, its peer may still answer after a clean end."""
    with suppress(OSError):
        while chunk := await source.read(CHUNK):
            await send(sink, chunk)
        if half_close and sink.can_write_eof() and not sink.is_closing():
            return sink.write_eof()
    return sink.close()


async def send(sink: asyncio.StreamWriter, data: bytes | None) -> None:
    if sink.is_closing():
        raise ConnectionResetError
    sink.write(data or b"")
    await sink.drain()
