"""Turns a failure into a status and one sentence that names its cause."""

import json
from collections.abc import Iterator
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from crewgate.errors import CrewgateError, ForbiddenError, InputError, NotFoundError
from store.engine import StoreUnavailable

EXPLAINED = (CrewgateError, HTTPException, RequestValidationError)
LARGEST_BODY = 32 << 20
TOO_LARGE = f"The body is larger than {LARGEST_BODY >> 20} MB."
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
_PLAINER = {"extra_forbidden": "There is no such field"}


class _AsciiJson(JSONResponse):
    """An error may quote input that is not valid Unicode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def is_openai(request: Request) -> bool:
    return bool(request.scope["path"].startswith("/v1/"))


def openai_error(status: int, detail: str) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": detail, "type": kind, "param": None, "code": None}}


def problem(request: Request, status: int, detail: str) -> JSONResponse:
    """An error, in the shape that the path's clients expect."""
    if not is_openai(request):
        return _AsciiJson({"detail": detail}, status)
    # The gateway has retried already, and another request would run the tools again.
    headers = {"x-should-retry": str(status == 503).lower()}
    return _AsciiJson(openai_error(status, detail), status, headers)


async def answer(request: Request, error: Exception) -> JSONResponse:
    response = problem(request, *explain(request, error))
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def explain(request: Request, error: Exception) -> tuple[int, str]:
    if isinstance(error, RequestValidationError):
        return 400, "; ".join(_faults(error))
    if isinstance(error, HTTPException):
        return error.status_code, _in_full(request, error)
    return next(status for kind, status in _STATUS if isinstance(error, kind)), str(error)


def _faults(error: RequestValidationError) -> Iterator[str]:
    """Without the input, which may be huge or not even text."""
    if isinstance(error.__cause__, json.JSONDecodeError):
        yield f"The body is not JSON: {error.__cause__}"
    elif isinstance(error.body, bytes):
        yield "Send the body as JSON, with `Content-Type: application/json`."
    else:
        for fault in error.errors()[:20]:
            where = ".".join(map(str, fault["loc"][1:] or fault["loc"]))
            yield f"{where[:80]}: {_PLAINER.get(fault['type'], fault['msg'])}"


def _in_full(request: Request, error: HTTPException) -> str:
    """The framework's own refusals say no more than their status does."""
    match error.detail:
        case "Not Found" if is_openai(request):
            return "Of OpenAI's API, only /v1/chat/completions and /v1/models are served."
        case "Not Found":
            return f"There is nothing at `{request.scope['path']}`."
        case "Method Not Allowed":
            return f"`{request.scope['path']}` does not take {request.method}; see /docs."
        case "Content Too Large":
            return TOO_LARGE
    return _UNREADABLE.get(type(error.__cause__), error.detail)
