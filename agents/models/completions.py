"""The OpenAI SDK's client, spared two walks over every message and tool."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from httpx2 import URL, Request
from openai import (
    APIConnectionError,
    APIError,
    AsyncOpenAI,
    AuthenticationError,
    NotGiven,
    Omit,
    RequestOptions,
    not_given,
)
from openai.resources.chat import AsyncCompletions
from openai.types.chat import ChatCompletion
from pydantic_core import to_json

from agents.models.call_indexes import ReindexedStream
from agents.models.faults import unsent

_CHAT = "/chat/completions"


class PlainCompletions(AsyncCompletions):
    """The walks look for fields to rename and media to encode, and our bodies are plain JSON."""

    def __init__(self, client: AsyncOpenAI) -> None:
        super().__init__(client)
        self._send = client.post

    async def create(
        self,
        *,
        extra_headers: Any = None,
        extra_body: Any = None,
        timeout: Any = not_given,
        **fields: Any,
    ) -> Any:
        merged = (fields | (extra_body or {})).items()
        body = {name: value for name, value in merged if not isinstance(value, Omit | NotGiven)}
        options: RequestOptions = {
            "headers": extra_headers or {},
            "security": {"bearer_auth": True},
        }
        if not isinstance(timeout, NotGiven):
            options["timeout"] = timeout
        answer: Any = await self._send(
            _CHAT,
            content=to_json(body),
            options=options,
            cast_to=ChatCompletion,
            stream=bool(body.get("stream")),
            stream_cls=ReindexedStream,
        )
        if isinstance(error := getattr(answer, "error", None), dict) and not answer.choices:
            # Raised as the SDK raises the same error in a stream.
            words = str(error.get("message", error))
            raise APIError(words, Request("POST", _CHAT), body=error)
        return answer


@lru_cache(256)
def _url(base: str, path: str) -> str:
    return str(URL(f"{base}/").join(path.lstrip("/")))


class PlainClient(AsyncOpenAI):
    def __init__(self, other_regions: Sequence[str] = (), **options: Any) -> None:
        super().__init__(**options)
        self._regions = [str(self.base_url).rstrip("/"), *other_regions]
        self.chat.completions = PlainCompletions(self)  # type: ignore[misc]

    async def request(self, cast_to: Any, options: Any, **how: Any) -> Any:
        """A key works in only one of a provider's regions. The first that takes it is kept."""
        failures: list[APIError] = []
        for region in self._regions:
            there = options.model_copy(update={"url": _url(region, options.url)})
            try:
                answer = await super().request(cast_to, there, **how)
            except AuthenticationError as error:
                failures.append(error)
            except APIConnectionError as error:
                # A region may be out of reach from here. A request that was sent is not repeated.
                if not unsent(error):
                    raise
                failures.append(error)
            else:
                self._regions = [region]
                return answer
        raise failures[0]

    def platform_headers(self) -> dict[str, str]:
        return {}  # no provider needs to know this machine's system, and each header costs
