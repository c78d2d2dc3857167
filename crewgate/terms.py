"""Cuts text into search terms. Scripts without spaces give characters and pairs of them."""

import re
import unicodedata
from itertools import pairwise

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_RUN = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")
_ENDING = re.compile(r"(?<=[a-z]{3})(ies|ing|ed|es|(?<!s)s|e|y)$")
_SHORT_WITH_E = re.compile(r"(?<![a-z0-9])[a-z]{3}e(?=[sd]?(?![a-z0-9]))")
_ACCENT = re.compile("[\u0300-\u036f]")
_STOP_WORDS = re.compile(
    "a|an|and|ar|are|did|do|doe|for|i|in|is|it|m[ey]|o[fnr]|s|the|to|was|what|[的了是在我你吗呢么什和]"
)
_LONGEST = 40


def folded(text: str) -> str:
    """Without case, width or Latin accents."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).casefold()


def terms_of(text: str) -> dict[str, float]:
    """Each term, in order, with the weight of a match on it."""
    found: dict[str, float] = {}
    for unspaced, word in _RUN.findall(folded(text)):
        if word:
            found[_ENDING.sub("", word[:_LONGEST])] = 1
        else:
            found.update((first + second, 1) for first, second in pairwise(unspaced))
            found.update(dict.fromkeys(unspaced, 0.3))
    return found


def strict_terms_of(text: str) -> dict[str, float]:
    """For a search that does not rank: "notes" has the stem "not", so it also gives "note"."""
    return terms_of(text) | dict.fromkeys(_SHORT_WITH_E.findall(folded(text)), 1)


def query_terms(query: str, most: int = 48) -> dict[str, float]:
    """Words such as "the" count only when there are no others."""
    terms = terms_of(query)
    significant = {
        term: weight for term, weight in terms.items() if not _STOP_WORDS.fullmatch(term)
    }
    return dict(sorted((significant or terms).items(), key=lambda each: -each[1])[:most])


def words_of(text: str) -> list[str]:
    """Whole words, and the characters of scripts without spaces."""
    runs = _RUN.findall(folded(text))
    return [each for unspaced, word in runs for each in ([word[:_LONGEST]] if word else unspaced)]


def needles_of(query: str) -> list[str]:
    """What a folded text must contain: each word's stem, and each unspaced run whole."""
    runs = _RUN.findall(folded(query))
    return [unspaced or _ENDING.sub("", word[:_LONGEST]) for unspaced, word in runs]
