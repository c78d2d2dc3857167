"""Turns values into what a page shows. Nothing in a message can become markup of its own."""

import json
import re
import zlib
from functools import lru_cache
from html import escape
from itertools import islice
from typing import Any

import pyromark
from markupsafe import Markup

from channels.markdown_masks import masked, unmasked
from routing.words import WORD

Mentions = tuple[tuple[str, int], ...]  # a label in the text, and its hue

HUES = 8
LONGEST_MARKDOWN = 20_000  # beyond it, parsing would hold up the gateway
_MOST_EVENTS = 30_000  # a wide table is filled out with empty cells
_OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH
_TAGS = {
    "Paragraph": "p",
    "BlockQuote": "blockquote",
    "Item": "li",
    "TableHead": "tr",
    "TableRow": "tr",
    "Emphasis": "em",
    "Strong": "strong",
    "Strikethrough": "s",
}
_LINK = '<a class="{0}" href="{1}" title="{1}" target="_blank" rel="noreferrer">'


class _Html:
    """Writes the parser's events. Its own HTML would pass tags, pictures and any link through."""

    def __init__(self, mentions: Mentions) -> None:
        self._hues = dict(mentions)
        labels = "|".join(map(re.escape, sorted(self._hues, key=len, reverse=True)))
        self._labels = labels and re.compile(f"({labels})(?![{WORD}])")
        self._closers: list[str] = []
        self._sides: tuple[str, ...] = ()  # of the table's columns
        self._cells = 0

    def of(self, event: Any) -> str:
        match event:
            case {"Text": text} | {"Html": text} | {"InlineHtml": text}:
                return self._text(unmasked(text))
            case {"Code": text}:
                return f"<code>{escape(unmasked(text))}</code>"
            case {"Start": element}:
                opener, closer = self._tags(element)
                self._closers.append(closer)
                return opener
            case {"End": _}:
                return self._closers.pop()
        return "<hr>" if event == "Rule" else "<br>\n"

    def _text(self, text: str) -> str:
        """Marks the mentions, each in its agent's colour."""
        if not self._labels or self._closers[-1:] == ["</code></pre>\n"]:
            return escape(text)
        return "".join(
            f'<span class="mention hue{self._hues[p]}">{escape(p)}</span>' if i % 2 else escape(p)
            for i, p in enumerate(self._labels.split(text))
        )

    def _tags(self, element: Any) -> tuple[str, str]:
        more = ""
        match element:
            case {"CodeBlock": _}:
                return "<pre><code>", "</code></pre>\n"
            case {"Link": link} | {"Image": link}:
                return _link(unmasked(link["dest_url"]), "Image" in element)
            case {"Heading": heading}:
                tag = heading["level"].lower()
            case {"List": first}:
                tag, more = ("ul", "") if first is None else ("ol", f' start="{first}"')
            case {"Table": sides}:
                tag, self._sides, self._cells = "table", sides, 0
            case "TableCell":  # the policy allows no `style` attribute
                row, column = divmod(self._cells, len(self._sides))
                tag, more = "td" if row else "th", f' class="{self._sides[column].lower()}"'
                self._cells += 1
            case _:
                tag = _TAGS.get(element if isinstance(element, str) else min(element), "p")
        return f"<{tag}{more}>", f"</{tag}>" + "\n" * (tag not in ("em", "strong", "s"))


def _link(url: str, is_picture: bool) -> tuple[str, str]:
    """Loading a picture would tell its server whatever a model had put in the address."""
    if not url.lower().startswith(("http://", "https://")):
        return "", f" ({escape(url)})"
    return _LINK.format("picture" * is_picture, escape(url)), "</a>"


@lru_cache(maxsize=128)
def _rendered(text: str, mentions: Mentions) -> Markup | None:
    parsed = pyromark.events(masked(text.encode(errors="replace").decode()), options=_OPTIONS)
    events = list(islice(parsed, _MOST_EVENTS))
    return Markup("".join(map(_Html(mentions).of, events))) if len(events) < _MOST_EVENTS else None


def markdown(text: str, mentions: Mentions = ()) -> Markup:
    html = _rendered(text, mentions) if len(text) <= LONGEST_MARKDOWN else None
    return Markup('<p class="verbatim">{}</p>').format(text) if html is None else html


def ticks(text: str) -> Markup:
    """One of the gateway's own sentences, with its `names` set as code."""
    pieces, code = re.split(r"`([^`]+)`", text), Markup("<code>{}</code>")
    return Markup().join(code.format(piece) if i % 2 else piece for i, piece in enumerate(pieces))


def hue(name: str) -> int:
    return zlib.crc32(name.encode(errors="replace")) % HUES


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {rest} s"


def count(number: int) -> str:
    if number >= 10**6:
        return f"{number / 10**6:,.1f}M"
    return f"{number / 1000:.1f}k" if number >= 10**4 else f"{number:,}"


def money(amount: float | None, currency: str) -> str:
    if amount is None:
        return "–"
    sign = {"USD": "$", "CNY": "¥", "EUR": "€", "GBP": "£"}.get(currency, f"{currency} ")
    if 0 < amount < 0.0001:
        return f"<{sign}0.0001"
    whole, _, fraction = f"{amount:,.{4 if amount < 0.1 else 2}f}".partition(".")
    return f"{sign}{whole}.{fraction.rstrip('0'):0<2}"


def pretty(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
