"""Text as people save, paste and type it."""

import re
from pathlib import Path

from crewgate.errors import InputError

BLANKS = " \t\xa0\u202f\u3000\u200b\u2060\ufeff"  # all that pasting leaves unseen around a value

_IN_CURLY_QUOTES = re.compile("[“”]([^“”]*)[“”]|[‘’]([^‘’]*)[‘’]")


class Unquoted(str):
    """Text that was not in quotes, so that its commas may have been meant to make a list."""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def in_curly_quotes(text: str) -> str | None:
    """What they enclose. An input method or a word processor puts them in place of plain ones."""
    return match[match.lastindex or 0] if (match := _IN_CURLY_QUOTES.fullmatch(text)) else None
