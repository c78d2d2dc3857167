"""Separates reasoning in `<think>` tags from an answer, which may itself mention such tags."""

import re
from typing import NamedTuple

from agents.models.code_spans import fences_in, is_closed_in, last_line, open_code

_TAG = re.compile(r"<(?P<closes>/?)(?:mm:)?think(?:ing)?>")
_CLOSING = re.compile(r"</(?:mm:)?think(?:ing)?>")
_HALF_TAG = re.compile(r"</?[a-z:]{0,11}\Z")
_LONGEST_TAG = len("</mm:thinking>")
_AS_A_WORD = re.compile(
    r"(?<= )<[^>]+>[ ,.]"
    r"|(?<=\w )<[^>]+>\Z"
    r"|(?<=[\"'“‘(（「])<[^>]+>[\"'”’)）」]"
    r"|(?<=[以用到在和与按把])<[^>]+>[\w，。]"
)
_PAIR = r"<think(?:ing)?>[^\n<]*</think(?:ing)?>"
_PAIR_AS_A_WORD = re.compile(
    rf"(?<=\w ){_PAIR}[ ,.;:!?)，。]"
    rf"|(?<=[\"'“‘(（「]){_PAIR}[\"'”’)）」]"
    rf"|(?<=[以用到在和与按把如出成]){_PAIR}[\w，。]"
    rf"|{_PAIR} ?标[签记]"
)
_BETWEEN_NAMES = {"...", "…", "……", "and", "or", "to", "/", "和", "与"}  # both tags, spoken of


class SeparatedAnswer(NamedTuple):
    answer: str
    opened: bool  # a tag began some reasoning
    unopened: bool  # reasoning ended that no tag had begun: the chat template held the opening


def strip_reasoning(
    text: str, *, finished: bool = True, has_thinking_part: bool = False
) -> SeparatedAnswer:
    """If the text is not `finished`, whatever may turn out to be reasoning is left out too.

    With `has_thinking_part`, the reasoning came separately, so a tag inside the answer is text.
    """
    if not finished and (half := _HALF_TAG.search(text, max(len(text) - _LONGEST_TAG, 0))):
        text = text[: half.start()]
    kept, at, fences, opened, unopened = "", 0, 0, False, False
    while tag := _TAG.search(text, at):
        kept += (between := text[at : tag.start()])
        fences += fences_in(between)
        at, code = tag.end(), open_code(kept, fences)
        later = _TAG.search(text, at)
        closing = later if later and later["closes"] else None
        if tag["closes"]:
            # Reasoning may leave code open. An answer goes on to close it.
            if (any(code) and is_closed_in(text[at:], code)) or _stands_as_word(tag):
                kept += tag[0]
            else:
                kept, fences, unopened = "", 0, True
        elif any(code) or (has_thinking_part and kept.strip()):
            if closing and (code.block or not code.span or "`" not in text[at : closing.start()]):
                at = closing.end()
            kept += (quoted := text[tag.start() : at])
            fences += fences_in(quoted)
        elif not last_line(kept).strip():
            end = _CLOSING.search(text, at)
            at, opened = end.end() if end else len(text), True
        elif closing:
            are_named = text[at : closing.start()].strip() in _BETWEEN_NAMES
            if are_named or _PAIR_AS_A_WORD.match(text, tag.start()):
                kept += text[tag.start() : closing.end()]
            at = closing.end()
        elif finished or later:
            kept += tag[0]
        else:
            at = len(text)
    return SeparatedAnswer((kept + text[at:]).strip(), opened, unopened)


def _stands_as_word(tag: re.Match[str]) -> bool:
    return bool(_AS_A_WORD.match(tag.string, tag.start()))
