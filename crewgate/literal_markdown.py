"""Puts someone else's text into a post's Markdown so that it cannot reach past its own place."""

import re

# Controls, marks that hide or reorder text, and the noncharacters that our parser removes.
_UNSEEN = re.compile(
    "[\0-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f"
    "\ud800-\udfff\ufdd0-\ufdef\ufeff\U000e0000-\U000e007f]"
)
_LINE_END = re.compile(r"\r\n?|\n")


def code_block(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{language}\n{_spelled_out(text)}\n{fence}"


def inline_code(text: str) -> str:
    """For a name. Backticks and line ends, which would end the code, are spelled out too."""
    return "`" + _spelled_out(text).replace("`", r"\x60").replace("\n", r"\n") + "`"


def quoted(markdown: str) -> str:
    """It keeps its formatting, and a code block that it leaves open ends with the quote."""
    return "> " + _LINE_END.sub("\n> ", markdown.strip("\r\n"))


def contained(markdown: str) -> str:
    """As it is, unless a code block in it might swallow what follows."""
    return f"\n\n{quoted(markdown)}" if re.search("[`~]{3}", markdown) else markdown


def escaped(text: str) -> str:
    return re.sub(r"[\\`*_~\[\]<&|]", r"\\\g<0>", text)


def _spelled_out(text: str) -> str:
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
