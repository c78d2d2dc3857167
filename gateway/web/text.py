"""Turns values into what a page shows. Nothing in a message can become markup of its own."""

import json
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from html import escape
from itertools import groupby
from typing import Any

from markupsafe import Markup

from channels.markdown import Block, Span, Spans, parse
from crewgate.message import Mention

Mentions = tuple[tuple[str, int], ...]  # a label in the text, and its hue

HUES = 8
LONGEST_MARKDOWN = 20_000  # beyond it, parsing would hold up the gateway
_MAX_CELLS = 30_000  # a wide table is filled out with empty ones
_STYLES = {"code": "code", "strike": "s", "italic": "em", "bold": "strong"}
_LINK = '<a href="{0}" title="{0}" target="_blank" rel="noreferrer">{1}</a>'


def _span(span: Span) -> str:
    html = escape(span.text).replace("\n", "<br>\n")
    if span.mention:
        html = f'<span class="mention hue{span.mention}">{html}</span>'
    for style, tag in _STYLES.items():
        html = f"<{tag}>{html}</{tag}>" if style in span.styles else html
    return _LINK.format(escape(span.link), html) if span.link else html


def _element(tag: str, spans: Spans) -> str:
    return f"<{tag}>{''.join(map(_span, spans))}</{tag}>\n"


def _block(block: Block) -> str:
    match block.kind:
        case "code":
            return f"<pre><code>{escape(block.text)}</code></pre>\n"
        case "rule":
            return "<hr>"
        case "table":
            rows = (
                f"<tr>{''.join(_element('td' if number else 'th', cell) for cell in row)}</tr>"
                for number, row in enumerate(block.rows)
            )
            return f"<table>{''.join(rows)}</table>"
    return _element(f"h{block.level}" if block.level else "p", block.spans)


def _nested(blocks: Iterable[Block]) -> Iterator[str]:
    """The blocks are flat, so lists open and close by their indents."""
    lists: list[tuple[int, str]] = []
    for block in blocks:
        number = block.marker[:-2]
        own = block.indent, ("ol" if number else "ul") if block.marker else ""
        while lists and lists[-1] != own and lists[-1][0] >= block.indent:
            yield f"</li></{lists.pop()[1]}>"
        if block.marker:
            if own in lists:
                yield "</li>"
            else:
                lists.append(own)
                yield f"<{own[1]}>"
            yield f'<li value="{number}">' if number else "<li>"
        yield _block(block)
    yield from (f"</li></{tag}>" for _, tag in reversed(lists))


@lru_cache(maxsize=128)
def _rendered(text: str, mentions: Mentions) -> Markup | None:
    """As a chat reads it. A picture is a link: loading it would tell its server the address."""
    lines = text.splitlines()
    if any(line.count("|") * len(lines) > _MAX_CELLS for line in lines):
        return None
    blocks, html = parse(text, [Mention(label, str(hue)) for label, hue in mentions]), ""
    for quoted, run in groupby(blocks, lambda block: block.quoted):
        html += ("<blockquote>{}</blockquote>" if quoted else "{}").format("".join(_nested(run)))
    return Markup(html)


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
