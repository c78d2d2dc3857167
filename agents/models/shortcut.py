"""Sends chat requests past the OpenAI SDK and httpx2, which cost more than the rest of a call.

The SDK makes the first request, and later ones reuse its address and headers. Only a plain, good
answer is read here. Any other is handed to the SDK, as the answer to the request that it then
builds, so errors, redirects and cookies are dealt with in one place and nothing is sent twice.
"""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx2
from openai import AsyncOpenAI
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic import ValidationError

from agents.models.call_indexes import ReindexedStream
from crewgate.network.transport import Envelope, Transport, as_httpx_errors


@dataclass(slots=True)
class _HandOver:
    """Goes with a call through the SDK, as far as its first request."""

    options: Hashable
    outcome: httpx2.Response | httpx2.RequestError | None  # None if nothing has been sent


_HAND_OVER: ContextVar[_HandOver | None] = ContextVar("hand over", default=None)


class ShortcutTransport(Transport):
    def __init__(self, edit: Callable[[bytes], bytes]) -> None:
        super().__init__(edit)
        self._envelopes: dict[Hashable, Envelope] = {}

    async def chat(
        self,
        client: AsyncOpenAI,
        options: Hashable,
        body: bytes,
        stream: bool,
        through_sdk: Callable[[], Awaitable[Any]],
    ) -> Any:
        """`options` stands for all that may change a request's headers or time limits."""
        outcome: httpx2.Response | httpx2.RequestError | None = None
        if envelope := self._envelopes.get(options):
            try:
                answer = await self._ask(client, envelope, body, stream)
            except httpx2.RequestError as error:
                outcome = error
            else:
                if not isinstance(answer, httpx2.Response):
                    return answer
                outcome = answer
            self._envelopes.pop(options, None)
        token = _HAND_OVER.set(_HandOver(options, outcome))
        try:
            return await through_sdk()
        finally:
            _HAND_OVER.reset(token)

    async def _ask(
        self, client: AsyncOpenAI, envelope: Envelope, body: bytes, stream: bool
    ) -> ChatCompletion | ReindexedStream | httpx2.Response:
        response = await self.send(envelope, body)
        expected = "text/event-stream" if stream else "application/json"
        if not _is_plain(response.status, response.headers) or response.content_type != expected:
            return self.for_httpx(response)
        if stream:
            events = self.for_httpx(response)
            events.request = httpx2.Request(envelope.method, str(envelope.url))
            return ReindexedStream(cast_to=ChatCompletionChunk, response=events, client=client)
        if "content-encoding" in response.headers:
            content = await self.for_httpx(response).aread()
        else:
            with as_httpx_errors():
                content = await response.read()
        with suppress(ValidationError):
            return ChatCompletion.model_validate_json(content, strict=True)
        return httpx2.Response(200, headers={"content-type": expected}, content=content)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if (handed := _HAND_OVER.get()) is None:
            return await super().handle_async_request(request)
        _HAND_OVER.set(None)
        if isinstance(handed.outcome, Exception):
            raise handed.outcome
        response = handed.outcome or await super().handle_async_request(request)
        if _is_plain(response.status_code, response.headers):
            self._envelopes[handed.options] = Envelope.of(request)
        return response


def _is_plain(status: int, headers: Mapping[str, str]) -> bool:
    return status == 200 and "set-cookie" not in headers
