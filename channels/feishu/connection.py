"""Feishu's long connection: a WebSocket that carries lark-oapi's protobuf frames."""

import asyncio
import base64
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlsplit

import aiohttp
import structlog

from channels.feishu.client import Client, as_json
from channels.feishu.events import FeishuParser, ParsedEvent
from channels.feishu.sdk import lark_module
from channels.protocol import Port
from crewgate.errors import CrewgateError
from crewgate.json_reader import read_json
from crewgate.phrases import Reason

log = structlog.get_logger()

Frame = lark_module("ws.pb.pbbp2_pb2").Frame
_CONTROL = 0
_PONG_SECONDS = 10
_PART_SECONDS = 5
_MAX_AT_ONCE = 256
_TOO_MANY_CONNECTIONS = "1000040350"


@dataclass(frozen=True, slots=True)
class _Unacknowledged:
    frame: Any
    parsed: ParsedEvent
    since: float


class LongConnection:
    """Runs one WebSocket until it fails. The gateway then starts another."""

    def __init__(self, client: Client, port: Port, events: FeishuParser) -> None:
        self._client, self._port, self._events = client, port, events
        self._ping_interval, self._answered = 120.0, True
        self._waiting: asyncio.Queue[_Unacknowledged] = asyncio.Queue(4096)
        self._parts: dict[str, tuple[float, dict[int, bytes]]] = {}

    async def run(self) -> None:
        endpoint = await self._client.socket_endpoint()
        self._configure(endpoint.get("ClientConfig") or {})
        service = int(parse_qs(urlsplit(endpoint["URL"]).query)["service_id"][0])
        async with await self._open(endpoint["URL"]) as socket:
            await self._port.connected(self._events.bot)
            work = (self._read(socket), self._commit(socket), self._ping(socket, service))
            tasks = [asyncio.create_task(each) for each in work]
            try:
                await asyncio.gather(*tasks)
            finally:
                for task in tasks:
                    task.cancel()

    async def _open(self, url: str) -> aiohttp.ClientWebSocketResponse:
        try:
            timeout = aiohttp.ClientWSTimeout(ws_close=1)
            return await self._client.session.ws_connect(url, timeout=timeout)
        except aiohttp.WSServerHandshakeError as error:  # its own text holds the URL's ticket
            headers: Mapping[str, str] = error.headers or {}
            reason = Reason.quoted(headers.get("handshake-msg") or f"HTTP {error.status}")
            if headers.get("handshake-autherrcode") == _TOO_MANY_CONNECTIONS:
                reason = Reason(
                    "this app has 50 connections already; stop its other programs",
                    "这个应用已有 50 个连接，请停掉使用它的其他程序",
                )
            raise CrewgateError(
                Reason(f"Feishu refused the connection: {reason}", f"飞书拒绝了连接：{reason.zh}")
            ) from None

    def _configure(self, config: Mapping[str, Any]) -> None:
        self._ping_interval = config.get("PingInterval") or self._ping_interval

    async def _ping(self, socket: aiohttp.ClientWebSocketResponse, service: int) -> None:
        ping = Frame(SeqID=0, LogID=0, service=service, method=_CONTROL)
        ping.headers.add(key="type", value="ping")
        while True:
            timeout = min(_PONG_SECONDS, 2 * self._ping_interval)
            await socket.send_bytes(ping.SerializeToString())
            await asyncio.sleep(timeout)
            if not (self._answered or self._waiting.full()):  # when it is full, nothing is read
                raise CrewgateError(Reason("Feishu stopped answering pings", "飞书不再响应心跳"))
            self._answered = False
            await asyncio.sleep(max(self._ping_interval - timeout, 0))

    async def _read(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        while True:
            message, self._answered = await socket.receive(), True
            if message.type is aiohttp.WSMsgType.TEXT:
                continue
            if message.type is not aiohttp.WSMsgType.BINARY:
                raise CrewgateError(Reason("Feishu closed the connection", "飞书关闭了连接"))
            try:
                entry = self._decode(message.data)
            except Exception as error:
                log.warning("dropped an unreadable frame", reason=type(error).__name__)
                continue
            if entry:
                await self._waiting.put(entry)

    def _decode(self, data: bytes) -> _Unacknowledged | None:
        frame, now = Frame.FromString(data), time.monotonic()
        headers = {each.key: each.value for each in frame.headers}
        if frame.method == _CONTROL:
            self._configure(read_json(frame.payload or "{}"))
            return _Unacknowledged(None, ParsedEvent(), now)  # no event, but the socket is alive
        if (payload := self._reassemble(headers, frame.payload, now)) is None:
            return None
        try:
            return _Unacknowledged(frame, self._events.read(read_json(payload, prune=True)), now)
        except ValueError:
            return _Unacknowledged(frame, ParsedEvent(), now)

    def _reassemble(self, headers: Mapping[str, str], part: bytes, now: float) -> bytes | None:
        if (count := int(headers.get("sum", 1))) <= 1:
            return part
        self._parts = {k: held for k, held in self._parts.items() if now - held[0] < _PART_SECONDS}
        _, parts = self._parts.pop(headers["message_id"], (now, {}))
        parts[int(headers["seq"])] = part
        if len(parts) == count:
            return b"".join(parts[index] for index in range(count))
        self._parts[headers["message_id"]] = (now, parts)
        return None

    async def _commit(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        """Commits the waiting events together and in order, then acknowledges them."""
        while True:
            batch = [await self._waiting.get()]
            while len(batch) < _MAX_AT_ONCE and not self._waiting.empty():
                batch.append(self._waiting.get_nowait())
            try:
                await self._events.accept(*(each.parsed for each in batch))
                code = 200
            except Exception as error:
                log.warning("left events for Feishu to send again", reason=type(error).__name__)
                code = 500
            for each in batch:
                if each.frame is not None:
                    await socket.send_bytes(_acknowledgement(each, code))


def _acknowledgement(entry: _Unacknowledged, code: int) -> bytes:
    answer: dict[str, Any] = {"code": code}
    if entry.parsed.answer and code == 200:
        answer["data"] = base64.b64encode(as_json(entry.parsed.answer).encode()).decode()
    frame = entry.frame
    frame.headers.add(key="biz_rt", value=str(round(1000 * (time.monotonic() - entry.since))))
    frame.payload = as_json(answer).encode()
    return bytes(frame.SerializeToString())
