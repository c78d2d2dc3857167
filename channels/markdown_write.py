"""Writes parsed Markdown in a platform's own markup."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import pairwise

from channels.markdown import BOLD, CODE, Block, Span, Spans, restyled
from channels.markdown_masks import CJK

_WIDEST_GRID = 60  # a phone wraps a wider one into nonsense
_SPECIAL = re.compile(r"[\\`*_~\[\]<>&|#]|^[+=-]|(?<=\d)[.)](?= |$)", re.MULTILINE)
_TICKS, _LINES = re.compile("`+"), re.compile("(\n)")


def as_lines(table: Block, header: bool = True) -> Block:
    """A table as a paragraph, a line for each row."""
    spans: list[Span] = []
    for number, row in enumerate(table.rows):
        for column, cell in enumerate(row):
            spans.append(Span(" | " if column else "\n"))
            spans += restyled(cell, BOLD) if header and not number else cell
    return Block("paragraph", tuple(spans[1:]), tight=table.tight)


def simplified(block: Block) -> Block:
    """For a platform without headings, rules and tables: a paragraph or code."""
    if block.kind == "heading":
        return block._replace(kind="paragraph", spans=restyled(block.spans, BOLD))
    if block.kind == "rule":
        return block._replace(kind="paragraph", spans=(Span("————————"),))
    if block.kind != "table":
        return block
    if any(span.link or span.mention for row in block.rows for cell in row for span in cell):
        return as_lines(block)
    rows = [["".join(span.text for span in cell) for cell in row] for row in block.rows]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    if sum(widths) + 3 * len(widths) > _WIDEST_GRID:
        return as_lines(block)
    lines = [
        " | ".join(c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in rows
    ]
    lines.insert(1, "-+-".join("-" * max(width, 1) for width in widths))
    return Block("code", (Span("\n".join(lines)),), tight=block.tight)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


class Dialect:
    """Writes CommonMark. A platform overrides what it spells differently."""

    marks: Mapping[str, str] = {"strike": "~~", "bold": "**", "italic": "*"}  # outermost first
    native: frozenset[str] = frozenset({"heading", "rule", "table"})  # others are `simplified`
    bullet = "- "

    def escape(self, text: str) -> str:
        return _SPECIAL.sub(r"\\\g<0>", text)

    def mention(self, span: Span) -> str:
        return self.escape(span.text)

    def link(self, written: str, span: Span) -> str:
        """`written` is the span's text, already escaped."""
        return f"[{written}]({span.link.replace('(', '%28').replace(')', '%29')})"

    def code(self, text: str) -> str:
        if "`" not in text:
            return f"`{text}`"
        ticks = _longer_than_any_ticks(text, 1)
        return f"{ticks} {text} {ticks}"

    def fence(self, text: str, language: str) -> str:
        ticks = _longer_than_any_ticks(text, 3)
        return f"{ticks}{language}\n{text}\n{ticks}"

    def write(self, blocks: Sequence[Block]) -> str:
        written: list[str] = []
        deepest = 0  # an item that has lost its parent to a split must not be read as code
        for block in blocks:
            if block.indent > deepest:
                block = block._replace(indent=deepest)
            deepest = block.indent + len(block.marker)
            # Without an empty line, these would be read as more of the paragraph above.
            apart = block.kind in ("table", "rule") and block.kind in self.native
            written += ["\n" if block.tight and not apart else "\n\n", self.block(block)]
        return "".join(written[1:])

    def block(self, block: Block) -> str:
        if block.kind not in self.native:
            block = simplified(block)
        match block.kind:
            case "code":
                return self.fence(block.text, block.language)
            case "rule":
                return "---"
            case "table":
                rows = [[self._cell(cell) for cell in row] for row in block.rows]
                rows.insert(1, ["---"] * len(rows[0]))
                return "\n".join(f"| {' | '.join(row)} |" for row in rows)
        text = self.spans(block.spans)
        if block.kind == "heading":
            text = "#" * block.level + " " + text.replace("\n", " ")
        margin = "> " * block.quoted + " " * block.indent
        marker = self.bullet if block.marker == "- " else block.marker
        return margin + marker + text.replace("\n", f"\n{margin}{' ' * len(marker)}")

    def gap(self, left: Span, right: Span) -> str:
        """The separator needed between two adjacent spans for their markup to be recognised."""
        return ""

    def spans(self, spans: Spans) -> str:
        """Adjacent spans share their style marks. Marks close before a space or a line's end."""
        if len(spans) == 1 and spans[0] == Span(text := spans[0].text.strip()) and "\n" not in text:
            return self.escape(text)
        written: list[str] = []
        opened: list[str] = []
        space = ""
        for span in self._with_gaps(spans):
            styles = [s for s in self.marks if s in span.styles] if span.styles else ()
            for line in _LINES.split(span.text) if "\n" in span.text else (span.text,):
                core = line.strip()
                while opened and (line == "\n" or (core and not span.styles.issuperset(opened))):
                    written.append(self.marks[opened.pop()])
                if not core:
                    space += line
                    continue
                before, _, after = line.partition(core)
                written.append(space + before)
                for style in styles:
                    if style not in opened:
                        opened.append(style)
                        written.append(self.marks[style])
                written.append(self._span(Span(core, *span[1:])))
                space = after
        return "".join([*written, *(self.marks[style] for style in reversed(opened)), space])

    def _with_gaps(self, spans: Spans) -> list[Span]:
        apart = list(spans[:1])
        for left, right in pairwise(spans):
            touch = left.text[-1:].strip() and right.text[:1].strip()
            if touch and (gap := self.gap(left, right)):
                apart.append(Span(gap, (left.styles & right.styles) - CODE))
            apart.append(right)
        return apart

    def _span(self, span: Span) -> str:
        if span.mention:
            return self.mention(span)
        written = self.code(span.text) if "code" in span.styles else self.escape(span.text)
        return self.link(written, span) if span.link else written

    def _cell(self, cell: Spans) -> str:
        written = self.spans(cell).replace("\n", " ")
        return re.sub(r"(?<!\\)\|", r"\\|", written) if "|" in written else written


class ChatMarkup(Dialect):
    """The reduced Markdown of chat apps: no headings or tables, and only one length of fence."""

    native: frozenset[str] = frozenset()

    def code(self, text: str) -> str:
        return self.escape(text) if "`" in text else f"`{text}`"

    def fence(self, text: str, language: str) -> str:
        return "```{}\n{}\n```".format(language, re.sub("`(?=``)", "`\u200b", text))


class WordMarkup(ChatMarkup):
    """Slack's and WhatsApp's: single marks, which count only at the edge of a word."""

    marks: Mapping[str, str] = {"strike": "~", "bold": "*", "italic": "_"}

    def fence(self, text: str, language: str) -> str:
        return super().fence(text, "")

    def gap(self, left: Span, right: Span) -> str:
        outside = left.text[-1] * bool(right.styles - left.styles)
        outside += right.text[0] * bool(left.styles - right.styles)
        return " " if CJK.search(outside) else "\u200b" * any(map(str.isalnum, outside))


class Plain(Dialect):
    """No markup: what is sent when a platform refuses the formatted message."""

    marks: Mapping[str, str] = {}
    native: frozenset[str] = frozenset()
    bullet = "• "

    def escape(self, text: str) -> str:
        return text

    def link(self, written: str, span: Span) -> str:
        is_address = span.text in span.link and "://" in span.text
        return written if is_address else f"{written} ({span.link})"

    def code(self, text: str) -> str:
        return self.escape(text)

    def fence(self, text: str, language: str) -> str:
        return self.escape(text)


def _longer_than_any_ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in _TICKS.findall(text))])
