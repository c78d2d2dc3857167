"""Pictures as models get them: shrunk once, and saved as parts beside the name in the journal.

A large one is decoded in a process of its own, whose memory is capped and then given back.
"""

import asyncio
import base64
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agents.files import disk
from crewgate.atomic import write_whole

_SECONDS = 60.0
_SCRIPT = str(Path(__file__).with_name("shrink.py"))
_MAGIC = {b"\x89PNG": ".png", b"\xff\xd8\xff": ".jpg", b"GIF87a": ".gif", b"GIF89a": ".gif"}
_shrinkers = ThreadPoolExecutor(2, "picture")


class BadPicture(Exception):
    def __init__(self, *, too_large: bool) -> None:
        super().__init__("it has too many pixels" if too_large else "it is damaged")
        self.too_large = too_large


def image_suffix(data: bytes) -> str:
    """By its first twelve bytes. Empty unless it is an image of a kind that models see."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return ".webp"
    return next((suffix for magic, suffix in _MAGIC.items() if data.startswith(magic)), "")


def parts_of(picture: Path) -> list[Path]:
    """In reading order. The first is written last, so without it there are none."""
    names = [name for name in disk.names_in(picture.parent) if name.startswith(_stem(picture))]
    is_whole = names and names[0].startswith(f"{_stem(picture)}00")
    return [picture.with_name(name) for name in names] if is_whole else []


async def save_parts(picture: Path, data: bytes, dated: float | None = None) -> None:
    """Raises `BadPicture` or `OSError`. Retention counts from `dated`, or else from now."""
    if not parts_of(picture):
        parts = [data]
        if not await asyncio.to_thread(_fits, data):
            parts = await asyncio.wrap_future(_shrinkers.submit(_shrink, data))
        await asyncio.to_thread(_write, picture, parts)
    for part in parts_of(picture):
        os.utime(part, (dated, dated) if dated else None)


def _stem(picture: Path) -> str:
    return f"{picture.name}.part"


def _fits(data: bytes) -> bool:
    from agents.pictures.shrink import fits

    return fits(data)


def _shrink(data: bytes) -> list[bytes]:
    from agents.pictures.shrink import TOO_LARGE

    command = [sys.executable, "-P", _SCRIPT]
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise BadPicture(too_large=True) from None
    if done.returncode:
        raise BadPicture(too_large=done.returncode == TOO_LARGE)
    return [base64.b64decode(part) for part in done.stdout.split()]


def _write(picture: Path, parts: list[bytes]) -> None:
    picture.parent.mkdir(parents=True, exist_ok=True)
    for number, part in reversed(list(enumerate(parts))):
        write_whole(picture.with_name(f"{_stem(picture)}{number:02}{image_suffix(part)}"), part)
