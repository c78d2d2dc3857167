"""Writes a file whole or not at all, whether the disk fills or the process dies."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yields an empty temporary file, which then replaces `path`. `mode` applies to a new file."""
    path = path.resolve()  # a link stays a link
    draft = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.new")
    try:
        draft.touch(0o600 if path.exists() else mode, exist_ok=False)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes, mode: int = 0o666) -> None:
    with replacing(path, mode) as draft:
        draft.write_bytes(data)
