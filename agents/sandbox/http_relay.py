"""Carries a proxy's connection: one plain HTTP request, or a tunnel's bytes."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from http import HTTPStatus

import h11
from yarl import URL

from agents.sandbox.network import Streams
from agents.sandbox.streams import CHUNK, copy_stream, send
from crewgate.network.proxies import Proxy

_FOR_ONE_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")


async def next_event(connection: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await reader.read(CHUNK))
    return event


def send_error(writer: asyncio.StreamWriter, status: int, text: str) -> None:
    body = f"{text}\n".encode()
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nConnection: close\r\n"
    writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)


async def splice(near: Streams, far: Streams) -> None:
    """Copies both ways until the far end is done. The near end may finish sending first."""
    sending = asyncio.create_task(copy_stream(near[0], far[1], half_close=True))
    try:
        await copy_stream(far[0], near[1], half_close=True)
    finally:
        sending.cancel()
        far[1].close()


async def relay_request(
    client: h11.Connection,
    request: h11.Request,
    url: URL,
    near: Streams,
    far: Streams,
    upstream: Proxy | None,
) -> None:
    """Nothing after this request is passed on, since an `upstream` would carry it to any host."""
    host = url.host_port_subcomponent or ""
    headers = [(b"Host", host.encode()), *_end_to_end(request.headers.raw_items(), b"host")]
    target = f"http://{host}" * bool(upstream) + url.raw_path_qs
    if upstream and upstream.user:
        from aiohttp import encode_basic_auth

        login = encode_basic_auth(upstream.user, upstream.password)
        headers.append((b"Proxy-Authorization", login.encode()))
    server = h11.Connection(h11.CLIENT)
    head = h11.Request(method=request.method, target=target, headers=headers)
    await send(far[1], server.send(head))

    async def send_body() -> None:
        with suppress(OSError, h11.ProtocolError):
            while isinstance(part := await next_event(client, near[0]), h11.Data):
                await send(far[1], server.send(part))
            await send(far[1], server.send(h11.EndOfMessage()))

    sending = asyncio.create_task(send_body())
    try:
        while True:
            event = await next_event(server, far[0])
            if isinstance(event, h11.Response):
                kept = _end_to_end(event.headers.raw_items())
                event = h11.Response(
                    status_code=event.status_code, headers=kept, reason=event.reason
                )
            if not isinstance(event, h11.Event):
                return
            await send(near[1], client.send(event))
            if isinstance(event, h11.EndOfMessage | h11.ConnectionClosed):
                return
    finally:
        sending.cancel()


def _end_to_end(headers: Iterable[tuple[bytes, bytes]], *also: bytes) -> list[tuple[bytes, bytes]]:
    dropped = (*_FOR_ONE_HOP, b"upgrade", *also)
    return [
        *(each for each in headers if each[0].lower() not in dropped),
        (b"Connection", b"close"),
    ]
