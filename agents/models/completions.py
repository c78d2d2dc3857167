"""The OpenAI SDK's client, spared two walks over every message and tool."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from httpx2 import URL, AsyncClient, Request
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
from agents.models.deltas import joined
from agents.models.faults import unsent
from agents.models.shortcut import ShortcutTransport

_CHAT = "/chat/completions"
_ABSENT = (Omit, NotGiven)


class PlainCompletions(AsyncCompletions):
    """The walks look for fields to rename and media to encode, and our bodies are plain JSON."""

    def __init__(self, client: AsyncOpenAI, transport: ShortcutTransport) -> None:
        super().__init__(client)
        self._sdk, self._transport = client, transport

    async def create(
        self,
        *,
        extra_headers: Any = None,
        extra_body: Any = None,
        timeout: Any = not_given,
        **fields: Any,
    ) -> Any:
        merged = (fields | (extra_body or {})).items()
        body = {name: value for name, value in merged if type(value) not in _ABSENT}
        content, stream = to_json(body), bool(body.get("stream"))
        options: RequestOptions = {
            "headers": extra_headers or {},
            "security": {"bearer_auth": True},
        }
        if not isinstance(timeout, NotGiven):
            options["timeout"] = timeout
        through_sdk = partial(
            self._sdk.post,
            _CHAT,
            content=content,
            options=options,
            cast_to=ChatCompletion,
            stream=stream,
            stream_cls=ReindexedStream,
        )
        answer = await self._transport.chat(self._sdk, repr(options), content, stream, through_sdk)
        has_choices = getattr(answer, "choices", None)
        if not has_choices and isinstance(error := getattr(answer, "error", None), dict):
            # Raised as the SDK raises the same error in a stream.
            words = str(error.get("message", error))
            raise APIError(words, Request("POST", _CHAT), body=error)
        return answer


@lru_cache(256)
def _url(base: str, path: str) -> str:
    return str(URL(f"{base}/").join(path.lstrip("/")))


class PlainClient(AsyncOpenAI):
    def __init__(self, other_regions: Sequence[str] = (), **options: Any) -> None:
        transport = ShortcutTransport(joined)
        http = AsyncClient(transport=transport, follow_redirects=True)
        super().__init__(http_client=http, **options)
        self._regions = [str(self.base_url).rstrip("/"), *other_regions]
        self.chat.completions = PlainCompletions(self, transport)  # type: ignore[misc]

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
