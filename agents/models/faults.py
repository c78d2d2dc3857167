"""Reads a failed model call: what to say of it, and what may help."""

import re
from dataclasses import dataclass
from typing import Literal

from pydantic_ai import exceptions as errors
from pydantic_ai.messages import ModelResponse

from agents.models.providers import Endpoint
from agents.models.reasoning import visible_text
from crewgate.errors import TaskFailed

_TOO_LONG = re.compile(
    r"prompt is too long|context[ _](window|length|size)|exceeded model token limit"
    r"|range of input length|input token count.*exceeds|prompt exceeds max length"
    r"|exceed max message tokens",
    re.IGNORECASE,
)
_ABOUT_STREAMS = re.compile(r"(?<![a-z])stream", re.IGNORECASE)
_ABOUT_LENGTH = re.compile(r"max_(?:completion_|output_|new_)?tokens", re.IGNORECASE)
_HOPELESS = (
    errors.ModelRequestRejectedError,
    errors.ContentFilterError,
    errors.UserError,
    TaskFailed,
)


class Silence(Exception):
    """The model did not begin, or go on, in the time that it was given."""


@dataclass(frozen=True, slots=True)
class Fault:
    reason: str  # one line, without secrets
    kind: Literal["passing", "lasting", "overflow", "unusable"]
    wait: float = 0.0  # the provider's Retry-After
    billable: bool = False  # the provider may have done the work, so the call is charged
    empty: bool = False  # it said yes, and sent nothing
    refused: bool = False  # it objects to something in this request
    account: bool = False  # it refuses the key, or the credit is used up

    @property
    def unavailable(self) -> bool:
        """Away, throttled, out of credit or refusing the key: no other request would do better."""
        return self.kind == "passing" or self.account

    @property
    def blames_streaming(self) -> bool:
        """Some servers cannot stream, or not with usage; some Qwen models can only stream."""
        return bool(_ABOUT_STREAMS.search(self.reason)) and (self.refused or self.empty)

    def blames_length(self, max_tokens: int) -> bool:
        """Servers name the field, or quote its value."""
        words = self.reason
        return self.refused and bool(
            _ABOUT_LENGTH.search(words) or re.search(rf"\b{max_tokens}\b", words)
        )

    @property
    def may_blame_images(self) -> bool:
        """Refusals of images share no code or wording, and some come as a server's error."""
        return self.refused or "image" in self.reason.lower()


def fault_of(error: Exception, where: Endpoint) -> Fault:
    said = _words_of(error)
    reason = " ".join(where.without_secrets(said).split())[:200]
    if isinstance(error, errors.ModelAuthenticationError):
        # Its own words often quote a part of the key.
        status = getattr(error, "status_code", 401)
        reason = f"the provider refused the API key or its use (HTTP {status})"
        return Fault(reason, "lasting", account=True)
    if isinstance(error, errors.ModelQuotaExceededError):
        return Fault(reason, "lasting", account=True)
    if isinstance(error, _HOPELESS):
        refused = isinstance(error, errors.ModelRequestRejectedError)
        too_long = isinstance(error, errors.ModelContextWindowExceededError) or (
            refused and (getattr(error, "status_code", 0) == 413 or _TOO_LONG.search(said))
        )
        return Fault(reason, "overflow" if too_long else "lasting", refused=refused)
    if isinstance(error, errors.ModelInvalidResponseError):
        return Fault(
            "its answer is not in the API's format; check `base_url` and `api`",
            "unusable",
            billable=True,
        )
    answered = isinstance(error, errors.ModelHTTPError) and not error.in_stream
    unsent = getattr(error, "phase", None) in ("pool", "connect")
    wait = getattr(error, "retry_after", None) or 0.0
    empty = isinstance(error, errors.ModelEmptyResponseError)
    return Fault(reason, "passing", wait, billable=not (answered or unsent), empty=empty)


def fault_in(response: ModelResponse, max_tokens: int) -> Fault | None:
    if response.tool_calls or visible_text(response):
        return None
    if (response.provider_details or {}).get("finish_reason") == "model_context_window_exceeded":
        return Fault("the context window is full", "overflow")
    if response.finish_reason == "length":
        return Fault(f"it ran out of `max_tokens` ({max_tokens}) before it answered", "lasting")
    if response.finish_reason == "content_filter":
        return Fault("the provider's content filter held the answer back", "lasting")
    return Fault("its answer was empty", "unusable")


def _words_of(error: Exception) -> str:
    if isinstance(error, errors.ModelHTTPError):
        body = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
        words = body.get("message", body) if isinstance(body, dict) else body
        return f"HTTP {error.status_code}, {words}" if words else f"HTTP {error.status_code}"
    if isinstance(error, errors.ModelConnectionError) and error.phase == "connect":
        return "cannot connect to the provider"
    return str(error) or type(error).__name__
