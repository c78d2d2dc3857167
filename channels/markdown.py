"""One Markdown parse for every platform: a flat list of blocks, each a run of styled spans.

A span's text is literal. Only `parse` gives a span a link or a mention, so whatever a model or a
person wrote can do no more than that once the platform's writer has escaped it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

import pyromark

from channels.markdown_masks import AFTER_SCHEME, masked, unmasked
from crewgate.message import Mention

_OPTIONS = pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH
_DEEPEST_INDENT = 24
_LONGEST_LINK = 1000  # a longer one stays text, since a link cannot be split between messages
_LONGEST_NAME = 64
_MARKUP = re.compile(r"[\\`*_~\[<&|]|^(?:[\s#>+=-]|\d+[.)])|[ \t]$", re.MULTILINE)
_LINKABLE = re.compile(r"https?://\w", re.IGNORECASE)
_URL = re.compile(f"(https?{AFTER_SCHEME})", re.ASCII)
_LANGUAGE = re.compile(r"[\w+#.-]{0,30}", re.ASCII)
_NUMBER = re.compile(rb"\s*(\d+)([.)])")
_STYLES = {"Strong": "bold", "Emphasis": "italic", "Strikethrough": "strike"}
_INLINE = {
    "Text",
    "Code",
    "Html",
    "InlineHtml",
    "SoftBreak",
    "HardBreak",
    "Link",
    "Image",
    *_STYLES,
}
_NOT_PROSE = {"CodeBlock", "Rule", "Table", "Item"}


class Span(NamedTuple):
    text: str
    styles: frozenset[str] = frozenset()  # of bold, italic, strike and code
    link: str = ""  # http or https; equal to `text` for a bare address
    mention: str = ""  # the platform's id of someone whom the gateway asked to mention


Spans = tuple[Span, ...]
BOLD, CODE = frozenset({"bold"}), frozenset({"code"})


class Block(NamedTuple):
    kind: Literal["paragraph", "heading", "code", "table", "rule"]
    spans: Spans = ()
    rows: tuple[tuple[Spans, ...], ...] = ()  # a table's, header first
    language: str = ""
    level: int = 0  # a heading's
    indent: int = 0  # in a list, the columns before the marker
    marker: str = ""  # "- " or "3. " where a list item starts
    quoted: bool = False
    tight: bool = False  # no empty line before it

    @property
    def text(self) -> str:
        return "".join([span.text for span in self.spans])


def parse(text: str, mentions: Sequence[Mention] = ()) -> list[Block]:
    """Raw HTML stays text, and so does a link that is not to the web."""
    text = text.encode(errors="replace").decode().rstrip()
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")
    line = _SpanBuilder(mentions)
    if _MARKUP.search(text):
        blocks = list(_BlockReader(masked(text), line).blocks())
        if any(block.text.strip() or block.rows or block.marker for block in blocks):
            return blocks
    line.add(text)
    return [Block("paragraph", spans)] if (spans := line.take()) else []


def label(speaker: str) -> Block | None:
    """The line that says who speaks, where one bot carries several agents."""
    name = " ".join(speaker.split())[:_LONGEST_NAME]
    return Block("paragraph", (Span(name, BOLD),)) if name else None


def restyled(spans: Spans, styles: frozenset[str]) -> Spans:
    return tuple(span._replace(styles=span.styles | styles) for span in spans)


class _SpanBuilder:
    """Gathers the parser's inline events into spans."""

    def __init__(self, mentions: Sequence[Mention]) -> None:
        self.runs: list[tuple[frozenset[str], str, list[str]]] = []  # styles, link and pieces
        self._styles = [frozenset[str]()]
        self._links = [("", "", 0)]  # the URL, text to append, and the piece count at its start
        self._pieces = 0
        self._ids = {each.label: each.id for each in mentions if each.label}
        labels = "|".join(
            re.escape(each) + (r"(?![_-]?\w|\.[a-z]{2})" if each[-1].isascii() else "")
            for each in sorted(self._ids, key=len, reverse=True)
        )
        self._labels = labels and re.compile(f"(?<![0-9A-Za-z])({labels})", re.ASCII)

    def add(self, text: str, code: bool = False) -> None:
        styles, link = self._styles[-1] | CODE if code else self._styles[-1], self._links[-1][0]
        self._pieces += 1
        if self.runs and self.runs[-1][:2] == (styles, link):
            self.runs[-1][2].append(text)
        else:
            self.runs.append((styles, link, [text]))

    def read(self, edge: str, name: str, detail: Any) -> None:
        if not edge:
            self.add("\n" if detail is None else detail, name == "Code")
        elif name in _STYLES and edge == "Start":
            self._styles.append(self._styles[-1] | {_STYLES[name]})
        elif name in _STYLES:
            self._styles.pop()
        elif edge == "Start":
            written = unmasked(detail["dest_url"])
            url = quote(written, safe=";/?:@&=+$,!*'()#%")
            link = url if _is_linkable(url) else ""
            notes = filter(None, ("" if link else written, detail["title"]))
            self._links.append((link, "".join(f" ({each})" for each in notes), self._pieces))
        else:
            link, after, before = self._links[-1]
            if self._pieces == before:
                self.add(link)
            self._links.pop()
            self.add(after)

    def take(self) -> Spans:
        """Returns the spans gathered so far, with bare URLs linked and the given mentions marked."""
        found: list[Span] = []
        for styles, link, pieces in self.runs:
            text = unmasked("".join(pieces))
            if link or "code" in styles or not (self._labels or "://" in text):
                found.append(Span(text, styles, link))
                continue
            for index, piece in enumerate(_URL.split(text)):
                if index % 2:
                    found.append(Span(piece, styles, piece if _is_linkable(piece) else ""))
                    continue
                for at, part in enumerate(self._labels.split(piece) if self._labels else [piece]):
                    found.append(Span(part, styles, mention=self._ids[part] if at % 2 else ""))
        self.runs = []
        return tuple([span for span in found if span.text])


class _BlockReader:
    """Flattens the parser's nested blocks."""

    def __init__(self, text: str, line: _SpanBuilder) -> None:
        self._text, self._source, self._line = text, text.encode(), line
        self._markers: list[str] = []  # of the open list items
        self._quotes = 0
        self._marker_pending = self._in_list = False
        self._closed = ""  # the marker of an item that has just ended
        self._info = ""  # what follows the open fence
        self._rows: list[list[Spans]] = []
        self._cell = slice(0)  # where the last cell is in the source

    def blocks(self) -> Iterator[Block]:
        for event, at in pyromark.events_with_range(self._text, options=_OPTIONS):
            edge, name, detail = _unpack_event(event)
            if name in _INLINE:
                self._line.read(edge, name, detail)
            elif name in ("TableCell", "TableHead", "TableRow"):
                self._read_table(edge, name, slice(at["start"], at["end"]))
            else:
                yield from self._blocks_ended_by(edge, name, detail)
                self._enter_or_leave(edge, name, detail, at["start"])

    def _blocks_ended_by(self, edge: str, name: str, detail: Any) -> Iterator[Block]:
        spans = self._line.take() if self._line.runs else ()
        if (edge, name) == ("End", "CodeBlock"):
            if (code := _code(self._info, "".join(span.text for span in spans))).text.strip():
                yield code
        elif spans:
            level = int(detail[1]) if (edge, name) == ("End", "Heading") else 0
            yield self._text_block(spans, level)
        elif self._marker_pending and name in _NOT_PROSE:
            yield self._text_block((), 0)  # the marker alone, as in the answer "42."
        if name == "Rule":
            yield Block("rule")
        elif (edge, name) == ("End", "Table"):
            yield Block("table", rows=tuple(map(tuple, self._rows)))

    def _enter_or_leave(self, edge: str, name: str, detail: Any, start: int) -> None:
        sibling, self._closed = self._closed, ""
        match name, edge:
            case "Item", "Start":
                self._markers.append(self._marker(start, sibling))
                self._marker_pending = True
            case "Item", "End":
                self._closed = self._markers.pop()
            case "BlockQuote", _:
                self._quotes += 1 if edge == "Start" else -1
            case "CodeBlock", "Start":
                self._info = "" if detail == "Indented" else unmasked(detail["Fenced"])
                self._in_list = False
            case "Table" | "Rule", _:
                self._rows, self._in_list = [], False

    def _read_table(self, edge: str, name: str, at: slice) -> None:
        if name == "TableCell":
            if edge == "End":
                self._rows[-1].append(self._line.take())
                self._cell = at
        elif edge == "Start":
            self._rows.append([])
        elif self._source[self._cell.stop : at.stop].strip(b"| \t\n"):
            self._rows[-1][-1] = self._with_surplus(self._source[self._cell.start : at.stop])

    def _text_block(self, spans: Spans, level: int) -> Block:
        marker = self._markers[-1] if self._marker_pending else ""
        indent = min(sum(map(len, self._markers[:_DEEPEST_INDENT])) - len(marker), _DEEPEST_INDENT)
        tight = self._in_list and self._marker_pending
        self._marker_pending, self._in_list = False, bool(self._markers)
        kind: Literal["heading", "paragraph"] = "heading" if level else "paragraph"
        return Block(kind, spans, (), "", level, indent, marker, self._quotes > 0, tight)

    def _marker(self, start: int, sibling: str) -> str:
        if not (found := _NUMBER.match(self._source, start)):
            return "- "
        counts = found[1] == b"1" and sibling[:1].isdecimal()  # "1." throughout means "count"
        return f"{int(sibling[:-2]) + 1 if counts else found[1].decode()}{found[2].decode()} "

    def _with_surplus(self, cells: bytes) -> Spans:
        """Markdown drops a row's surplus cells. This joins them to the last cell instead."""
        joined = re.sub(r"\\?\|", r"\\|", cells.decode().strip().removesuffix("|"))
        return next(_BlockReader(f"| {joined} |\n|-|", self._line).blocks()).rows[0][0]


def _unpack_event(event: Any) -> tuple[str, str, Any]:
    """An event as its edge ("Start", "End" or ""), its name and its detail."""
    if type(event) is str:
        return "", event, None
    [(key, value)] = event.items()
    if key not in ("Start", "End"):
        return "", key, value
    if type(value) is str:
        return key, value, None
    [(name, detail)] = value.items()
    return key, name, detail


def _code(info: str, text: str) -> Block:
    info, text = info.strip(), text.rstrip("\n")
    if not _LANGUAGE.fullmatch(info):
        info, text = "", f"{info}\n{text}".rstrip("\n")
    elif not text.strip():
        info, text = "", info
    return Block("code", (Span(text),), language=info)


def _is_linkable(url: str) -> bool:
    return len(url) <= _LONGEST_LINK and bool(_LINKABLE.match(url))
