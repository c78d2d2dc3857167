"""Files that tools bring in: downloads, screenshots and generated images."""

import mimetypes
import secrets
from dataclasses import dataclass

from agents.files.view import Files
from agents.tools.tool import ToolContext

LARGEST_IMAGE = 5 << 20  # providers refuse a request with a much larger one

_IMAGES = {b"\x89PNG": ".png", b"\xff\xd8\xff": ".jpg", b"GIF87a": ".gif", b"GIF89a": ".gif"}


@dataclass(frozen=True, slots=True)
class Kept:
    name: str  # in the conversation's folder
    images: tuple[str, ...]  # for `Seen`


def image_suffix(data: bytes) -> str:
    """By its first twelve bytes. Empty unless it is an image of a kind that models see."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return ".webp"
    return next((suffix for magic, suffix in _IMAGES.items() if data.startswith(magic)), "")


def file_name(stem: str, suffix: str | None) -> str:
    return f"{stem}-{secrets.token_hex(4)}{suffix or '.bin'}"


def keep(context: ToolContext, stem: str, media_type: str, data: bytes) -> Kept:
    files = Files(context)
    name = file_name(stem, image_suffix(data) or mimetypes.guess_extension(media_type))
    files.write(name, data)
    shown = image_suffix(data) and len(data) <= LARGEST_IMAGE
    return Kept(name, (str(files.keep(name, data)),) if shown else ())
