"""Carries one request to the provider, and its answer back to the program."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import httpx2
from aiohttp import web
from pydantic_ai import exceptions as errors
from pydantic_core import to_json

from agents.coding.proxy.answers import AnswerReader, provider_error, whole_events
from agents.coding.proxy.requests import MESSAGES, ProgramRequest
from agents.models.faults import StreamTimeout, unsent
from agents.models.providers import Endpoint
from crewgate.phrases import Reason

_PASSED_ON = ("anthropic-beta", "anthropic-version", "openai-beta")
_USAGE_SECONDS = 5.0  # from an answer's last word to the end of its stream
_SHORTEST_KEY = 12  # a stand-in such as "ollama" is also a word


class ProgramLeft(Exception):
    """It closed the connection before the answer was whole."""


def error_response(status: int, message: str, code: str = "") -> web.Response:
    """In a form that the clients of all three APIs read. Most of them never retry a 400."""
    error = {"type": "invalid_request_error", "message": message, "code": code or None}
    body = {"type": "error", "error": error}
    return web.json_response(body, status=status, headers={"x-should-retry": "false"})


class Relay:
    """The end of an answer is held back until `finish`, so that the call is settled first."""

    def __init__(self, http: web.Request, request: ProgramRequest, endpoint: Endpoint) -> None:
        self.request, self.reader = request, AnswerReader()
        self.refusal = ""  # the provider's own words, from which a program may know what to do
        self._http, self._endpoint = http, endpoint
        self._stream: web.StreamResponse | None = None
        self._held = b""
        secrets = (endpoint.api_key, *endpoint.headers.values())
        self._secrets = [each.encode() for each in secrets if len(each) >= _SHORTEST_KEY]

    @property
    def has_sent(self) -> bool:
        return self._stream is not None

    async def run(self, client: Any, limit: int, on_progress: Callable[[], None]) -> None:
        """`client` is the provider's SDK client, which knows its key, headers and regions."""
        self.reader, self._held, api = AnswerReader(), b"", self.request.api
        given: Mapping[str, str] = self._http.headers
        options: dict[str, Any] = {"headers": {n: given[n] for n in _PASSED_ON if n in given}}
        if api is not MESSAGES:
            options["security"] = {"bearer_auth": True}
        with self._as_model_errors():
            answer: httpx2.Response = await client.post(
                "/v1" * (api is MESSAGES) + api.path,
                cast_to=httpx2.Response,
                content=self.request.encoded(limit),
                options=options,
                stream=True,
            )
            try:
                if "text/event-stream" in answer.headers.get("content-type", ""):
                    await self._pass_events(answer, on_progress)
                else:
                    self._held = await answer.aread()
                    self.reader.read_whole(self._held)
                    on_progress()
            finally:
                await answer.aclose()

    async def finish(self) -> web.StreamResponse:
        whole = web.Response(body=self._without_key(self._held), content_type="application/json")
        with suppress(ConnectionError):
            if self._stream is not None:
                await self._stream.write_eof(self._without_key(self._held))
            else:
                await whole.prepare(self._http)
                await whole.write_eof()
        return whole if self._stream is None else self._stream

    async def fail(self, status: int, message: str, code: str = "") -> web.StreamResponse:
        if self._stream is None:
            return error_response(status, message, code)
        error = {"type": "invalid_request_error", "message": message, "code": code or None}
        self._held = b"event: error\ndata: %b\n\n" % to_json({"type": "error", "error": error})
        return await self.finish()

    async def _pass_events(self, answer: httpx2.Response, on_progress: Callable[[], None]) -> None:
        reader = self.reader
        try:
            async with asyncio.timeout(None) as deadline:
                async for events in whole_events(answer.aiter_bytes()):
                    for event in events:
                        if not (reader.read_event(event) and self.request.hides_usage):
                            self._held += event + b"\n\n"
                    if reader.has_begun:
                        on_progress()
                        await self._send(b"" if reader.has_ended else self._take_held())
                    if reader.has_ended and deadline.when() is None:
                        deadline.reschedule(asyncio.get_running_loop().time() + _USAGE_SECONDS)
        except (TimeoutError, httpx2.TransportError):
            if not reader.has_ended:
                raise
        if not reader.has_ended:
            raise errors.ModelConnectionError("", "the stream broke off")

    def _take_held(self) -> bytes:
        held, self._held = self._held, b""
        return held

    async def _send(self, data: bytes) -> None:
        try:
            if self._stream is None:
                self._stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
                await self._stream.prepare(self._http)
            if data:
                await self._stream.write(self._without_key(data))
        except ConnectionError:
            if not self.reader.has_ended:
                raise ProgramLeft from None

    def _without_key(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, b"***")
        return data

    @contextmanager
    def _as_model_errors(self) -> Iterator[None]:
        """The two SDKs' errors share no class, only their fields."""
        try:
            yield
        except Exception as error:
            if isinstance(response := getattr(error, "response", None), httpx2.Response):
                body = getattr(error, "body", None)
                inner = body.get("error", body) if isinstance(body, dict) else None
                words = inner.get("message") if isinstance(inner, dict) else None
                self.refusal = self._endpoint.without_secrets(str(words or ""))
                raise provider_error(response.status_code, body, response.headers) from None
            cause = error if isinstance(error, httpx2.TransportError) else error.__cause__
            if unsent(error) or not isinstance(cause, httpx2.TransportError):
                raise
            if isinstance(cause, httpx2.TimeoutException):
                reason = Reason("the provider fell silent", "模型服务商长时间没有响应")
                raise StreamTimeout(reason) from None
            raise errors.ModelConnectionError("", str(cause)) from None
