"""Turns a document into Markdown in a process of its own.

There a parser that hangs can be ended, and one that is only slow holds up nobody else.
"""

import asyncio
import base64
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

SUFFIXES = (".pdf", ".docx", ".pptx", ".xlsx")
SECONDS = 60.0

_SCRIPT = str(Path(__file__).with_name("formats.py"))
_converters = ThreadPoolExecutor(4, "document")


def has_extra() -> bool:
    """Whether what `SUFFIXES` need is installed. HTML needs nothing."""
    return bool(find_spec("markitdown"))


async def as_markdown(suffix: str, data: bytes, *details: str) -> str:
    """Empty if the document cannot be read. Raises `subprocess.TimeoutExpired`."""
    return await asyncio.wrap_future(_converters.submit(_convert, data, suffix, *details))


async def scanned_pages(suffix: str, data: bytes, most: int) -> dict[int, bytes]:
    """A PDF's pages that are pictures, by number. The first `most` are JPEGs, the rest empty."""
    listed = await as_markdown(".scans", data, str(most)) if suffix == ".pdf" else ""
    pages = (line.partition(":") for line in listed.split())
    return {int(number): base64.b64decode(picture) for number, _, picture in pages}


def _convert(data: bytes, *arguments: str) -> str:
    done = subprocess.run(
        [sys.executable, "-P", _SCRIPT, *arguments],
        input=data,
        capture_output=True,
        timeout=SECONDS,
        check=False,
    )
    return "" if done.returncode else done.stdout.decode().strip()
