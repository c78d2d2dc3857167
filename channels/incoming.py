"""What adapters share when they read a platform's payloads."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog

from crewgate.message import Attachment

log = structlog.get_logger()

Json = dict[str, Any]
_PICTURES = ("image/jpeg", "image/png", "image/webp", "image/gif")


@contextmanager
def skipping_unreadable(channel: str, account: str) -> Iterator[None]:
    """A payload of the wrong shape is logged and passed over, so that it blocks no other."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        log.warning("unreadable message", account=f"{channel}.{account}", exc_info=error)


def quote_forwarded(text: str, author: str = "") -> str:
    """Formats forwarded text as a quotation, so that its commands and mentions do nothing."""
    author = re.sub(r"[@＠\s]+", " ", author).strip()
    return f"[Forwarded{author and f' from {author}'}]\n" + re.sub("(?m)^", "> ", text)


def attachment_of(
    ref: str, name: str, media_type: str, size: int, *, voice: bool = False
) -> Attachment:
    media_type = media_type.partition(";")[0]
    if voice:
        return Attachment("voice", ref, name, media_type, size)
    return Attachment("image" if media_type in _PICTURES else "file", ref, name, media_type, size)
