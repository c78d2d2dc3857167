"""Talk to the team, and read a local chat."""

import uuid
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel, Field

from crewgate.errors import InputError, NotFoundError
from crewgate.message import LOCAL, LOCAL_CHAT, Address, Button, Inbound
from crewgate.phrases import Reason
from crewgate.schema import nearest
from gateway.attachments import uploads
from gateway.team.loading import Team
from gateway.web.api import Before, Body, Limit, Page
from gateway.web.dependencies import TheAdmin, TheAttend, TheIntake, TheStore, TheTeam
from gateway.web.idempotency import Once
from orchestration.questions import QUESTION
from store import history, transcript
from store.sql import LAST_ID, Tx

router = APIRouter(prefix="/api/v1", tags=["chat"])

LONGEST_TEXT = 1_000_000
MAX_FILES = 10


class ChatInput(Body):
    text: str = Field("", max_length=LONGEST_TEXT)
    agent: str | None = Field(
        None, description="A direct chat with this agent; else the team room."
    )
    chat: str = Field("", max_length=200, description="Names a separate conversation.")
    files: list[str] = Field([], max_length=MAX_FILES, description="Ids of uploads.")
    steer: bool = Field(True, description="If false, it never joins work that is under way.")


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
    def of(cls, row: transcript.Message) -> "Message":
        return cls(
            **row._asdict(),
            buttons=list(row.extras.buttons),
            files=[Path(path).name for path in row.extras.files],
            slot=row.extras.slot,
        )


def find_agent(team: Team, name: str) -> str:
    if agent := team.crew.router.names.get(name):
        return agent
    unknown = Reason(f"No agent is called `{name}`. ", f"没有叫 `{name}` 的成员。")
    raise NotFoundError(unknown + nearest(name, team.config.by_id))


def local_address(agent: str | None, chat: str) -> Address:
    return Address(LOCAL, agent or "main", chat or LOCAL_CHAT, "direct" if agent else "group")


@router.post("/chat")
async def say(
    said: ChatInput, who: TheAdmin, team: TheTeam, intake: TheIntake, attend: TheAttend, once: Once
) -> Accepted:
    """Say something in the team room, or to one agent. Returns once it is stored."""
    if not (said.text.strip() or said.files):
        raise InputError(Reason("text: say something, or attach a file", "请输入文字或添加附件"))
    agent = find_agent(team, said.agent) if said.agent else None
    address = local_address(agent, said.chat)
    files = tuple(uploads.attachment(team.folder, upload) for upload in said.files)
    message = Inbound(address, uuid.uuid4().hex, who.sender, said.text, attachments=files)

    def accept(tx: Tx) -> Accepted:
        arrival = intake.accept_message(tx, message, agent, steers=said.steer)
        assert arrival
        if files:
            transcript.set_files(tx, arrival.message, [file.ref for file in files])
        return Accepted(request=arrival.request, message=arrival.message)

    accepted = Accepted(**await once.run(accept))
    attend(address.room)
    return accepted


@router.get("/chat")
async def read_chat(
    who: TheAdmin,
    store: TheStore,
    team: TheTeam,
    agent: str = "",
    chat: str = "",
    before: Before = 0,
    limit: Limit = 40,
) -> Page[Message]:
    """The messages of the team room, or of the direct chat with an agent."""
    room = local_address(find_agent(team, agent) if agent else None, chat).room
    rows, questions = await store.read(
        history.room_messages, room, before or LAST_ID, limit + 1, QUESTION
    )
    page = Page[Message].of(rows, limit, Message.of)
    for message in page.items:
        if questions.get(message.id) == "waiting":
            message.question = message.task
        elif message.id in questions:
            message.buttons = []
    return page
