"""Turns values into what a page shows. Nothing in a message can become markup of its own."""

import json
import re
import zlib
from functools import cache, lru_cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from routing.words import WORD

Mentions = tuple[tuple[str, int], ...]  # a label in the text, and its hue

HUES = 8
LONGEST_MARKDOWN = 20_000  # beyond it, parsing would hold up the gateway
_LINKED = ("http://", "https://", "mailto:")


def _image_as_link(_: Any, tokens: list[Token], index: int, *__: Any) -> str:
    """Loading a picture would tell its server whatever a model had put in the address."""
    image = tokens[index]
    link = Markup('<a class="picture" href="{0}" target="_blank" rel="noreferrer">{1}</a>')
    return str(link.format(image.attrs["src"], image.content or image.attrs["src"]))


def _link(_: Any, tokens: list[Token], index: int, *__: Any) -> str:
    link = Markup('<a href="{0}" title="{0}" target="_blank" rel="noreferrer">')
    return str(link.format(tokens[index].attrs["href"]))


def _cell(_: Any, tokens: list[Token], index: int, *__: Any) -> str:
    """The policy allows no `style` attribute."""
    side = str(tokens[index].attrs.get("style", "")).partition(":")[2]
    return f'<{tokens[index].tag} class="{side}">'


def _text(_: Any, tokens: list[Token], index: int, __: Any, env: dict[str, Any]) -> str:
    """Marks the mentions, each in its agent's colour."""
    hues, text = env["mentions"], tokens[index].content
    if not hues:
        return str(escape(text))
    labels = "|".join(map(re.escape, sorted(hues, key=len, reverse=True)))
    mention = Markup('<span class="mention hue{}">{}</span>')
    pieces = re.split(f"({labels})(?![{WORD}])", text)
    return "".join(mention.format(hues[p], p) if i % 2 else escape(p) for i, p in enumerate(pieces))


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(_LINKED)


@cache
def _parser() -> MarkdownIt:
    parser = _Parser("commonmark", {"html": False, "breaks": True})
    parser.enable(["table", "strikethrough"])
    rules = {"image": _image_as_link, "link_open": _link, "th_open": _cell, "td_open": _cell}
    for name, rule in (rules | {"text": _text}).items():
        parser.add_render_rule(name, rule)
    return parser


@lru_cache(maxsize=128)
def _rendered(text: str, mentions: Mentions) -> Markup:
    return Markup(_parser().render(text, {"mentions": dict(mentions)}))


def markdown(text: str, mentions: Mentions = ()) -> Markup:
    if len(text) > LONGEST_MARKDOWN:
        return Markup('<p class="verbatim">{}</p>').format(text)
    return _rendered(text, mentions)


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
