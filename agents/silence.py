"""The words with which an agent says nothing, however a model dresses them."""

import re

_WORDS = ("NO_REPLY", "HEARTBEAT_OK")
_DRESSING = " \t\r\n*_`.。!"
_ALL_IS_WELL = re.compile(r"^\W*HEARTBEAT_OK|HEARTBEAT_OK\W*$")
_LONGEST_PLEASANTRY = 50  # bytes, with HEARTBEAT_OK; more than this is something to report
_RESERVATION = re.compile(r"\b(?:but|however|except)\b|但|不过|\d", re.IGNORECASE)


def is_silence(text: str, *, heartbeat: bool = False) -> bool:
    is_short = len(text[:99].encode(errors="replace")) <= _LONGEST_PLEASANTRY
    if heartbeat and is_short and _ALL_IS_WELL.search(text):
        return not _RESERVATION.search(text)
    return _bare(text) in _WORDS


def may_become_silence(so_far: str) -> bool:
    """Of an answer that is still being written, which is then not to be shown yet."""
    bare = _bare(so_far)
    return any(word.startswith(bare) for word in _WORDS)


def _bare(text: str) -> str:
    return text.strip(_DRESSING)[:20].upper()
