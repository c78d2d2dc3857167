"""Recognises NO_REPLY and HEARTBEAT_OK, with whatever formatting a model adds."""

import re

_WORDS = ("NO_REPLY", "HEARTBEAT_OK")
_DECORATION = " \t\r\n*_`.。!"
# What a model may add to HEARTBEAT_OK. Any other words, however few, may be a report.
_PLEASANTRIES = re.compile(
    r"(all|everything)( is| looks)? (fine|good|well|clear|quiet|ok)"
    r"|nothing (new|to do|to report|needs attention)|一切正常|没有异常|无异常|无需处理|\W",
    re.IGNORECASE,
)
# One of the words as a sentence of its own, first or last. Within a sentence it is being spoken of.
_ALONE = rf"[*_`]*(?:{'|'.join(_WORDS)})[*_`]*"
_LEADING = re.compile(rf"\A{_ALONE}(?:[.。!,，:：]|\s+[-–—]| *\n|(?= [A-Z]))\s*")
_TRAILING = re.compile(
    rf"(?:(?<=[^\w\s:：,，=*`\"'“(（-])(?<!\.(?=\S))|(?<=\n))\s*{_ALONE}[.。!]?\Z"
)
# Or tacked on with no full stop, unless the words before it lead up to it.
_BARE = rf"(?:{'|'.join(_WORDS)})"
_TACKED_ON = re.compile(
    rf"""(?:\n\s*[\["“(]{_BARE}[]"”)]|(?:[,，]| [-–—])\s*{_BARE}"""
    rf"|(?<=\w) {_BARE}|(?<=[一-鿿]){_BARE})\Z"
)
_LEADS_UP = re.compile(
    r"(?:\b(?:is|was|word|token|with|as|or|only|just|say|says|said|use|write|send|answer|reply"
    r"|return)|[是用为写说答复回])\Z",
    re.IGNORECASE,
)
_TAIL = 40  # longer than either word with its formatting


def without_silence(text: str, *, heartbeat: bool = False) -> str:
    """What is left to say: nothing, or the text without a word of silence at either end."""
    if is_silence(text, heartbeat=heartbeat):
        return ""
    tail = max(len(text) - _TAIL, 0)
    word = _TRAILING.search(text, tail)
    if not word and (last := _TACKED_ON.search(text, tail)):
        word = None if _LEADS_UP.search(text, tail, last.start()) else last
    if word:
        text = text[: word.start()].rstrip()
    return _LEADING.sub("", text)


def is_silence(text: str, *, heartbeat: bool = False) -> bool:
    if heartbeat:
        text = _PLEASANTRIES.sub("", text)
    return _undecorated(text) in _WORDS


def without_silence_so_far(so_far: str) -> str:
    """Like `without_silence` for a partial answer: a word that has only begun is hidden too."""
    bare = _undecorated(so_far)
    if any(word.startswith(bare) for word in _WORDS):
        return ""
    for word in _WORDS:
        for length in range(2, len(word)):
            if so_far.endswith(word[:length]):
                whole = so_far + word[length:]
                if (rest := without_silence(whole)) != whole:
                    return rest
    return without_silence(so_far)


def _undecorated(text: str) -> str:
    return text.strip(_DECORATION)[:20].upper()
