"""Writes a post in Slack's mrkdwn."""

import html
import re
from typing import Any

from channels.http import Upload
from channels.markdown import Span
from channels.markdown_split import Limit
from channels.markdown_write import WordMarkup
from channels.parts import Part, characters, parts_of
from crewgate.message import Outbound

_SECTION = 3000  # a message with buttons is a section block
_LABEL, _MAX_BUTTONS = 75, 25


class _Mrkdwn(WordMarkup):
    """Every mention starts with `<`, and works even in code, so `<` is escaped everywhere."""

    bullet = "• "

    def escape(self, text: str) -> str:
        return html.escape(text, quote=False)

    def mention(self, span: Span) -> str:
        return f"<@{span.mention}>" if span.mention.isalnum() else self.escape(span.text)

    def link(self, written: str, span: Span) -> str:
        target = self.escape(span.link).replace("|", "%7C")
        return f"<{target}>" if span.text == span.link else f"<{target}|{written}>"

    def code(self, text: str) -> str:
        return self.escape(text) if "`" in text else f"`{self.escape(text)}`"

    def fence(self, text: str, language: str) -> str:
        return super().fence(self.escape(text), language)


_MRKDWN = _Mrkdwn()
# Slack documents 4000 characters, but an edit is refused past 4000 bytes.
_BYTES = Limit(4000 + 2, lambda block: len(_MRKDWN.block(block).encode(errors="replace")) + 2)


def render(post: Outbound) -> list[Part | Upload]:
    limits = (_BYTES, characters(_SECTION, _MRKDWN)) if post.buttons else (_BYTES,)
    return parts_of(post, *limits, most_buttons=_MAX_BUTTONS)


def content(part: Part, *, labelled: bool) -> dict[str, Any]:
    """`parse` and `verbatim` keep Slack from turning a typed @here into a notification."""
    text = _MRKDWN.write(part.blocks if labelled else part.unlabelled)
    buttons = [
        {
            "type": "button",
            "action_id": str(index),
            "text": {"type": "plain_text", "text": button.label[:_LABEL]},
            "value": button.command,
        }
        for index, button in enumerate(part.buttons)
    ]
    section = {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}}
    blocks = [section, {"type": "actions", "elements": buttons}] if buttons else []
    return {"text": text, "blocks": blocks, "parse": "none", "link_names": False}


def author(part: Part) -> dict[str, Any]:
    emoji = part.icon if re.fullmatch(r":[\w+-]+:", part.icon) else None
    return {"username": part.author, "icon_url": part.picture, "icon_emoji": emoji}
