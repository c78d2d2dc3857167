"""Logs say what happened to which request. They hold no secrets and no message text."""

import logging
import re
import sys
import traceback
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, TextIO

import structlog
from pydantic import BaseModel, SecretStr
from structlog.typing import EventDict

from crewgate.errors import CrewgateError

_SHORTEST_SECRET = 8  # hiding anything shorter would garble ordinary words
_SECRET_NAME = re.compile(r"(?i)KEY|TOKEN|SECRET|PASSWORD|_HEADERS$|DATABASE_URL|REDIS_URL")
# What these say is about the program. Any other exception may quote the data that broke it.
_QUOTE_NOTHING = (CrewgateError, ConnectionError, ImportError, NameError, AttributeError)

_secrets: list[str] = []


def hide(*values: str) -> None:
    """From now on, no line holds these."""
    known = {*_secrets, *(value for value in values if len(value) >= _SHORTEST_SECRET)}
    _secrets[:] = sorted(known, key=len, reverse=True)


def secrets_in(config: BaseModel, variables: Mapping[str, str]) -> Iterator[str]:
    yield from (value for name, value in variables.items() if _SECRET_NAME.search(name))
    unread: list[Any] = [config]
    while unread:
        if isinstance(value := unread.pop(), SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, BaseModel):
            unread += (getattr(value, name) for name in value.model_fields_set)
        elif isinstance(value, dict | tuple | list):
            unread += value.values() if isinstance(value, dict) else value


def _without_secrets(_: Any, __: str, event: EventDict) -> EventDict:
    for key, value in event.items():
        if not isinstance(value, int | float | None):
            text = str(value)
            for secret in _secrets:
                if secret in text:
                    event[key] = text = text.replace(secret, "***")
    return event


def _describe(exc_info: Any) -> str:
    """Where it was raised and as what, cause by cause."""
    lines: list[str] = []
    error, seen = exc_info[1], set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        words = str(error) if isinstance(error, _QUOTE_NOTHING) else getattr(error, "strerror", "")
        frames = traceback.format_tb(error.__traceback__)
        lines[:0] = [*frames, f"{type(error).__name__}{f': {words}' if words else ''}\n"]
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return "".join(lines).rstrip()


class _Stderr:
    """A full disk or a closed pipe must not stop the loop that was only reporting something."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        with suppress(OSError, ValueError):
            self._stream.write(text)

    def flush(self) -> None:
        with suppress(OSError, ValueError):
            self._stream.flush()


class _Libraries(logging.Handler):
    """Their warnings join our lines, without what they quote of the data that they handled."""

    def emit(self, record: logging.LogRecord) -> None:
        level = logging.WARNING if record.levelno < logging.ERROR else logging.ERROR
        structlog.get_logger().log(
            level,
            _as_written(str(record.msg)),
            logger=record.name,
            at=f"{record.filename}:{record.lineno}",
            exc_info=record.exc_info,
        )


def _as_written(message: str) -> str:
    """Its start, as far as it stands in a caller's source: an f-string has data after that."""
    starts = (
        constant
        for frame, _ in traceback.walk_stack(None)
        for constant in frame.f_code.co_consts
        if isinstance(constant, str) and message.startswith(constant)
    )
    return max(starts, key=len, default="").strip().partition("\n")[0] or "a library's warning"


def _show_warning(_: Any, category: type[Warning], filename: str, lineno: int, *__: Any) -> None:
    structlog.get_logger().warning(category.__name__, at=f"{filename}:{lineno}")


def set_up_logging(level: int = logging.INFO) -> None:
    """Readable on a terminal, JSON anywhere else."""
    stream: Any = _Stderr(sys.stderr)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.ExceptionRenderer(_describe),
            _without_secrets,
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
            if sys.stderr.isatty()
            else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(stream),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Libraries(logging.WARNING)], force=True)
    warnings.showwarning = _show_warning  # type: ignore[assignment]
