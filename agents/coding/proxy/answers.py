"""Reads a provider's answer as it passes: its usage, its end, and any error in it."""

from collections.abc import AsyncIterator, Mapping
from typing import Any

from pydantic_ai import exceptions as errors
from pydantic_core import from_json

from agents.budget.prices import TokenUsage

_ENDINGS = ("message_delta", "message_stop", "response.completed", "response.incomplete")
_HOLDERS = ("choices", "delta", "message", "content", "content_block", "response", "output", "item")
_NO_CREDIT = ("insufficient_quota", "exceeded_current_quota", "billing_error", "credit balance")
_STATUS_IN_STREAM = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


def provider_error(
    status: int, body: object, headers: Mapping[str, str] | None = None
) -> errors.ModelHTTPError:
    """As pydantic-ai would raise it, so that `fault_of` judges it like any other."""
    category: type[errors.ModelQuotaExceededError | errors.ModelAuthenticationError] | None = None
    if status == 402 or any(words in str(body) for words in _NO_CREDIT):
        category = errors.ModelQuotaExceededError
    elif status in (401, 403):
        category = errors.ModelAuthenticationError
    return errors.ModelHTTPError.for_category(
        category, status_code=status, model_name="", body=body, headers=headers
    )


async def whole_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    """The server-sent events that each read completes."""
    rest = b""
    async for chunk in chunks:
        *events, rest = (rest + chunk).replace(b"\r\n", b"\n").split(b"\n\n")
        if events:
            yield events
    if rest.strip():
        yield [rest.rstrip()]


class AnswerReader:
    """The three APIs name their fields apart, so one reader serves them all."""

    def __init__(self) -> None:
        self.has_begun = self.has_ended = self.calls_tools = False
        self.written = 0  # about how many bytes the model wrote
        self._usage: dict[str, Any] = {}

    def read_event(self, event: bytes) -> bool:
        """Returns whether it brings nothing but usage. Raises the error that it reports."""
        data = b"\n".join(line[5:] for line in event.split(b"\n") if line.startswith(b"data:"))
        try:
            fields = from_json(data)
        except ValueError:
            self.has_ended |= self.has_begun and data.strip() == b"[DONE]"
            return False
        if not isinstance(fields, dict):
            return False
        self._read(fields)
        self.has_begun = True
        self.has_ended |= fields.get("type") in _ENDINGS
        self.written += _text_size(fields.get("delta"))
        for choice in choices if isinstance(choices := fields.get("choices"), list) else ():
            if isinstance(choice, dict):
                self.has_ended |= bool(choice.get("finish_reason"))
                self.written += _text_size(choice.get("delta"))
        return choices == [] and bool(fields.get("usage"))

    def read_whole(self, body: bytes) -> None:
        try:
            fields = from_json(body)
        except ValueError:
            fields = None
        if not isinstance(fields, dict):
            raise errors.ModelInvalidResponseError("", "not a JSON object")
        self._read(fields)
        self.has_begun = self.has_ended = True
        self.written = _text_size([fields.get(each) for each in ("choices", "content", "output")])

    def _read(self, fields: dict[str, Any]) -> None:
        self.calls_tools = self.calls_tools or _has_a_call(fields)
        for each in (fields, fields.get("message"), fields.get("response")):
            if not isinstance(each, dict):
                continue
            if isinstance(usage := each.get("usage"), dict):
                self._usage |= {name: count for name, count in usage.items() if count}
            if error := each.get("error") or (each.get("type") == "error" and each):
                names = (error.get("code"), error.get("type")) if isinstance(error, dict) else ()
                statuses = (n if type(n) is int else _STATUS_IN_STREAM.get(str(n)) for n in names)
                status = next((s for s in statuses if s and 400 <= s < 600), 500)
                raise provider_error(status, {"error": error})

    @property
    def usage(self) -> TokenUsage:
        """Zero where the provider has not said."""
        read, write = map(self._count, ("cache_read_input_tokens", "cache_creation_input_tokens"))
        # Anthropic's count of input leaves out the cache, and OpenAI's includes it.
        given = self._count("prompt_tokens") or self._count("input_tokens") + read + write
        made = self._count("completion_tokens") or self._count("output_tokens")
        read = read or self._count("prompt_cache_hit_tokens")
        for details in ("prompt_tokens_details", "input_tokens_details"):
            read = read or self._count(details, "cached_tokens")
            write = write or self._count(details, "cache_write_tokens")
        # Gemini counts its reasoning only in the total.
        return TokenUsage(given, max(made, self._count("total_tokens") - given), read, write)

    @property
    def dollars(self) -> float | None:
        """OpenRouter says what it charged."""
        cost = self._usage.get("cost")
        return float(cost) if isinstance(cost, int | float) and cost > 0 else None

    def _count(self, *path: str) -> int:
        value: Any = self._usage
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        return max(value, 0) if isinstance(value, int) else 0


def _has_a_call(value: object) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(_has_a_call, value))
    is_one = value.get("tool_calls") or str(value.get("type")).endswith(("tool_use", "_call"))
    return bool(is_one) or any(_has_a_call(value[each]) for each in _HOLDERS if each in value)


def _text_size(value: object) -> int:
    if isinstance(value, dict):
        return sum(_text_size(each) for name, each in value.items() if name not in ("type", "role"))
    if isinstance(value, list):
        return sum(map(_text_size, value))
    return len(value.encode(errors="replace")) if isinstance(value, str) else 0
