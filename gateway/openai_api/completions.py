"""Fits OpenAI's stateless chat onto our conversations.

A client sends its whole history each time. If that is exactly what one of our chats has said so
far, the chat goes on, with its files and tool history. Any other history opens a new chat, and is
quoted to the agent.
"""

import hashlib
import json
import secrets
import uuid
from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from crewgate.errors import TaskFailed
from crewgate.message import LOCAL, Address, Attachment, Inbound, Sender
from crewgate.phrases import Reason
from gateway.core.changes import Changes
from gateway.core.intake.accepting import Intake
from gateway.observability import traces
from gateway.openai_api.capability import CHAT_PREFIX
from gateway.streaming.live_previews import DRAFT, LivePreviews
from gateway.web.dependencies import Attend
from orchestration import requests
from orchestration.turn_input import with_speaker
from orchestration.wait_notices import WAIT_SLOT
from store import history, kv, tasks, transcript
from store.engine import Store
from store.signals import REQUEST_CHANGED, Signal
from store.sql import Tx
from store.tasks import TurnPayload

Line = tuple[str, str, list[str]]  # a role, its text and its pictures

# By the key of a history: the chat that has said it.
_CHATS = kv.Namespace("openai chats", str, expires=True)
_SENDER = Sender("operator", "API")
_BETWEEN_POSTS = "\n\n"


@dataclass
class Completion:
    store: Store
    intake: Intake
    changes: Changes
    previews: LivePreviews
    attend: Attend
    agent: str
    user: str
    lines: Sequence[Line]
    schema: dict[str, Any] | None
    resumable: bool  # it has an idempotency key, so its client can come back for the answer
    request: str = ""
    usage: dict[str, int] = field(init=False)  # once `pieces` has ended
    _earlier: str = field(init=False)  # the key of all lines but the last
    _address: Address = field(init=False)
    _after: int = 0
    _answer: str = ""
    _streamed: str = ""  # of a reply that is not yet posted

    def __post_init__(self) -> None:
        self._earlier = _key(json.dumps([self.agent, self.user]), self.lines[:-1])

    @property
    def room(self) -> str:
        return self._address.room

    def pictures(self, tx: Tx) -> list[str]:
        """Those that the agent has not seen: in a new chat, the earlier messages' too."""
        goes_on = _CHATS.get(tx, self._earlier)
        return [url for *_, urls in self.lines[-1 if goes_on else 0 :] for url in urls]

    def begin(self, tx: Tx, files: tuple[Attachment, ...]) -> tuple[str, str, int]:
        """Returns what `follow` takes."""
        *earlier, (_, text, _) = self.lines
        found = _CHATS.get(tx, self._earlier)
        # Taken once, so that asking again from the same point does not see the first answer.
        chat = found if found and _CHATS.drop(tx, self._earlier) else ""
        address = Address(LOCAL, self.agent, chat or f"{CHAT_PREFIX}{secrets.token_hex(6)}")
        message = Inbound(address, uuid.uuid4().hex, _SENDER, text, attachments=files)
        intake, preface = self.intake, "" if chat else _quoted(earlier)
        arrival = intake.accept_message(
            tx, message, self.agent, only=True, preface=preface, steers=False
        )
        assert arrival
        if files:
            transcript.set_files(tx, arrival.message, [file.ref for file in files])
        for task in tasks.of_request(tx, arrival.request) if self.schema is not None else ():
            if task.message == arrival.message:  # or it answered an earlier task's question
                replace(TurnPayload.of(task), schema=self.schema).put_in(task)
                tasks.reassign(tx, task, task.agent, task.kind)
        return address.chat, arrival.request, arrival.message

    def follow(self, chat: str, request: str, message: int) -> None:
        self._address, self.request, self._after = (
            Address(LOCAL, self.agent, chat),
            request,
            message,
        )

    async def abandon(self) -> None:
        """A request whose answer can reach nobody is stopped: its client is likely to ask again."""
        if not self.resumable:
            await self.store.run(requests.stop, self.request)

    async def pieces(self, patience: float) -> AsyncGenerator[str, None]:
        """Every post of the request, until it ends or waits.

        An empty piece ends a silence of `patience` seconds. Raises `TaskFailed` on a failure.
        """
        store, room = self.store, self.room
        with self.changes.watch(REQUEST_CHANGED, self.request, also=[(DRAFT, room)]) as changed:
            self.attend(room)
            while True:
                state, posts = await store.run(self._news)
                if state == "failed":
                    raise TaskFailed(
                        Reason.verbatim(posts[-1].text)
                        if posts
                        else Reason(
                            f"Request {self.request} failed.", f"请求 {self.request} 失败。"
                        )
                    )
                if state == "stopped" and not posts:
                    raise TaskFailed(
                        Reason(
                            f"Request {self.request} was stopped.",
                            f"请求 {self.request} 已被停止。",
                        )
                    )
                for post in posts:
                    self._after = post.id
                    yield self._extend(self._shown(post))
                    self._streamed = ""
                if state != "working":
                    break
                if self.changes.closing:
                    await self.abandon()
                    raise TaskFailed(
                        Reason(
                            f"The gateway shut down during request {self.request}.",
                            f"网关在处理请求 {self.request} 时关闭了。",
                        )
                    )
                while _only_drafts(await changed.take_within(patience)):
                    yield self._from_draft(room)
        key = _key(self._earlier, [self.lines[-1], ("assistant", self._answer, [])])
        self.usage = await store.run(self._finish, key)

    def _news(self, tx: Tx) -> tuple[traces.State, list[transcript.Message]]:
        state = traces.state_of(history.outline(tx, self.request))
        rows = transcript.of_request(tx, self.request, self._after)
        posts = [row for row in rows if row.role in ("agent", "notice") and not _is_wait(row)]
        if self.schema is None or state not in ("working", "done"):
            return state, posts
        # The client parses the whole answer, so it gets only the post that was checked.
        checked = [post for post in posts if post.author == self.agent][-1:]
        return state, (checked or posts) if state == "done" else []

    def _shown(self, post: transcript.Message) -> str:
        name = "" if post.author == self.agent or not post.name else f"**{post.name}:** "
        items = [(each.label, each.command) for each in post.extras.buttons] + [
            (Path(path).name, f"/api/v1/messages/{post.id}/files/{number}")
            for number, path in enumerate(post.extras.files)
        ]
        listed = "\n".join(f"- {label}: `{target}`" for label, target in items)
        return name + _BETWEEN_POSTS.join(filter(None, (post.text, listed)))

    def _from_draft(self, room: str) -> str:
        for draft in self.previews.in_room(room):
            if (draft.request, draft.agent) == (self.request, self.agent):
                text = draft.text.strip()
                return "" if self._streamed.startswith(text) else self._extend(text)
        return ""

    def _extend(self, text: str) -> str:
        """What the client still lacks of a reply. What has been sent cannot be taken back."""
        if self._streamed and text.startswith(self._streamed):
            piece = text[len(self._streamed) :]
        else:
            piece = (_BETWEEN_POSTS if self._answer else "") + text
        self._answer, self._streamed = self._answer + piece, text
        return piece

    def _finish(self, tx: Tx, key: str) -> dict[str, int]:
        _CHATS.put(tx, key, self._address.chat)
        used = history.usage(tx, self.request)
        given, made = int(used.input_tokens), int(used.output_tokens)
        return {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made}


def _key(before: str, lines: Iterable[Line]) -> str:
    """Names a history by its lines. It is a chain, so that a long one is read only once."""
    for role, text, pictures in lines:
        line = "\0".join((before, role, *pictures, text.strip()))
        before = hashlib.sha256(line.encode(errors="replace")).hexdigest()[:32]
    return before


def _is_wait(post: transcript.Message) -> bool:
    return post.extras.slot.startswith(WAIT_SLOT)


def _only_drafts(signals: list[Signal]) -> bool:
    return all(topic == DRAFT for topic, _ in signals)


def _quoted(lines: Sequence[Line]) -> str:
    if not lines:
        return ""
    body = "\n".join(
        with_speaker("you" if role == "assistant" else role, text + " [picture]" * len(pictures))
        for role, text, pictures in lines
    )
    return f"[The conversation so far, as the client sent it]\n{body}\n\n[The new message]"
