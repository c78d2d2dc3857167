"""The primitives from which each package builds its part of the configuration."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from crewgate.errors import ErrorWithReason
from crewgate.phrases import Reason
from crewgate.text import Joined, Unquoted

T = TypeVar("T")
KeyPath = tuple[str | int, ...]

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|[smhd])\s*")


class Invalid(ErrorWithReason, ValueError):
    """Raised by a validator to point at a key below the one that it validates."""

    def __init__(self, message: Reason, *at: str | int) -> None:
        super().__init__(message)
        self.at: KeyPath = at


@contextmanager
def under_key(*at: str | int) -> Iterator[None]:
    """An `Invalid` that is raised inside points below this key."""
    try:
        yield
    except Invalid as error:
        raise Invalid(error.reason, *at, *error.at) from None


def nearest(word: str, known: Iterable[str]) -> Reason:
    """A sentence that offers the closest known word, or lists them."""
    words = list(known)
    if close := difflib.get_close_matches(word.lower(), words, n=1):
        return Reason(f"Did you mean `{close[0]}`?", f"是不是想写 `{close[0]}`？")
    listed = words[:30]
    return Reason(f"Known: {', '.join(listed) or 'none'}.", f"可选：{'、'.join(listed) or '无'}。")


class Section(BaseModel):
    """A mapping in a user's file. Unknown keys are errors; a key left empty is a key left out."""

    model_config = ConfigDict(
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = _keys_of(cls)
        for key in data:
            if key not in known:
                if re.search("[:：=]", str(key)):
                    raise Invalid(
                        Reason(
                            "write a key, a plain colon, a space, then the value",
                            "请依次写键名、半角冒号、空格和值",
                        ),
                        key,
                    )
                raise Invalid(
                    Reason(
                        f"unknown key. {nearest(str(key), known)}",
                        f"未知的键。{nearest(str(key), known).zh}",
                    ),
                    key,
                )
        return {key: value for key, value in data.items() if value is not None}


@cache
def _keys_of(section: type[Section]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in section.model_fields.items())


def is_switched_off(data: Any) -> bool:
    """Whether a mapping, not yet validated, says `enabled: false` in any spelling."""
    enabled = data.get("enabled", True) if isinstance(data, dict) else True
    return enabled is not True and str(enabled).lower() in ("false", "no", "off", "0")


def _as_list(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    if any(isinstance(item, Joined) for item in items):
        raise Invalid(
            Reason(
                "these lines would be read as one item; put each on its own `- ` line, "
                "with the same indent",
                "这几行会被读成一项；请每项单独一行，以 `- ` 开头，并保持缩进一致",
            )
        )
    if any(isinstance(item, Unquoted) for item in items):
        raise Invalid(
            Reason(
                "write a list as [a, b], with plain commas; quote an item that holds one",
                "列表请写成 [a, b]，用半角逗号分隔；本身含逗号的项请加引号",
            )
        )
    return items


def _as_seconds(value: Any) -> Any:
    if not isinstance(value, str | bool):
        return value
    text = str(value).strip().lower()
    text += "s" if text.isdecimal() else ""
    if not text or _DURATION_PART.sub("", text):
        raise Invalid(
            Reason(
                "write a duration such as 90s, 10m, 1h30m or 7d",
                "请写时长，例如 90s、10m、1h30m 或 7d",
            )
        )
    return sum(float(count) * _SECONDS[unit] for count, unit in _DURATION_PART.findall(text))


def _not_negative(seconds: float) -> float:
    if seconds < 0:
        raise Invalid(Reason("a duration cannot be negative", "时长不能为负"))
    return seconds


def _as_url(url: str) -> str:
    if not re.match(r"https?://[^/\s]", url.strip()):
        raise Invalid(
            Reason(
                "write a URL that starts with http:// or https://",
                "请写以 http:// 或 https:// 开头的网址",
            )
        )
    return url.strip().rstrip("/")


def _compiles(pattern: str) -> str:
    if "\b" in pattern:
        raise Invalid(
            Reason(
                r"in double quotes \b is a backspace; put the pattern in single quotes",
                "双引号中的 \\b 是退格符，请改用单引号",
            )
        )
    try:
        re.compile(pattern)
    except re.error as error:
        raise Invalid(
            Reason(f"not a regular expression: {error}", f"不是合法的正则表达式：“{error}”")
        ) from None
    return pattern.rstrip("\n")  # YAML's `|` and `>` end in one, which no message does


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(
            Reason(
                "unknown time zone; write one such as Asia/Shanghai",
                "未知的时区，请写成 Asia/Shanghai 这样的形式",
            )
        ) from None
    return name


Many = Annotated[tuple[T, ...], BeforeValidator(_as_list)]  # a list of one may be a scalar
Duration = Annotated[float, BeforeValidator(_as_seconds), AfterValidator(_not_negative)]
Regex = Annotated[str, AfterValidator(_compiles)]
TimeZone = Annotated[str, AfterValidator(_known_zone)]
Url = Annotated[str, AfterValidator(_as_url)]


class Destination(Section):
    """A chat named in a file. Without `account`, the channel's first."""

    channel: str
    chat: str  # a topic is `<chat>:topic:<id>`
    account: str = ""
