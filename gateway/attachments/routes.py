"""Files for a message, and a message's files."""

import asyncio
from collections.abc import Iterator
from typing import Annotated, BinaryIO
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import StreamingResponse
from starlette.requests import ClientDisconnect

from agents.files import disk
from crewgate.errors import InputError, NotFoundError
from crewgate.folders import stored_path
from crewgate.phrases import Reason
from gateway.attachments import uploads
from gateway.web.api import RowId, body_chunks
from gateway.web.dependencies import TheMember, TheStore, TheTeam
from store import history

router = APIRouter(prefix="/api/v1", tags=["chat"])

# These are shown in place. Any other file is a download, since it might hold a script.
PICTURES = {".jpg": "image/jpeg"} | {f".{t}": f"image/{t}" for t in ("jpeg", "png", "gif", "webp")}


@router.post(
    "/uploads",
    openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}, "required": True}},
)
async def upload(
    name: Annotated[str, Query(max_length=1000)], request: Request, team: TheTeam
) -> dict[str, str]:
    """Store a file of up to 20 MB, sent as the body. Its `id` goes in a message's `files`."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InputError(
            Reason(
                "Send the file itself as the body, as `curl --data-binary @FILE` does.",
                "请把文件本身作为请求体发送，如 `curl --data-binary @FILE`。",
            )
        )
    try:
        with uploads.new_upload(team.folder, name) as (upload_id, file):
            async for chunk in body_chunks(request, uploads.LARGEST):
                await asyncio.to_thread(file.write, chunk)
    except ClientDisconnect:
        raise InputError(Reason("The upload was called off.", "上传已取消。")) from None
    except HTTPException:
        most = uploads.LARGEST >> 20
        why = Reason(f"{name} is larger than {most} MB.", f"{name} 超过了 {most} MB。")
        raise HTTPException(413, why) from None
    return {"id": upload_id}


@router.get("/messages/{message}/files/{number}", response_class=StreamingResponse)
async def download(
    message: RowId, number: RowId, who: TheMember, store: TheStore, team: TheTeam
) -> StreamingResponse:
    """One of a message's files, counting from 0."""
    files = await store.read(history.files_of, who.sees, message)
    try:
        path = stored_path(team.folder.path, files[number])
        file = disk.reading(path)  # follows no link that a command may have left there
    except (IndexError, OSError):
        raise NotFoundError(Reason("That file is no longer there.", "该文件已不存在。")) from None
    media_type = PICTURES.get(path.suffix.lower())
    manner = f"{'inline' if media_type else 'attachment'}; filename*=utf-8''{quote(path.name)}"
    return StreamingResponse(
        _chunks(file),
        media_type=media_type or "application/octet-stream",
        headers={"content-disposition": manner},
    )


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while chunk := file.read(1 << 20):
            yield chunk
