"""Writes a post as text and entities, so that Telegram has no markup to parse."""

import re
from collections.abc import Iterator
from typing import Any

from channels.http import Upload
from channels.markdown import CODE, Block, Span
from channels.markdown_split import Limit, utf16_length
from channels.markdown_write import Plain, simplified
from channels.parts import Part, parts_of
from crewgate.message import Outbound

_ENTITIES = {"bold": "bold", "italic": "italic", "strike": "strikethrough", "code": "code"}
# Telegram notifies whoever has such a name, unless it stands in code or a link. A shorter one at
# the end of a span may go on in the next.
_USERNAME = re.compile(r"((?<![\w@])@(?:\w{4,}|\w*\Z))", re.ASCII)
# For a link to a host without a dot, such as localhost, Telegram refuses the whole message.
_WEB_ADDRESS = re.compile(r"\w+://[\w%-]+(?:\.[\w%-]+)+(?::\d+)?(?:[/?#]|$)", re.ASCII)


def render(post: Outbound) -> list[Part | Upload]:
    return parts_of(post, *_LIMITS)


def formatted(part: Part) -> tuple[str, list[dict[str, Any]]]:
    writer = _EntityWriter()
    for block in part.blocks:
        writer.add(block)
    writer.entities.sort(key=lambda each: (each["offset"], -each["length"]))
    return "".join(writer.pieces), writer.entities


def plain(part: Part) -> str:
    return _USERNAME.sub(lambda name: f"@\u2060{name[0][1:]}", Plain().write(part.blocks))


def keyboard(part: Part) -> dict[str, Any] | None:
    if not part.buttons:
        return None
    keys = [{"text": each.label, "callback_data": each.command} for each in part.buttons]
    side_by_side = len(keys) <= 3 and sum(len(each.label) for each in part.buttons) <= 24
    return {"inline_keyboard": [keys] if side_by_side else [[key] for key in keys]}


class _EntityWriter:
    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.entities: list[dict[str, Any]] = []
        self._length = 0
        self._quote: dict[str, Any] | None = None

    def add(self, block: Block) -> None:
        block = simplified(block)
        if self.pieces:
            self._write("\n" if block.tight else "\n\n")
        start = self._length
        if block.kind == "code":
            self._write(block.text)
            self._mark("pre", start, **({"language": block.language} if block.language else {}))
        else:
            self._write(_margin(block))
            for span in _spans(block):
                self._add_span(span)
        if block.quoted and self._quote:
            self._quote["length"] = self._length - self._quote["offset"]
        else:
            self._quote = self._mark("blockquote", start) if block.quoted else None

    def _add_span(self, span: Span) -> None:
        start = self._length
        self._write(span.text)
        if span.mention:
            user = {"id": int(span.mention), "is_bot": False, "first_name": span.text}
            self._mark("text_mention", start, user=user)
        elif span.link:
            self._mark("text_link", start, url=span.link)
        for style in sorted(span.styles):
            self._mark(_ENTITIES[style], start)

    def _write(self, text: str) -> None:
        self.pieces.append(text)
        self._length += utf16_length(text)

    def _mark(self, kind: str, start: int, **more: Any) -> dict[str, Any]:
        entity = {"type": kind, "offset": start, "length": self._length - start, **more}
        if entity["length"]:
            self.entities.append(entity)
        return entity


def _margin(block: Block) -> str:
    return " " * block.indent + block.marker.replace("-", "•")


def _spans(block: Block) -> Iterator[Span]:
    """Adapts spans to Telegram: code takes no other style, and a stray username becomes code."""
    for span in block.spans:
        if span.link and not _WEB_ADDRESS.match(span.link):
            span = Span(Plain().link(span.text, span), span.styles)
        if span.link or span.mention.isdecimal():
            yield span._replace(styles=span.styles - CODE)
        elif "code" in span.styles:
            yield Span(span.text, CODE)
        elif "@" in span.text:
            for index, piece in enumerate(_USERNAME.split(span.text)):
                is_name = index % 2 and (len(piece) > 4 or span is not block.spans[-1])
                yield Span(piece, CODE if is_name else span.styles)
        else:
            yield span._replace(mention="") if span.mention else span


def _length_of(block: Block) -> int:
    """Measures the plain form, which is longer, so that a refused part can be resent as plain text."""
    block = simplified(block)
    text = block.text
    links = sum(len(span.link) + 3 for span in block.spans if span.link not in ("", span.text))
    margins = (block.indent + len(block.marker) + 2 * block.quoted) * (text.count("\n") + 1)
    return utf16_length(text) + links + margins + text.count("@") + 2


def _entity_count(block: Block) -> int:
    block = simplified(block)
    if block.kind == "code":
        return 1
    marks = (len(s.styles) + bool(s.link or s.mention) for s in _spans(block) if s.text)
    return block.quoted + sum(marks)


# 4096 units are at most 12 KiB, far from the limit of 32. Entities past the hundredth are ignored.
_LIMITS = (Limit(4096 + 2, _length_of), Limit(100, _entity_count))
