"""Keeps a session on Discord's Gateway.

Discord has no acknowledgements, but a resumed session replays every event after the sequence number
that we give. So the number moves only once an event is handled, which discord.py cannot do.
"""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass
from functools import partial
from typing import Any

import aiohttp
import discord
from discord.gateway import DiscordWebSocket as Op
from discord.http import INTERNAL_API_VERSION

from channels import http
from channels.discord.client import BAD_TOKEN, Client
from channels.incoming import Json
from channels.protocol import Port
from channels.sockets import batches
from crewgate.errors import CrewgateError
from crewgate.json_reader import read_json
from crewgate.phrases import Reason

NEEDS_INTENT = Reason(
    "turn on Message Content Intent on the application's Bot page",
    "请在应用的 Bot 页面开启“Message Content Intent”",
)

_INTENTS = discord.Intents(guilds=True, messages=True, message_content=True).value
_KEEP_SESSION = 4000  # closing with 1000 would end it
_SESSION_OVER = {4007, 4009}
_FATAL = {
    4004: BAD_TOKEN,
    4014: NEEDS_INTENT,
    4011: Reason(
        "the bot is in too many servers for one shard", "机器人加入的服务器太多，超出单个分片的上限"
    ),
}
_AFTER_FATAL = 120.0  # Discord resets the token of a bot that starts 1000 sessions in a day
_HELLO_SECONDS = 30

# Takes (name, data) pairs, and returns whether any was a message.
Handler = Callable[[Sequence[tuple[str, Any]]], Awaitable[bool]]


@dataclass
class _ResumeState:
    id: str
    url: str
    sequence: int


class DiscordSocket:
    def __init__(self, client: Client, token: str, port: Port) -> None:
        self._client, self._token, self._port = client, token, port
        self._session: _ResumeState | None = None
        self._not_before = 0.0

    @property
    def session_id(self) -> str:
        return self._session.id if self._session else ""

    async def run(self, handle: Handler) -> None:
        await asyncio.sleep(self._not_before - time.monotonic())
        stored = json.loads(await self._port.recall("session") or "null")
        self._session = _ResumeState(*stored) if stored else None
        while True:
            try:
                socket = await self._connect()
                try:
                    await self._receive(socket, handle)
                finally:
                    await socket.close(code=_KEEP_SESSION)
            except http.NETWORK_ERRORS as error:
                raise http.network_failure("Discord", error) from None

    async def _connect(self) -> aiohttp.ClientWebSocketResponse:
        query = {"v": str(INTERNAL_API_VERSION), "encoding": "json"}
        connect = partial(self._client.session.ws_connect, params=query, max_msg_size=0)
        if self._session:
            with suppress(*http.NETWORK_ERRORS):  # the session's own address may be gone for good
                return await connect(self._session.url)
        return await connect((await self._client.call("GET", "/gateway/bot"))["url"])

    async def _receive(self, socket: aiohttp.ClientWebSocketResponse, handle: Handler) -> None:
        """Returns when Discord asks for a fresh connection."""
        pinger: asyncio.Task[None] | None = None
        timeout: float = _HELLO_SECONDS
        try:
            async with batches(socket) as take:
                while frames := await asyncio.wait_for(take(), timeout):
                    messages = [read_json(frame, prune=True) for frame in frames]
                    if events := [each for each in messages if each["op"] == Op.DISPATCH]:
                        await self._dispatch(events, handle)
                    for message in messages:
                        match message["op"]:
                            case Op.HELLO:
                                interval = message["d"]["heartbeat_interval"] / 1000
                                timeout = 2 * interval + 5  # each beat is answered
                                await socket.send_json(self._resume_or_identify())
                                pinger = asyncio.create_task(self._ping_loop(socket, interval))
                            case Op.HEARTBEAT:
                                await self._ping(socket)
                            case Op.RECONNECT:
                                return
                            case Op.INVALIDATE_SESSION:
                                await self._save_session(self._session if message["d"] else None)
                                raise CrewgateError(
                                    Reason("Discord ended the session", "Discord 结束了会话")
                                )
        finally:
            if pinger:
                pinger.cancel()
                await asyncio.gather(pinger, return_exceptions=True)
        if (code := socket.close_code) in _SESSION_OVER:
            await self._save_session(None)
        if code in _FATAL:
            self._not_before = time.monotonic() + _AFTER_FATAL
        raise CrewgateError(
            _FATAL.get(
                code or 0,
                Reason(
                    f"the connection to Discord was lost ({code})",
                    f"与 Discord 的连接已断开（{code}）",
                ),
            )
        )

    def _resume_or_identify(self) -> dict[str, Any]:
        if session := self._session:
            resume = {"token": self._token, "session_id": session.id, "seq": session.sequence}
            return {"op": Op.RESUME, "d": resume}
        client = {"os": sys.platform, "browser": "crewgate", "device": "crewgate"}
        identify = {"token": self._token, "intents": _INTENTS, "properties": client}
        return {"op": Op.IDENTIFY, "d": identify}

    async def _dispatch(self, events: Sequence[Json], handle: Handler) -> None:
        for event in events:
            if event["t"] == "READY":
                ready = event["d"]
                session = _ResumeState(ready["session_id"], ready["resume_gateway_url"], event["s"])
                await self._save_session(session)
        had_messages = await handle([(event["t"], event["d"]) for event in events])
        if self._session:
            self._session.sequence = events[-1]["s"]
            if had_messages:
                await self._save_session(self._session)

    async def _save_session(self, session: _ResumeState | None) -> None:
        """Stores the session, so that a quick restart can resume it and miss nothing."""
        self._session = session
        await self._port.remember("session", json.dumps(session and astuple(session)))

    async def _ping_loop(self, socket: aiohttp.ClientWebSocketResponse, every: float) -> None:
        while True:
            await asyncio.sleep(every)
            await self._ping(socket)

    async def _ping(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        await socket.send_json({"op": Op.HEARTBEAT, "d": self._session and self._session.sequence})
