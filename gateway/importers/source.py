"""Wraps a source file's values and tracks which were read, so that the rest can be reported."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from crewgate.errors import InputError
from crewgate.text import Unquoted


class Setting:
    """A value and where it is in its file. A missing key gives a falsy `Setting`."""

    __slots__ = ("_children", "is_read", "value", "where")

    def __init__(self, value: Any, where: str = "") -> None:
        self.value, self.where, self.is_read = value, where, False
        self._children: dict[str, Setting] | None = None

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Setting":
        found = self.entries().get(key)
        return Setting(None, self._below(key)) if found is None else found

    def first(self, *keys: str) -> "Setting":
        """For a key that has several spellings."""
        return next(filter(None, (self[key] for key in keys)), self[keys[0]])

    def unwrap(self, key: str) -> "Setting":
        """For a setting that is written either as a value or as `{key: value}`."""
        return self[key] if isinstance(self.value, dict) else self

    def entries(self) -> dict[str, "Setting"]:
        if self and not isinstance(self.value, dict):
            raise self.invalid("expected keys and values here")
        if self._children is None:
            pairs = (self.value or {}).items()
            self._children = {str(k): Setting(v, self._below(str(k))) for k, v in pairs}
        return self._children

    def items(self) -> list["Setting"]:
        """A list of one may be a scalar."""
        if not isinstance(self.value, list):
            return [self] if self else []
        if self._children is None:
            numbered = enumerate(self.value)
            self._children = {str(i): Setting(v, f"{self.where}[{i}]") for i, v in numbered}
        return list(self._children.values())

    def take(self) -> Any:
        self.is_read = True
        return self.value

    def text(self, default: str = "") -> str:
        if isinstance(value := self.take(), dict | list | bool):
            raise self.invalid("expected text here")
        if type(value) is float and value.is_integer():
            value = int(value)  # JSON has one kind of number, and 501.0 is the id 501
        return default if value is None else value if isinstance(value, str) else str(value)

    def word(self, default: str = "") -> str:
        return unicodedata.normalize("NFC", self.text()).strip() or default

    def words(self) -> list[str]:
        """`a, b` and `[a，b]` are two words, unless they are in quotes."""
        self.take()
        words: list[str] = []
        for item in self.items():
            is_list = isinstance(item.value, Unquoted)
            words += re.split(r"\s*[,，、【】]\s*", item.word()) if is_list else [item.word()]
        return list(dict.fromkeys(filter(None, words)))

    def choice(self, *known: str) -> str:
        """One of the `known` words, of which the first is the default."""
        if (word := self.word(known[0]).lower()) not in known:
            raise self.invalid(f"expected one of {', '.join(known)}")
        return word

    def flag(self, default: bool) -> bool:
        if self.take() is None:
            return default
        if (word := str(self.value).lower()) not in ("true", "yes", "on", "false", "no", "off"):
            raise self.invalid("expected true or false")
        return word in ("true", "yes", "on")

    def number(self) -> float | None:
        if self.take() is None:
            return None
        try:
            number = float(self.text())
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            raise self.invalid("expected a number, 0 or more")
        return int(number) if number.is_integer() else number

    def invalid(self, message: str) -> InputError:
        return InputError(f"{self.where.rstrip(': ')}: {message}.")

    def unread(self) -> Iterator[str]:
        if self.is_read or not self:
            return
        if self._children is None:
            yield self.where
        for child in (self._children or {}).values():
            yield from child.unread()

    def _below(self, key: str) -> str:
        return self.where + key if self.where[-1:] in ("", " ") else f"{self.where}.{key}"


def inherited(key: str, *layers: Setting) -> Setting:
    """The value from the first layer that has the key. Overridden values count as read."""
    found = [layer[key] for layer in layers if layer[key]]
    for overridden in found[1:]:
        overridden.take()
    return found[0] if found else layers[0][key]


def given(**values: Any) -> dict[str, Any]:
    """A dict of the values that are not empty. 0 and False are kept."""
    return {key: value for key, value in values.items() if value not in (None, "", [], {})}
