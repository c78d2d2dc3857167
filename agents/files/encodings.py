"""Text files as people save them: Excel's GBK, Notepad's UTF-16 and the like."""

import codecs
import re
import threading

SAMPLE = 1 << 18  # so many bytes are enough to tell an encoding

# What editors and spreadsheets save. With rarer ones in the list, a short file is mistaken more
# often, and plain ASCII can pass for UTF-7 or HZ.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "big5", "cp932", "cp949", "cp1250", "cp1251", "cp1252"),
)

_FIELD_END = re.compile(rb'[\r\n\t,;"]')  # in none of the code pages is one part of a character
_OPENING_FIELDS = 5
_DAMAGE = re.compile("\ufffd{1,4}")  # one bad byte spoils a character of up to four

_detecting = threading.Lock()  # each detection that runs at once takes memory of its own


def _telling_part(data: bytes) -> bytes:
    """Without most of its ASCII and its repeats, in which chardet loses a few Chinese names."""
    if b"\0" in data:  # UTF-16, UTF-32 or binary
        return data
    fields = _FIELD_END.split(data)
    rest = (each for each in fields[_OPENING_FIELDS:] if not each.isascii())
    return b",".join([*fields[:_OPENING_FIELDS], *dict.fromkeys(rest)])


def is_damaged_utf8(data: bytes, odds: int = 3) -> bool:
    """Whether it has bad bytes, but `odds` good characters beyond ASCII for each damaged one.

    chardet rules UTF-8 out for a single bad byte. A code page's text seldom forms such characters.
    """
    text, _ = decode_part(data, "utf-8", is_last=False)
    good = len(text) - len(text.encode("ascii", "ignore")) - text.count("\ufffd")
    return "\0" not in text and 0 < odds * len(_DAMAGE.findall(text)) <= good


def encoding_of(data: bytes) -> str:
    """Judged by its start. The codec keeps a byte order mark, as the first character."""
    import chardet

    with _detecting:
        found = chardet.detect(
            _telling_part(data[:SAMPLE]),
            max_bytes=SAMPLE,
            compat_names=False,
            include_encodings=_ENCODINGS,
            no_match_encoding="utf-8",
        )["encoding"]
    if found in ("utf-16", "utf-32"):  # these codecs would write this machine's byte order
        return f"{found}-le" if data.startswith(codecs.BOM_UTF16_LE) else f"{found}-be"
    # ASCII fits every code page, and chardet may name any, or none if it has colour codes.
    if (
        not found
        or found == "utf-8-sig"
        or (data[:SAMPLE].isascii() and not found.startswith("utf"))
    ):
        return "utf-8"
    # In a code page of single bytes, even one such character is no accident.
    odds = 1 if found.startswith("cp125") else 3
    return (
        "utf-8" if not found.startswith("utf") and is_damaged_utf8(data[:SAMPLE], odds) else found
    )


def decode_part(data: bytes, encoding: str, *, is_last: bool) -> tuple[str, int]:
    """The text, and how many bytes it took: a character that the cut splits is left out."""
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    text = decoder.decode(data, final=is_last)
    return text.removeprefix("\ufeff"), len(data) - len(decoder.getstate()[0])


def start_of_text(data: bytes, encoding: str, characters: int) -> str | None:
    """At least so many characters, if the file has them. None if it is not text."""
    start = data[: 4 * characters + 4]
    text, _ = decode_part(start, encoding, is_last=len(start) == len(data))
    return None if "\0" in text or text.count("\ufffd") > 4 + len(text) / 100 else text


def saved_as(encoding: str) -> str:
    """The code page of the program that saved such a file. chardet names a larger one."""
    return {"gb18030": "gbk", "big5hkscs": "cp950"}.get(encoding, encoding)
