"""Renders a post as cards and files, and a card as plain text in case Feishu refuses it."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from channels.feishu.client import as_json
from channels.feishu.events import button_value, message_of
from channels.http import Upload
from channels.markdown import CODE, Block, Span, label, parse
from channels.markdown_split import Limit, split
from channels.markdown_write import Dialect, Plain
from crewgate.message import Address, Button, Outbound

TEXT_ELEMENT = "text"
_MAX_BYTES = 29_000  # of 30 KB; the rest is the request around the text
_MAX_TABLES = 3
_MAX_BUTTONS = 20
_BUTTON_BYTES = 900

_GAP = "\u200b"
# Only what could be read as markup, so that ordinary text travels as it is.
_MARKUP = re.compile(
    r"(?=[-\\`*~<_&\]>|:=+#.)])(?:"  # only so that other characters are passed over quickly
    r"[\\`*~<]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\](?=[(:])|:(?=[A-Za-z]\w{1,30}:)"  # :DONE:
    r"|^(?:[>|:=]|[+-](?![^\W_])|#(?=#*(?: |$)))|(?:(?<=^\d)|(?<=^\d\d))[.)](?= |$))",
    re.MULTILINE,
)
# Code and text messages have no escapes. A tag could also be finished by the next span.
_TAG = re.compile(r"<(?=\s*(?:at\b|person|a?$))|@(?=_(?:all|user))", re.IGNORECASE)
_TEXT_STYLE = re.compile(r"<(?=/?[bius]>)|\](?=\()")
_ID = re.compile(r"[\w*.-]+", re.ASCII)


def _break_mention_tags(text: str) -> str:
    return _TAG.sub(rf"\g<0>{_GAP}", text)


def _at(someone: str) -> str:
    return f"<at id={someone}></at>"


def _entity(found: re.Match[str]) -> str:
    return f"&#{ord(found[0])};"


class _CardMarkdown(Dialect):
    """Writes one post. Caches each block, since it is written both to measure and to send it."""

    def __init__(self) -> None:
        self._written: dict[Block, str] = {}

    def block(self, block: Block) -> str:
        if (written := self._written.get(block)) is None:
            written = self._written[block] = super().block(block)
        return written

    def size(self, block: Block) -> int:
        """The bytes sent, as JSON inside a JSON string. The quotes' six bytes cover the empty line."""
        return len(as_json(as_json(self.block(block))).encode())

    def escape(self, text: str) -> str:
        return _MARKUP.sub(_entity, text)

    def mention(self, span: Span) -> str:
        return _at(span.mention)

    def link(self, written: str, span: Span) -> str:
        code = "code" in span.styles
        return super().link(written if code else re.sub(r"[\[\]]", _entity, written), span)

    def code(self, text: str) -> str:
        return super().code(_break_mention_tags(text))

    def fence(self, text: str, language: str) -> str:
        return super().fence(_break_mention_tags(text), language)

    def gap(self, left: Span, right: Span) -> str:
        """CommonMark ignores a mark with punctuation inside and a letter outside, so add a space."""
        closed, opened = left.styles - right.styles - CODE, right.styles - left.styles - CODE
        if closed and (opened or "italic" in right.styles):
            return " "
        if closed or opened:
            edges = _edge(left, -1), _edge(right, 0)
            inside, outside = edges if closed else edges[::-1]
            return "" if inside.isalnum() or unicodedata.category(outside)[0] == "P" else " "
        # Before a link, "!" would make an image, for which Feishu refuses the card.
        return _GAP if right.link and left.text.endswith("!") else ""


def _edge(span: Span, index: int) -> str:
    """The first or last character as written; "." stands for any markup."""
    return "." if span.link or span.mention or "code" in span.styles else span.text[index]


class _Text(Plain):
    def escape(self, text: str) -> str:
        return _TEXT_STYLE.sub(rf"\g<0>{_GAP}", _break_mention_tags(text))

    def mention(self, span: Span) -> str:
        return f'<at user_id="{span.mention}">{self.escape(span.text.lstrip("@＠"))}</at>'


@dataclass(frozen=True, slots=True)
class CardPart:
    blocks: Sequence[Block]
    markdown: str
    buttons: tuple[Button, ...] = ()
    reply_to: str = ""

    @property
    def mentions(self) -> list[str]:
        """The mentioned ids. Text that only looks like a mention is escaped, so it cannot match."""
        return re.findall(_at("([^>]+)"), self.markdown)

    def content(self, address: Address, open_ids: Mapping[str, str]) -> dict[str, Any]:
        markdown = self.markdown
        for each in self.mentions:
            markdown = markdown.replace(_at(each), _at(open_ids.get(each, each)))
        return card_of(markdown, [_button(each, address) for each in self.buttons])

    def as_text(self) -> dict[str, str]:
        commands = [Span(f"\n{each.label}: {each.command}") for each in self.buttons]
        extra = [Block("paragraph", tuple(commands), tight=True)] if commands else []
        return {"text": _Text().write([*self.blocks, *extra])}


@dataclass(frozen=True, slots=True)
class FilePart:
    upload: Upload
    reply_to: str = ""


def render(post: Outbound) -> list[CardPart | FilePart]:
    mentions = [each for each in post.mentions if _ID.fullmatch(each.id) and each.id != "all"]
    buttons = post.buttons[:_MAX_BUTTONS]
    emoji = post.icon if post.speaker and "/" not in post.icon else ""
    head = label(f"{emoji} {post.speaker}")
    writer = _CardMarkdown()
    room = Limit(_MAX_BYTES - _BUTTON_BYTES * len(buttons), writer.size)
    tables = Limit(_MAX_TABLES, lambda block: block.kind == "table")
    texts = split(parse(post.text, mentions), room, tables, head=head)
    cards = [CardPart(blocks, writer.write(blocks)) for blocks in texts]
    if buttons:
        cards[-1:] = [replace(cards[-1] if cards else CardPart((), ""), buttons=buttons)]
    files = [FilePart(Upload(Path(path))) for path in post.files]
    parts: list[CardPart | FilePart] = [*cards, *files]
    return [replace(first, reply_to=message_of(post.reply_to)) for first in parts[:1]] + parts[1:]


def first_markdown(post: Outbound) -> str:
    """The Markdown of the first card of a post that has only text."""
    cards = render(replace(post, text=post.text[:_MAX_BYTES]))
    return cards[0].markdown if cards and isinstance(cards[0], CardPart) else ""


def card_of(
    markdown: str, buttons: Sequence[Any] = (), streaming_mode: bool = False
) -> dict[str, Any]:
    elements: list[Any] = [{"tag": "markdown", "element_id": TEXT_ELEMENT, "content": markdown}]
    if buttons:
        columns = [{"tag": "column", "width": "auto", "elements": [each]} for each in buttons]
        elements.append({"tag": "column_set", "flex_mode": "flow", "columns": columns})
    config = {"update_multi": True, "width_mode": "fill", "streaming_mode": streaming_mode}
    return {"schema": "2.0", "config": config, "body": {"elements": elements}}


def _button(button: Button, address: Address) -> dict[str, Any]:
    return {
        "tag": "button",
        "text": {"tag": "plain_text", "content": button.label[:50]},
        "behaviors": [{"type": "callback", "value": button_value(button.command, address)}],
    }
