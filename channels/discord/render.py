"""Writes a post in Discord's Markdown."""

import hashlib
import io
from typing import Any

import discord
from discord.http import MultipartParameters, handle_message_parameters

from channels.http import Upload
from channels.markdown import Span
from channels.markdown_write import ChatMarkup
from channels.parts import Part, characters, parts_of
from crewgate.message import Outbound

_LABEL = 80
_ROW, _MAX_ROWS = 5, 5


class _Markdown(ChatMarkup):
    def mention(self, span: Span) -> str:
        return f"<@{span.mention}>" if span.mention.isdecimal() else self.escape(span.text)

    def link(self, written: str, span: Span) -> str:
        # Discord does not draw a masked link whose text is an address.
        return f"<{span.link}>" if span.text == span.link else super().link(written, span)


_MARKDOWN = _Markdown()
_LIMIT = characters(2000, _MARKDOWN)


def render(post: Outbound) -> list[Part | Upload]:
    return parts_of(post, _LIMIT, most_buttons=_ROW * _MAX_ROWS)


def text_message(part: Part, *, labelled: bool, **more: Any) -> MultipartParameters:
    """Discord notifies only those in `allowed_mentions`, whatever the text says."""
    cells = (cell for block in part.blocks for row in block.rows for cell in row)
    spans = (span for run in (*(block.spans for block in part.blocks), *cells) for span in run)
    allowed = discord.AllowedMentions.none()
    allowed.users = list({discord.Object(s.mention) for s in spans if s.mention.isdecimal()})
    message = handle_message_parameters(
        _MARKDOWN.write(part.blocks if labelled else part.unlabelled),
        allowed_mentions=allowed,
        flags=discord.MessageFlags(suppress_embeds=True),
        **more,
    )
    buttons = [
        discord.ui.Button(
            label=each.label[:_LABEL], custom_id=f"{n}:{each.command}"
        ).to_component_dict()
        for n, each in enumerate(part.buttons)
    ]
    assert message.payload
    message.payload["components"] = [
        {
            "type": discord.ComponentType.action_row.value,
            "components": buttons[start : start + _ROW],
        }
        for start in range(0, len(buttons), _ROW)
    ]
    return message


def file_message(name: str, data: bytes, key: str) -> MultipartParameters:
    return handle_message_parameters(file=discord.File(io.BytesIO(data), name), nonce=nonce(key))


def nonce(key: str) -> str | None:
    """For a few minutes, Discord answers a repeated nonce with the first message."""
    return hashlib.sha256(key.encode()).hexdigest()[:25] if key else None
