"""Turns a failure into a status and one sentence that names its cause."""

import json
import re
from collections.abc import Iterator
from typing import Any, cast

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from crewgate.errors import CrewgateError, ForbiddenError, InputError, NotFoundError
from crewgate.faults import plain_fault
from crewgate.phrases import Reason
from store.engine import StoreUnavailable

EXPLAINED = (CrewgateError, HTTPException, RequestValidationError)
LARGEST_BODY = 32 << 20
TOO_LARGE = Reason(
    f"The body is larger than {LARGEST_BODY >> 20} MB.", f"内容超过了 {LARGEST_BODY >> 20} MB。"
)
DESCRIBED: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "`detail` names the cause; under /v1, `error.message` does."}
}

_STATUS = (
    (ForbiddenError, 403),
    (NotFoundError, 404),
    (InputError, 400),
    (StoreUnavailable, 503),
    (CrewgateError, 409),
)
_UNREADABLE: dict[type, str] = {
    UnicodeDecodeError: "The body is not UTF-8.",
    RecursionError: "The body is nested too deeply.",
}
_PAGE_LANGUAGE = "crewgate-language"  # a header, from a page that shows the error
_TYPE_NAME = re.compile(r"str|int|float|bool|constrained-\w+|.+\]")  # names a union's member


class _AsciiJson(JSONResponse):
    """An error may quote input that is not valid Unicode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def is_openai(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/v1/"))


def openai_error(status: int, detail: str) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": detail, "type": kind, "param": None, "code": None}}


def problem(request: Request, status: int, reason: Reason) -> JSONResponse:
    """An error, in the shape that the path's clients expect."""
    detail = reason.zh if request.headers.get(_PAGE_LANGUAGE) == "zh" else reason.en
    if not is_openai(request):
        return _AsciiJson({"detail": detail}, status)
    # The gateway has retried already, and another request would run the tools again.
    headers = {"x-should-retry": str(status == 503).lower()}
    return _AsciiJson(openai_error(status, detail), status, headers)


async def answer(request: Request, error: Exception) -> JSONResponse:
    response = problem(request, *explain(request, error))
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def explain(request: Request, error: Exception) -> tuple[int, Reason]:
    if isinstance(error, RequestValidationError):
        return 400, Reason.join(dict.fromkeys(_faults(error)))
    if isinstance(error, HTTPException):
        return error.status_code, _in_full(request, error)
    assert isinstance(error, CrewgateError)
    return next(status for kind, status in _STATUS if isinstance(error, kind)), error.reason


def _faults(error: RequestValidationError) -> Iterator[Reason]:
    """Without the input, which may be huge or not even text."""
    if isinstance(error.__cause__, json.JSONDecodeError):
        yield Reason.verbatim(f"The body is not JSON: {error.__cause__}")
    elif isinstance(error.body, bytes):
        yield Reason.verbatim("Send the body as JSON, with `Content-Type: application/json`.")
    else:
        for fault in error.errors()[:20]:
            first, *below = map(str, fault["loc"][1:] or fault["loc"])
            where = ".".join([first, *(key for key in below if not _TYPE_NAME.fullmatch(key))])
            yield plain_fault(fault).about(where[:80])


def _in_full(request: Request, error: HTTPException) -> Reason:
    """The framework's own refusals say no more than their status does."""
    path = request.scope["path"]
    if isinstance(reason := cast(object, error.detail), Reason):
        return reason
    match error.detail:
        case "Not Found" if is_openai(request):
            return Reason.verbatim(
                "Of OpenAI's API, only /v1/chat/completions and /v1/models are served."
            )
        case "Not Found":
            return Reason(f"There is nothing at `{path}`.", f"`{path}` 不存在。")
        case "Method Not Allowed":
            return Reason.verbatim(f"`{path}` does not take {request.method}; see /docs.")
        case "Content Too Large":
            return TOO_LARGE
    return Reason.verbatim(_UNREADABLE.get(type(error.__cause__), error.detail))
