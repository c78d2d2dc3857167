"""Finds our own English in a text that should be Chinese."""

import re

# Code, quoted words, commands and links may stay as they are.
_KEPT = re.compile(r"(?<!`)`[^`\n]+`(?!`)|“[^”]*”|/[a-z]+( [a-z]+\b)*|https?://\S+")
_TWO_WORDS = re.compile(r"(?<![\w./@$-])[A-Za-z][a-z']* [a-z]{2,}\b(?![.:/_]\w)", re.ASCII)


def english_in(text):
    return _TWO_WORDS.findall(_KEPT.sub("…", text))
