"""The pictures and files in a program's request. A file's bytes do not bound its tokens."""

import base64
import hashlib
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agents.documents import as_markdown

_IMAGES = ("image", "image_url", "input_image")
_FILES = ("document", "file", "input_file", "input_audio", "audio_url", "video", "video_url")
KINDS = (*_IMAGES, *_FILES)

_AS_TEXT = "[The text of this PDF. Its pictures were left out, to keep within a spending cap.]\n"
_LEFT_OUT = (
    "[A file was left out here, since its cost cannot be held to a spending cap. "
    "Use a command to turn it into text or pictures.]"
)


@dataclass(frozen=True, slots=True)
class InlineFile:
    part: dict[str, Any]  # of the request
    media_type: str
    data: str  # in base64

    @property
    def is_picture(self) -> bool:
        return self.part["type"] in _IMAGES and self.media_type.startswith("image/")


def inline_file(part: dict[str, Any]) -> InlineFile | None:
    """None if the part only names one."""
    inner = part.get(part["type"])
    match part.get("source") or (inner if isinstance(inner, dict) else part):
        case {"data": str(data)} as holder:
            return InlineFile(part, str(holder.get("media_type")), data)
        case {"file_data": str(url)}:
            pass
        case {"url": str(url)} | {"image_url": str(url)} if url.startswith("data:"):
            pass
        case _:
            return None
    head, _, data = url.rpartition(",")
    return InlineFile(part, head.removeprefix("data:"), data)


class FileTexts:
    """Each is converted once, though a program sends it with every call."""

    def __init__(self) -> None:
        self._known: dict[bytes, str] = {}

    async def of(self, file: InlineFile) -> str:
        if (key := hashlib.sha256(file.data.encode()).digest()) not in self._known:
            text = ""
            with suppress(ValueError, subprocess.TimeoutExpired):
                text = await as_markdown(".pdf", base64.b64decode(file.data))
            self._known[key] = _AS_TEXT + text if text else _LEFT_OUT
        return self._known[key]
