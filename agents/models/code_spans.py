"""Whether a place in a model's answer is inside Markdown code, where markup is only being shown."""

import re
from typing import NamedTuple

_FENCE = re.compile(r"^ *```", re.MULTILINE)


class OpenCode(NamedTuple):
    block: bool  # a fence is open
    span: bool  # a backtick is open on the line


def open_code(before: str, fences: int | None = None) -> OpenCode:
    """What is open at the end of a text. A caller that has counted its `fences` may pass them."""
    fences = fences_in(before) if fences is None else fences
    return OpenCode(bool(fences % 2), bool(last_line(before).count("`") % 2))


def is_closed_in(after: str, code: OpenCode) -> bool:
    """Whether the text that follows goes on to close the code."""
    if code.block:
        return open_code(after).block
    return code.span and open_code(after.partition("\n")[0]).span


def fences_in(text: str) -> int:
    return len(_FENCE.findall(text))


def last_line(text: str) -> str:
    return text[text.rfind("\n") + 1 :]
