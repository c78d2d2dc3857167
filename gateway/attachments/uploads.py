"""Files that arrive over HTTP, kept until a message names them."""

import mimetypes
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from crewgate.errors import CrewgateError, NotFoundError
from crewgate.message import Attachment
from crewgate.phrases import Reason
from gateway.team.folder import Folder

LARGEST = 20 << 20
_ID = re.compile(r"[0-9a-f]{24}")
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*]')
_KINDS: dict[str, Literal["image", "voice"]] = {"image": "image", "audio": "voice"}


@contextmanager
def new_upload(folder: Folder, name: str) -> Iterator[tuple[str, BinaryIO]]:
    """Its id, and the file to write. Nothing stays of one that fails or breaks off."""
    tail = _UNSAFE.sub("_", name).encode(errors="ignore")[-200:]  # the end holds the suffix
    upload = secrets.token_hex(12)
    home = _home(folder, upload)
    try:
        home.mkdir(parents=True)
        with (home / (tail.decode(errors="ignore").strip(". ") or "file")).open("wb") as file:
            yield upload, file
    except BaseException as error:
        shutil.rmtree(home, ignore_errors=True)
        if isinstance(error, OSError):
            raise CrewgateError(
                Reason(
                    f"The file could not be stored: {error.strerror}.",
                    f"无法保存文件：“{error.strerror}”。",
                )
            ) from None
        raise


def save(folder: Folder, name: str, data: bytes) -> str:
    """Returns the upload's id."""
    with new_upload(folder, name) as (upload, file):
        file.write(data)
    return upload


def attachment(folder: Folder, upload: str) -> Attachment:
    path = next(_home(folder, upload).glob("*"), None) if _ID.fullmatch(upload) else None
    if path is None:
        raise NotFoundError(
            Reason(
                "There is no such upload. Send the file to /api/v1/uploads first.",
                "找不到这个文件，请重新上传到 `/api/v1/uploads`。",
            )
        )
    media_type = mimetypes.guess_type(path)[0] or ""
    kind = _KINDS.get(media_type.partition("/")[0]) if "svg" not in media_type else None
    stored = path.relative_to(folder.path).as_posix()
    return Attachment(kind or "file", stored, path.name, media_type, path.stat().st_size)


def _home(folder: Folder, upload: str) -> Path:
    return folder.state / "uploads" / upload
