"""Files that arrive over HTTP, kept until a message names them."""

import mimetypes
import re
import secrets
import shutil
from pathlib import Path
from typing import Literal

from crewgate.errors import CrewgateError, NotFoundError
from crewgate.message import Attachment
from gateway.team.folder import Folder

LARGEST = 20 << 20
_ID = re.compile(r"[0-9a-f]{24}")
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]')
_KINDS: dict[str, Literal["image", "voice"]] = {"image": "image", "audio": "voice"}


def save(folder: Folder, name: str, data: bytes) -> str:
    """Returns the upload's id."""
    tail = _UNSAFE.sub("_", name).encode(errors="ignore")[-200:]  # the end holds the suffix
    upload = secrets.token_hex(12)
    (home := _home(folder, upload)).mkdir(parents=True)
    try:
        (home / (tail.decode(errors="ignore").strip(". ") or "file")).write_bytes(data)
    except OSError as error:
        shutil.rmtree(home)
        raise CrewgateError(f"The file could not be stored: {error.strerror}.") from None
    return upload


def attachment(folder: Folder, upload: str) -> Attachment:
    path = next(_home(folder, upload).glob("*"), None) if _ID.fullmatch(upload) else None
    if path is None:
        raise NotFoundError("There is no such upload. Send the file to /api/v1/uploads first.")
    media_type = mimetypes.guess_type(path)[0] or ""
    kind = _KINDS.get(media_type.partition("/")[0]) if "svg" not in media_type else None
    stored = path.relative_to(folder.path).as_posix()
    return Attachment(kind or "file", stored, path.name, media_type, path.stat().st_size)


def _home(folder: Folder, upload: str) -> Path:
    return folder.state / "uploads" / upload
