"""Finds the `@Name`s that address someone, skipping those in code, quotations and links.

This runs on the event loop, so it uses patterns that take linear time. A Markdown parser took
seconds over a pasted log.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from crewgate.message import Mention
from routing.words import WORD, fold, in_word, visible

# Between two words it is an e-mail address.
_AT = re.compile(rf"[@＠](?=[^\s@＠])(?:(?<![{WORD}].)(?<![{WORD}][_+-].)|(?![{WORD}]))")
# More of the same word, the rest of a domain name, or the rest of a package's name.
_GOES_ON = re.compile(rf"[_-]?[{WORD}]|[./][a-z]{{2}}")
_BULLET = r"(?:[-*+]|\d++[.)])[ ]"
_INDENTED_CODE = re.compile(rf"^((?!{_BULLET})\S.*+\n)\n++(?:(?: {{4}}|\t).*+\n*+)++", re.MULTILINE)
_IN_PARAGRAPH = rf"(?:.|\n(?![ \t]*+(?:$|{_BULLET}|[#>]|```|~~~)))"
_NOT_PROSE = re.compile(
    rf"""
      ^[ \t]*+(?:{_BULLET})?(?P<fence>`{{3,8}}+(?=[^`\n]*+$)|~{{3,8}}+)
        (?s:.*?)(?:(?P=fence)[ \t]*+$|\Z)
    | ^[ \t]*+>.*
    | (?<![`\\])(?P<ticks>`{{1,3}}+)(?!`){_IN_PARAGRAPH}*?(?<!`)(?P=ticks)(?!`)
    | ```(?![ ])(?s:.*?)```  # a block that a person began in the middle of a line
    | (?<!\\)"(?:[^"\\\n]|\\.)*+" | “[^“”\n]*+” | 「[^「」\n]*+」
    | \]\([^()\s]*+\) | (?:https?:/|\.[a-z]{{2,6}})/[!-~]++
    """,
    re.MULTILINE | re.VERBOSE,
)


def _prose(text: str) -> str:
    """The text without its code, quotations and links."""
    text = unicodedata.normalize("NFC", visible(text)).replace("\r\n", "\n")
    return _NOT_PROSE.sub(" ", _INDENTED_CODE.sub(r"\1", text))


class NameIndex:
    """Looks up names in any case or width. The longest wins, so "@Dev Lead" is not "@Dev"."""

    def __init__(self, ids_by_name: Mapping[str, str], others: Iterable[str] = ()) -> None:
        """A name in `others` is never found, but hides a shorter one that it begins with."""
        known = dict.fromkeys(others, "") | dict(ids_by_name)
        self._ids = {fold(name): target for name, target in known.items()}
        self._lengths: dict[str, list[int]] = {}  # by first letter, longest first
        spellings = (unicodedata.normalize("NFC", name) for name in known)
        for length, first in sorted({(len(name), fold(name[:1])) for name in spellings})[::-1]:
            self._lengths.setdefault(first, []).append(length)

    def get(self, name: str) -> str | None:
        return self._ids.get(fold(name).strip().lstrip("@")) or None

    def mentioned_in(self, text: str) -> list[Mention]:
        """In order of first appearance, once for each spelling."""
        if "@" not in text and "＠" not in text:
            return []
        prose = _prose(text)
        found: dict[str, str] = {}
        for at in _AT.finditer(prose):
            start = at.end()
            for length in self._lengths.get(fold(prose[start]), ()):
                name = prose[start : start + length]
                if (target := self._ids.get(fold(name))) is not None and not (
                    in_word(name[-1]) and _GOES_ON.match(prose, start + length)
                ):
                    found[at[0] + name] = target
                    break
        return [Mention(label, target) for label, target in found.items() if target]
