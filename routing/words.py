"""Normalises typed text for comparison: its width, its case and invisible characters."""

import re
import unicodedata

# Scripts that put spaces between words. Beside any other character a word may simply end.
WORD = "0-9A-Za-zÀ-ÖØ-öø-ɏͰ-ԯḀ-ỿ０-９Ａ-Ｚａ-ｚ"
in_word = re.compile(f"[{WORD}]").match

# Soft hyphens, zero-width spaces, direction marks; and joiners, but not in an emoji or in Persian.
_UNSEEN = re.compile(
    r"[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]|[\u200c\u200d](?![^\0-~])"
)


def visible(text: str) -> str:
    return text if text.isascii() else _UNSEEN.sub("", text)


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", visible(text)).casefold()
