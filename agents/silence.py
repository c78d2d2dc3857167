"""The words with which an agent says nothing, however a model dresses them."""

import re

_WORDS = ("NO_REPLY", "HEARTBEAT_OK")
_DRESSING = " \t\r\n*_`.。!"
# What a model may add to HEARTBEAT_OK. Any other words, however few, may be a report.
_PLEASANTRIES = re.compile(
    r"(all|everything)( is| looks)? (fine|good|well|clear|quiet|ok)"
    r"|nothing (new|to do|to report|needs attention)|一切正常|没有异常|无异常|无需处理|\W",
    re.IGNORECASE,
)


def is_silence(text: str, *, heartbeat: bool = False) -> bool:
    if heartbeat:
        text = _PLEASANTRIES.sub("", text)
    return _bare(text) in _WORDS


def may_become_silence(so_far: str) -> bool:
    """Of an answer that is still being written, which is then not to be shown yet."""
    bare = _bare(so_far)
    return any(word.startswith(bare) for word in _WORDS)


def _bare(text: str) -> str:
    return text.strip(_DRESSING)[:20].upper()
