"""Hides from the parser what CommonMark would misread in a chat message, such as `2*3*4`.

The parser takes no custom rules, so such text is masked before parsing and unmasked after. The
masks are Unicode noncharacters, which the parser treats as letters.
"""

import re

AFTER_SCHEME = r"://(?:[\w#$%&+,./:;=?@~!'-]|\([\w%.,-]*\))*(?:[\w#/=-]|\([\w%.,-]*\))"
CJK = re.compile("[\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef]")

_MARKS, _MASKS, _LETTER = "*_~\\&", "\ufdd0\ufdd1\ufdd2\ufdd3\ufdd4", "\ufdd5"
_PUNCTUATION = f"\u2e2e{_LETTER}"
_HIDE = str.maketrans(_MARKS, _MASKS)
_ANY_MASK = re.compile(f"[{_MASKS}{_LETTER}]")
# Each alternative starts with a literal, which lets `re` skip from one such character to the next.
_MISREAD = re.compile(
    r"\\[!-~]"  # an escape stands as it is
    r"|\*\**|~~*"
    rf"|:(?:(?<=http:)|(?<=https:)){AFTER_SCHEME[1:]}"
    r"|:(?<=\b[A-Z]:)(?:\\(?!\\)(?:\*(?=\.))?[\w.$-]*)+"  # C:\Users\me\.ssh
    r"|_(?<!\w_)_[a-z][a-z0-9_]{0,40}__(?!\w)"  # __init__.py
    r"|<(?!(?i:https?)://\w)"  # HTML
    r"|\](?=:|\((?!\s*<?(?i:https?)://\w))",  # a reference would vanish; a link must be to the web
    re.ASCII,
)
_OPERATOR_OR_GLOB = re.compile(r"(?<=[\w)\]])\*+[\w(]|(?<=/)\*+[/.]", re.ASCII)


def masked(text: str) -> str:
    return _MISREAD.sub(_mask, _ANY_MASK.sub("", text))


def unmasked(text: str) -> str:
    if text.isascii() or not _ANY_MASK.search(text):
        return text
    for mask, mark in zip(_MASKS, _MARKS, strict=True):
        text = text.replace(mask, mark)
    return text.replace(_PUNCTUATION, "").replace(_LETTER, "")


def _mask(found: re.Match[str]) -> str:
    written = found[0]
    if written[0] == "\\":
        return written
    if written in "<]":
        return written + _LETTER
    if written[0] == "*" or written.startswith("~~"):
        return _emphasis(found)
    return written.translate(_HIDE)


def _emphasis(run: re.Match[str]) -> str:
    """`2*3*4` opens no emphasis, and `**注意：**这` closes one though no space follows."""
    text, (start, end) = run.string, run.span()
    before, after = text[start - 1 : start].strip(), text[end : end + 1].strip()
    if not (before and after):
        return run[0]
    if CJK.search(before + after):
        return _LETTER + run[0] + _LETTER
    if _OPERATOR_OR_GLOB.match(text, start):
        return _LETTER + run[0] + _PUNCTUATION
    return run[0]
