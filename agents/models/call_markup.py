"""Finds tool calls that a model wrote as text, which happens when its server fails to parse them."""

import json
import re
from dataclasses import dataclass
from typing import Any

from agents.models.code_spans import last_line, open_code

# How the model families begin a call. A tag that prose only mentions is followed by a word.
_OPENING = re.compile(
    r"<(?:\w+:)?(?:tool_call|function_calls)>"
    r"(?=\s*(?:[{\[]|<\w|[\w-]+\s*(?:\(|<arg_key>|</tool_call>)|\Z))"
    r"|<function=[\w.-]+>|\[TOOL_CALLS\](?=\s*\[|[\w-]+[\[{])"
    r"|<\|tool_calls?_(?:section_)?begin\|>|<｜(?:tool▁calls?▁begin｜>|DSML｜)"
)
_HALF_OPENING = re.compile(r"<[\w:|｜▁=]{0,30}(?:>\s*[\w-]*\s*(?:<[\w/]*)?)?\Z")
_LONGEST_OPENING = 100
_JSON_CALL = re.compile(r"<tool_call>\s*(?=\{)")
_CLOSING = re.compile(r"\s*(?:</tool_call>)?\s*")


@dataclass(frozen=True, slots=True)
class WrittenCalls:
    text: str  # what the model said around them
    calls: list[tuple[str, Any]]  # each tool's name and arguments


def has_call_markup(text: str) -> bool:
    return _start_of_markup(text) is not None


def before_call_markup(so_far: str) -> str:
    """The part of an unfinished answer that cannot turn out to be a call."""
    start = _start_of_markup(so_far)
    if start is None and (half := _HALF_OPENING.search(so_far, len(so_far) - _LONGEST_OPENING)):
        start = half.start()
    return so_far if start is None else so_far[:start].rstrip()


def calls_in_text(text: str) -> WrittenCalls | None:
    """The calls, if there are some and all have the common form: JSON in `<tool_call>` tags."""
    prose, calls = [], []
    while (start := _start_of_markup(text)) is not None:
        if not (opening := _JSON_CALL.match(text, start)):
            return None
        try:
            call, end = json.JSONDecoder(strict=False).raw_decode(text, opening.end())
        except (ValueError, RecursionError):
            return None
        if not isinstance(name := call.get("name"), str):
            return None
        arguments = call.get("arguments", call.get("parameters"))
        calls.append((name, arguments if isinstance(arguments, str) else json.dumps(arguments)))
        prose.append(text[:start].strip())
        text = _CLOSING.sub("", text[end:], count=1)
    return WrittenCalls("\n".join(filter(None, [*prose, text])), calls) if calls else None


def _start_of_markup(text: str) -> int | None:
    """Markup in code, or in a quoted string, is being shown and not used."""
    for opening in _OPENING.finditer(text):
        before = text[: opening.start()]
        quoted = last_line(before).replace('\\"', "").count('"') % 2
        if not quoted and not any(open_code(before)):
            return opening.start()
    return None
