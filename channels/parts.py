"""Splits a post into messages: a ready-made `Speaker.render` for platforms with text and files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from channels.http import Upload
from channels.markdown import Block, label, parse
from channels.markdown_split import Limit, split, utf16_length
from channels.markdown_write import Dialect
from crewgate.message import Button, Outbound


@dataclass(frozen=True, slots=True)
class Part:
    blocks: Sequence[Block]  # the speaker's label first, if there is a speaker
    speaker: str = ""
    icon: str = ""
    reply_to: str = ""
    buttons: tuple[Button, ...] = ()

    @property
    def unlabelled(self) -> Sequence[Block]:
        """For a platform that can show the speaker as the message's author."""
        return self.blocks[bool(self.speaker) :]

    @property
    def author(self) -> str:
        """The speaker's name, preceded by its icon if that is an emoji."""
        is_emoji = not (self.icon.isascii() or self.picture)
        return f"{self.icon} {self.speaker}" if is_emoji else self.speaker

    @property
    def picture(self) -> str | None:
        return self.icon if self.icon.startswith(("http://", "https://")) else None


def parts_of(post: Outbound, *limits: Limit, most_buttons: int = 0) -> list[Part | Upload]:
    """The first part is the reply, the last text has the buttons, and the files follow.

    Buttons beyond `most_buttons` go in further messages.
    """
    blocks, head = parse(post.text, post.mentions), label(post.speaker)
    if not blocks and (post.buttons or (head and post.files)):
        blocks = parse("…")
    speaker = head.text if head else ""
    parts = [Part(each, speaker, post.icon) for each in split(blocks, *limits, head=head)]
    # In a direct chat a reply would only repeat the line above.
    if parts and post.reply_to and post.address.kind == "group":
        parts[0] = replace(parts[0], reply_to=post.reply_to)
    if parts and post.buttons:
        most = most_buttons or len(post.buttons)
        parts[-1] = replace(parts[-1], buttons=post.buttons[:most])
        for start in range(most, len(post.buttons), most):
            filler = [*filter(None, [label(speaker)]), *parse("…")]
            parts.append(Part(filler, speaker, post.icon, "", post.buttons[start : start + most]))
    return [*parts, *(Upload(Path(path)) for path in post.files)]


def characters(most: int, dialect: Dialect) -> Limit:
    """A limit on a message as `dialect` writes it, counted in UTF-16 units to be safe."""
    return Limit(most + 2, lambda block: utf16_length(dialect.block(block)) + 2)
