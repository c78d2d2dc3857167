"""Talk to the team, and read a local chat."""

import asyncio
import json
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, BinaryIO
from urllib.parse import quote

from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from agents.files import disk
from crewgate.errors import InputError, NotFoundError
from crewgate.message import LOCAL, Address, Button, Inbound, Sender
from crewgate.schema import nearest
from gateway.api import Before, Body, Limit, Page, RowId, TheGateway
from gateway.api.webhooks import read_body
from gateway.intake import uploads
from gateway.runtime import Gateway
from orchestration.questions import QUESTION
from store import history
from store.sql import LAST_ID, Row, Tx

router = APIRouter(prefix="/api/v1", tags=["chat"])

OPERATOR = Sender("operator", "Operator")
LONGEST_TEXT = 1_000_000
MOST_FILES = 10
# These are shown in place. Any other file is a download, since it might hold a script.
PICTURES = {".jpg": "image/jpeg"} | {f".{t}": f"image/{t}" for t in ("jpeg", "png", "gif", "webp")}


class Said(Body):
    text: str = Field("", max_length=LONGEST_TEXT)
    agent: str | None = Field(
        None, description="A direct chat with this agent; else the team room."
    )
    chat: str = Field("", max_length=200, description="Names a separate conversation.")
    files: list[str] = Field([], max_length=MOST_FILES, description="Ids of uploads.")


class Accepted(BaseModel):
    request: str
    message: int


class Message(BaseModel):
    id: int
    role: str
    author: str
    name: str
    text: str
    at: float
    request: str | None
    task: int | None = Field(description="In the request's trace, the one that wrote it.")
    buttons: list[Button] = Field(description="To press one, say its command.")
    files: list[str] = Field(description="Their names, in the order of their numbers.")
    slot: str = Field(description="A later message with the same slot replaces this one.")
    question: int | None = Field(None, description="In a chat: the open question that it asks.")

    @classmethod
    def of(cls, row: Row) -> "Message":
        extras = json.loads(row.extras or "{}")
        return cls(
            **row._asdict(),
            buttons=extras.get("buttons", []),
            files=[Path(path).name for path in extras.get("files", ())],
            slot=extras.get("slot", ""),
        )


def find_agent(gateway: Gateway, name: str) -> str:
    if agent := gateway.team.crew.router.names.get(name):
        return agent
    raise NotFoundError(f"No agent is called `{name}`. {nearest(name, gateway.team.config.by_id)}")


def local_address(agent: str | None, chat: str) -> Address:
    return Address(LOCAL, agent or "main", chat or "team", "direct" if agent else "group")


@router.post("/chat")
async def say(said: Said, gateway: TheGateway) -> Accepted:
    """Say something in the team room, or to one agent. Returns once it is stored."""
    if not (said.text.strip() or said.files):
        raise InputError("text: say something, or attach a file")
    agent = find_agent(gateway, said.agent) if said.agent else None
    address = local_address(agent, said.chat)
    files = tuple(uploads.attachment(gateway.folder, upload) for upload in said.files)
    message = Inbound(address, uuid.uuid4().hex, OPERATOR, said.text, attachments=files)

    def accept(tx: Tx) -> Accepted:
        arrival = gateway.intake.accept_message(tx, message, agent)
        assert arrival
        if files:
            history.note_files(tx, arrival.message, [file.ref for file in files])
        return Accepted(request=arrival.request, message=arrival.message)

    accepted = await gateway.store.run(accept)
    gateway.attend(address.room)
    return accepted


@router.get("/chat")
async def read_chat(
    gateway: TheGateway, agent: str = "", chat: str = "", before: Before = 0, limit: Limit = 40
) -> Page[Message]:
    """The messages of the team room, or of the direct chat with an agent."""
    room = local_address(find_agent(gateway, agent) if agent else None, chat).room
    rows = await gateway.store.read(history.room_messages, room, before or LAST_ID, limit + 1)
    page = Page[Message].of(rows, limit, Message.of)
    for message, row in zip(page.items, rows, strict=False):
        if row.task_kind == QUESTION and row.task_state == "waiting":
            message.question = row.task
        elif row.task_kind == QUESTION:
            message.buttons = []
    return page


@router.post(
    "/uploads",
    openapi_extra={"requestBody": {"content": {"application/octet-stream": {}}, "required": True}},
)
async def upload(
    name: Annotated[str, Query(max_length=1000)], request: Request, gateway: TheGateway
) -> dict[str, str]:
    """Store a file of up to 20 MB, sent as the body. Its `id` goes in a message's `files`."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise InputError("Send the file itself as the body, as `curl --data-binary @FILE` does.")
    try:
        data = await read_body(request, uploads.LARGEST)
    except HTTPException:
        raise HTTPException(413, f"{name} is larger than {uploads.LARGEST >> 20} MB.") from None
    return {"id": await asyncio.to_thread(uploads.save, gateway.folder, name, data)}


@router.get("/messages/{message}/files/{number}", response_class=StreamingResponse)
async def download(message: RowId, number: RowId, gateway: TheGateway) -> StreamingResponse:
    """One of a message's files, counting from 0."""
    files = await gateway.store.read(history.files_of, message)
    try:
        path = Path(files[number])
        file = disk.reading(path)  # follows no link that a command may have left there
    except (IndexError, OSError):
        raise NotFoundError("That file is no longer there.") from None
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
