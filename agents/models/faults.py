"""Classifies a failed model call: what to report, and what may help."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from pydantic_ai import exceptions as errors
from pydantic_ai.messages import ModelResponse

from agents.models.errors import ContextOverflow, ModelOutage, ModelsUnavailable, RequestRefused
from agents.models.providers import Endpoint
from agents.models.reasoning import visible_text
from crewgate.errors import ErrorWithReason, RetryLater, TaskFailed
from crewgate.phrases import Phrase, Reason

_TOO_LONG = re.compile(
    r"prompt is too long|context[ _](window|length|size)|exceeded model token limit"
    r"|range of input length|input token count.*exceeds|prompt exceeds max length"
    r"|exceed max message tokens",
    re.IGNORECASE,
)
_LARGER_THAN_THE_RATE = "Request too large"  # OpenAI's 429 that no wait will end
_ABOUT_STREAMS = re.compile(r"(?<![a-z])stream", re.IGNORECASE)
_ABOUT_LENGTH = re.compile(r"max_(?:completion_|output_|new_)?tokens", re.IGNORECASE)
_GEMINI_BAD_KEY = re.compile(r"API key not valid|Please pass a valid API key")
_SECONDS = re.compile(r"\d{1,9}(\.\d+)?s")
_REFUSALS = set(range(400, 500)) - {407, 408, 429}  # a proxy's refusal, a timeout, a throttle
_KEY_REFUSED = Phrase(
    "the provider refused the API key or its use ({words})",
    "模型服务商拒绝了 API 密钥或它的这次使用（{words}）",
)


class BrokenAnswer(Exception):
    """A stream failed after its first token."""

    def __init__(self, cause: Exception, so_far: ModelResponse) -> None:
        super().__init__(str(cause))
        self.cause, self.so_far = cause, so_far


class StreamTimeout(ErrorWithReason):
    """The model did not begin, or go on, in the time that it was given."""


@dataclass(frozen=True, slots=True)
class Fault:
    reason: Reason  # one line, without secrets
    kind: Literal["transient", "permanent", "overflow", "unusable"]
    wait: float = 0.0  # the provider's Retry-After
    billable: bool = False  # the provider may have done the work, so the call is charged
    empty: bool = False  # it answered HTTP 200 with no content
    refused: bool = False  # it objects to something in this request
    account: bool = False  # it refuses the key, or the credit is used up
    status: int = 0  # of HTTP, if the provider gave one
    in_stream: bool = False  # an error event after HTTP 200, with no status and before any token

    @property
    def unavailable(self) -> bool:
        """Down, throttled, out of credit or refusing the key: any other request would fail too."""
        return self.kind == "transient" or self.account

    @property
    def blames_streaming(self) -> bool:
        """Some servers cannot stream, or not with usage; some Qwen models can only stream."""
        return bool(_ABOUT_STREAMS.search(self.reason.en)) and (self.refused or self.empty)

    def blames_length(self, max_tokens: int) -> bool:
        """Servers name the field, or quote its value."""
        words = self.reason.en
        return self.refused and bool(
            _ABOUT_LENGTH.search(words) or re.search(rf"\b{max_tokens}\b", words)
        )

    @property
    def blames_temperature(self) -> bool:
        return self.refused and "temperature" in self.reason.en.lower()

    @property
    def may_blame_images(self) -> bool:
        """Refusals of images share no code or wording, and some come as a server's error."""
        return self.refused or "image" in self.reason.en.lower()


def fault_of(error: Exception, endpoint: Endpoint) -> Fault:
    if isinstance(error, BrokenAnswer):
        return replace(fault_of(error.cause, endpoint), billable=True, in_stream=False)
    status = getattr(error, "status_code", 0)
    in_stream = not status and getattr(error, "in_stream", False)
    return replace(_classified(error, status, endpoint), status=status, in_stream=in_stream)


def _classified(error: Exception, status: int, endpoint: Endpoint) -> Fault:
    body = _ErrorBody.of(error)
    reason = _reason_of(error, body, endpoint)
    if isinstance(error, errors.ModelAuthenticationError) or body.names_a_bad_key:
        # Only a 403 has more to say: a region, a model or an address that the key may not use.
        words = reason if status == 403 else f"HTTP {status or 401}"
        return Fault(_KEY_REFUSED.reason(words=words), "permanent", account=True)
    if status == 429 and body.message.startswith(_LARGER_THAN_THE_RATE):
        return Fault(reason, "overflow", refused=True)
    if isinstance(error, errors.ModelQuotaExceededError) or body.code == "Arrearage":
        # DashScope reports its limit of tokens a minute in OpenAI's words for no credit.
        if not (status == 429 and endpoint.is_dashscope):
            return Fault(reason, "permanent", account=True)
    elif isinstance(error, errors.ModelRequestRejectedError) or status in _REFUSALS:
        too_long = isinstance(error, errors.ModelContextWindowExceededError) or (
            status == 413 or _TOO_LONG.search(body.message or str(error))
        )
        return Fault(reason, "overflow" if too_long else "permanent", refused=True)
    if isinstance(error, errors.ContentFilterError | errors.UserError | TaskFailed):
        return Fault(reason, "permanent", refused=isinstance(error, errors.ContentFilterError))
    if isinstance(error, errors.ModelInvalidResponseError):
        return Fault(
            Reason(
                "its answer is not in the API's format; check `base_url` and `api`",
                "返回内容不符合 API 格式，请检查 `base_url` 和 `api`",
            ),
            "unusable",
            billable=True,
        )
    # An error before any token is free, whether it comes as a status or after HTTP 200.
    declined = status or getattr(error, "in_stream", False)
    wait = getattr(error, "retry_after", None) or body.retry_delay
    empty = isinstance(error, errors.ModelEmptyResponseError)
    return Fault(reason, "transient", wait, billable=not (declined or unsent(error)), empty=empty)


def error_for(faults: Mapping[str, Fault]) -> RetryLater | TaskFailed:
    """What ends a turn when these models have all failed."""
    reason = Reason.join(fault.reason.about(name) for name, fault in faults.items())
    kinds = {fault.kind for fault in faults.values()}
    if "overflow" in kinds:
        return ContextOverflow(reason)
    outages_by_model = {
        name: ModelOutage(f.reason, f.wait, f.status == 429 or f.wait > 0, f.account)
        for name, f in faults.items()
        if f.unavailable
    }
    # A fallback with a bad key is no reason to wait, if another model is there.
    if "transient" in kinds or len(outages_by_model) == len(faults):
        return ModelsUnavailable(reason, outages_by_model)
    if "unusable" not in kinds and any(fault.refused for fault in faults.values()):
        return RequestRefused(reason)
    return TaskFailed(reason, retry="unusable" in kinds)


def fault_in(response: ModelResponse, max_tokens: int, empty_is_refusal: bool) -> Fault | None:
    if response.tool_calls or visible_text(response):
        return None
    if (response.provider_details or {}).get("finish_reason") == "model_context_window_exceeded":
        return Fault(Reason("the context window is full", "上下文窗口已满"), "overflow")
    if response.finish_reason == "length":
        return Fault(
            Reason(
                f"it ran out of `max_tokens` ({max_tokens}) before it answered",
                f"还没给出回答就用完了 `max_tokens`（{max_tokens}）",
            ),
            "permanent",
        )
    if response.finish_reason == "content_filter":
        return Fault(
            Reason(
                "the provider's content filter held the answer back",
                "回答被模型服务商的内容审核拦截",
            ),
            "permanent",
            refused=True,
        )
    kind: Literal["permanent", "unusable"] = "permanent" if empty_is_refusal else "unusable"
    return Fault(Reason("its answer was empty", "模型返回了空回答"), kind, refused=empty_is_refusal)


@dataclass(frozen=True, slots=True)
class _ErrorBody:
    """The body of a provider's error."""

    message: str = ""
    code: str = ""
    retry_delay: float = 0.0
    names_a_bad_key: bool = False

    @classmethod
    def of(cls, error: Exception) -> "_ErrorBody":
        """Gemini wraps it in a list, puts the wait in `details`, and gives a bad key a 400."""
        body = getattr(error, "body", None)
        body = body[0] if isinstance(body, list) and body else body
        body = body.get("error", body) if isinstance(body, dict) else body
        if not isinstance(body, dict):
            return cls(str(body or ""))
        message, delay = str(body.get("message", body or "")), 0.0
        bad_key = bool(_GEMINI_BAD_KEY.match(message))
        for detail in details if isinstance(details := body.get("details"), list) else ():
            match detail:
                case {"retryDelay": str(text)} if _SECONDS.fullmatch(text):
                    delay = float(text[:-1])
                case {"reason": "API_KEY_INVALID"}:
                    bad_key = True
        return cls(message, str(body.get("code", "")), delay, bad_key)


def _reason_of(error: Exception, body: _ErrorBody, endpoint: Endpoint) -> Reason:
    def line(text: str) -> str:
        return " ".join(endpoint.without_secrets(text).split())[:200]

    if isinstance(error, ErrorWithReason):
        return Reason(line(error.reason.en), line(error.reason.zh))
    if isinstance(error, errors.ModelHTTPError):
        status = f"HTTP {error.status_code}"
        if not body.message:
            return Reason.verbatim(status)
        return Reason(line(f"{status}, {body.message}"), f"{status}，“{line(body.message)}”")
    if unsent(error):
        from crewgate.network.connector import ProxyFailure

        cause: BaseException | None = error
        while cause and not isinstance(cause, ProxyFailure):
            cause = cause.__cause__
        reason = Reason("cannot connect to the provider", "无法连接模型服务商")
        if isinstance(cause, ProxyFailure):
            reason += Reason(": ", "：") + cause.reason
        return Reason(line(reason.en), line(reason.zh))
    if dropped(error):
        return Reason("the provider dropped the connection", "模型服务商断开了连接")
    return Reason.quoted(line(str(error) or type(error).__name__))


def dropped(error: Exception) -> bool:
    return type(error) is errors.ModelConnectionError and not unsent(error)


def unsent(error: Exception) -> bool:
    """Whether the request never reached the provider. For pydantic-ai's errors and the SDKs'."""
    from httpx2 import ConnectError, ConnectTimeout

    phase = getattr(error, "phase", None)
    return phase in ("pool", "connect") or isinstance(
        error.__cause__, ConnectError | ConnectTimeout
    )
