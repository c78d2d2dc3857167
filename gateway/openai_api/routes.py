"""OpenAI's chat API, in which a model is an agent."""

import asyncio
import base64
import json
import mimetypes
import re
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, aclosing
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from agents.output import JsonSchema
from crewgate.errors import CrewgateError, InputError, TaskFailed
from crewgate.message import Attachment
from gateway.attachments import uploads
from gateway.chat.routes import LONGEST_TEXT, MAX_FILES, find_agent
from gateway.openai_api.completions import Completion, Line
from gateway.streaming.routes import LONGEST_SILENCE, EventStream, ThePreviews
from gateway.team.folder import Folder
from gateway.web.api import JsonBody
from gateway.web.dependencies import TheAttend, TheChanges, TheIntake, TheStore, TheTeam
from gateway.web.errors import openai_error, problem
from gateway.web.idempotency import Once

router = APIRouter(prefix="/v1", tags=["openai"])

_PICTURE = re.compile(r"data:(image/[\w.+-]+);base64,(.*)", re.DOTALL)


class ContentPart(BaseModel):
    type: str = Field(description="`text` or `image_url`.")
    text: str | None = None
    image_url: dict[str, str | None] | str | None = None

    @property
    def url(self) -> str:
        given = self.image_url
        return (given.get("url") if isinstance(given, dict) else given) or ""


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None

    def as_line(self) -> Line:
        """A picture is part of the history, or two chats about different ones would look alike."""
        if not isinstance(self.content, list):
            return self.role, self.content or "", []
        odd = {part.type for part in self.content} - {"text", "image_url"}
        if odd and self.role != "assistant":  # whose reasoning and refusals come back as parts
            raise InputError(f"content may be `text` or `image_url`, not `{min(odd)[:40]}`")
        texts = [part.text or "" for part in self.content if part.type == "text"]
        urls = [part.url for part in self.content if part.type == "image_url"]
        return self.role, "\n".join(texts), urls


class NamedSchema(BaseModel):
    shape: JsonSchema = Field({"type": "object"}, alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: NamedSchema | None = None


class ChatRequest(JsonBody):
    """Sampling settings and `tools` are ignored: the agent has its own."""

    model: str = Field(description="An agent's id.")
    messages: list[ChatMessage] = Field(
        min_length=1, max_length=10_000, examples=[[{"role": "user", "content": "Hello"}]]
    )
    stream: bool | None = False
    stream_options: dict[str, Any] | None = None
    user: str | None = None
    n: Literal[1] | None = 1
    tool_choice: str | dict[str, Any] | None = Field(None, description="Only `auto` or `none`.")
    response_format: ResponseFormat | None = None

    @property
    def shape(self) -> dict[str, Any] | None:
        wanted = self.response_format or ResponseFormat()
        return None if wanted.type == "text" else (wanted.json_schema or NamedSchema()).shape


async def _until_answered() -> AsyncIterator[ExitStack]:
    with ExitStack() as stack:
        yield stack


def _model(agent: str) -> dict[str, Any]:
    return {"id": agent, "object": "model", "created": 0, "owned_by": "crewgate"}


@router.get("/models")
async def models(team: TheTeam) -> dict[str, Any]:
    """The agents."""
    return {"object": "list", "data": list(map(_model, team.config.by_id))}


@router.get("/models/{agent}")
async def model(agent: str, team: TheTeam) -> dict[str, Any]:
    """One agent."""
    return _model(find_agent(team, agent))


@router.post("/chat/completions")
async def complete(
    asked: ChatRequest,
    request: Request,
    store: TheStore,
    team: TheTeam,
    changes: TheChanges,
    intake: TheIntake,
    previews: ThePreviews,
    attend: TheAttend,
    once: Once,
    stack: Annotated[ExitStack, Depends(_until_answered)],
) -> Response:
    """Talk to an agent. The answer holds its posts and those of teammates that it set to work."""
    if asked.tool_choice not in (None, "auto", "none"):
        raise InputError(
            "tool_choice: an agent calls only its own tools; for JSON, use `response_format`"
        )
    agent, lines = find_agent(team, asked.model), _lines(asked.messages)
    completion = Completion(
        store,
        intake,
        changes,
        previews,
        attend,
        agent,
        asked.user or "",
        lines,
        asked.shape,
        resumable=bool(once.key),
    )
    files: tuple[Attachment, ...] = ()
    if any(pictures for *_, pictures in lines):
        unseen = await store.read(completion.pictures)
        files = await asyncio.to_thread(_save, team.folder, unseen[-MAX_FILES:])
    completion.follow(*await once.run(completion.begin, files))
    head = {"id": f"chatcmpl-{completion.request}", "created": int(time.time()), "model": agent}
    headers = {"x-request-id": completion.request}
    if asked.stream:
        stack.enter_context(previews.watching(completion.room))
        chunks = _chunks(completion, head, bool((asked.stream_options or {}).get("include_usage")))
        (stream := EventStream(chunks)).headers.update(headers)
        return stream
    try:
        text = await _whole(completion, request)
    except TaskFailed as error:
        (failure := problem(request, 502, error.reason)).headers.update(headers)
        return failure
    message = {"role": "assistant", "content": text, "refusal": None}
    choice = {"index": 0, "message": message, "finish_reason": "stop", "logprobs": None}
    body = {"object": "chat.completion", "choices": [choice], "usage": completion.usage}
    return JSONResponse(head | body, headers=headers)


def _lines(messages: list[ChatMessage]) -> list[Line]:
    lines = [message.as_line() for message in messages]
    role, text, pictures = lines[-1]
    if role != "user" or not (text.strip() or pictures):
        raise InputError("messages: the last one must be the user's, and say something")
    if sum(len(text) for _, text, _ in lines) > LONGEST_TEXT:
        raise InputError(f"messages: they hold more than {LONGEST_TEXT:,} characters")
    if len(pictures) > MAX_FILES:
        raise InputError(f"messages: a message may hold {MAX_FILES} pictures")
    return lines


async def _whole(completion: Completion, request: Request) -> str:
    async def stop_on_hanging_up() -> None:
        await request.receive()
        await completion.abandon()

    watcher = asyncio.create_task(stop_on_hanging_up())
    try:
        return "".join([piece async for piece in completion.pieces(LONGEST_SILENCE)])
    finally:
        watcher.cancel()


async def _chunks(
    completion: Completion, head: dict[str, Any], with_usage: bool
) -> AsyncIterator[str]:
    def chunk(**fields: Any) -> str:
        return f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | fields)}\n\n"

    def delta(reason: str | None = None, **fields: str) -> str:
        return chunk(choices=[{"index": 0, "delta": fields, "finish_reason": reason}])

    try:
        yield delta(role="assistant", content="")
        async with aclosing(completion.pieces(LONGEST_SILENCE)) as pieces:
            async for piece in pieces:
                yield delta(content=piece) if piece else ": working\n\n"
    except CrewgateError as error:
        yield f"data: {json.dumps(openai_error(502, str(error)))}\n\n"
        return
    except (asyncio.CancelledError, GeneratorExit):  # the client has hung up
        await asyncio.shield(completion.abandon())
        raise
    yield delta("stop")
    if with_usage:
        yield chunk(choices=[], usage=completion.usage)
    yield "data: [DONE]\n\n"


def _save(folder: Folder, urls: list[str]) -> tuple[Attachment, ...]:
    saved = []
    for url in urls:
        if not (match := _PICTURE.fullmatch(url)):
            raise InputError("image_url: send the picture as a base64 `data:` URL; none is fetched")
        try:
            data = base64.b64decode(match[2])
        except ValueError:
            raise InputError("image_url: this is not base64") from None
        name = f"picture{mimetypes.guess_extension(match[1]) or ''}"
        saved.append(uploads.attachment(folder, uploads.save(folder, name, data)))
    return tuple(saved)
