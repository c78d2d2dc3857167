"""The OpenAI SDK's client, spared two walks over every message and tool."""

from functools import cached_property
from typing import Any

from httpx2 import Request
from openai import APIError, AsyncOpenAI, AsyncStream, NotGiven, Omit, RequestOptions, not_given
from openai.resources.chat import AsyncCompletions
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from pydantic_core import to_json

from agents.models.deltas import JoiningDecoder


class PlainCompletions(AsyncCompletions):
    """The walks look for fields to rename and media to encode, and our bodies are plain JSON."""

    @cached_property
    def _url(self) -> str:
        return str(self._client.base_url.join("chat/completions"))

    async def create(
        self,
        *,
        extra_headers: Any = None,
        extra_body: Any = None,
        timeout: Any = not_given,
        **fields: Any,
    ) -> Any:
        given = (fields | (extra_body or {})).items()
        body = {name: value for name, value in given if not isinstance(value, Omit | NotGiven)}
        options: RequestOptions = {
            "headers": extra_headers or {},
            "security": {"bearer_auth": True},
        }
        if not isinstance(timeout, NotGiven):
            options["timeout"] = timeout
        answer: Any = await self._client.post(
            self._url,
            content=to_json(body),
            options=options,
            cast_to=ChatCompletion,
            stream=bool(body.get("stream")),
            stream_cls=AsyncStream[ChatCompletionChunk],
        )
        if isinstance(error := getattr(answer, "error", None), dict) and not answer.choices:
            # Raised as the SDK raises the same error in a stream.
            words = str(error.get("message", error))
            raise APIError(words, Request("POST", self._url), body=error)
        return answer


class PlainClient(AsyncOpenAI):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.chat.completions = PlainCompletions(self)  # type: ignore[misc]

    def platform_headers(self) -> dict[str, str]:
        return {}  # no provider needs to know this machine's system, and each header costs

    def _make_sse_decoder(self) -> Any:
        return JoiningDecoder(super()._make_sse_decoder())
