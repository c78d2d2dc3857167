"""Helpers for text that people saved, pasted or typed."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, count, filterfalse
from pathlib import Path

from crewgate.errors import InputError
from crewgate.phrases import Reason

BLANKS = " \t\xa0\u202f\u3000\u200b\u2060\ufeff"  # invisible characters left by pasting

_IN_CURLY_QUOTES = re.compile("[“”]([^“”]*)[“”]|[‘’]([^‘’]*)[‘’]")


class Unquoted(str):
    """Text that was not in quotes, so that its commas may have been meant to make a list."""


class Joined(Unquoted):
    """Unquoted lines that YAML made one, though each may have been meant as an item of a list."""


def read_text(path: Path) -> str:
    with explaining_read_errors(path):
        return path.read_text(encoding="utf-8-sig")


@contextmanager
def explaining_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(
            Reason(
                f"{path}: this is not UTF-8 text. Save it as UTF-8.",
                f"{path}: 不是 UTF-8 文本，请另存为 UTF-8。",
            )
        ) from None
    except OSError as error:
        raise InputError(
            Reason(f"{path}: {error.strerror}", f"{path}: “{error.strerror}”")
        ) from None


def first_free(name: str, separator: str, is_taken: Callable[[str], object]) -> str:
    """`name`, or if that is taken, the first free one of `name-2`, `name-3` and so on."""
    numbered = (f"{name}{separator}{number}" for number in count(2))
    return next(filterfalse(is_taken, chain([name], numbered)))


def in_curly_quotes(text: str) -> str | None:
    """The text inside curly quotes, which input methods put in place of plain ones; else None."""
    return match[match.lastindex or 0] if (match := _IN_CURLY_QUOTES.fullmatch(text)) else None
