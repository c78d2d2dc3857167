"""Fits OpenAI's stateless chat onto our conversations.

A client sends its whole history each time. If that is exactly what one of our chats has said so
far, the chat goes on, with its files and tool history. Any other history opens a new chat, and is
quoted to the agent.
"""

import asyncio
import hashlib
import json
import secrets
import uuid
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from crewgate.errors import TaskFailed
from crewgate.message import LOCAL, Address, Attachment, Inbound, Sender
from gateway.features.drafts import DRAFT, Drafts
from gateway.insight import traces
from gateway.runtime import Gateway
from gateway.work.changes import Watch
from orchestration.briefing import said
from store import facts, history, transcript
from store.sql import Row, Tx

Line = tuple[str, str, list[str]]  # a role, its text and its pictures

_CHATS = "openai chats"
_SENDER = Sender("operator", "API")
_BETWEEN_POSTS = "\n\n"
_LONGEST_SILENCE = 15.0


@dataclass
class Completion:
    gateway: Gateway
    agent: str
    user: str
    lines: Sequence[Line]
    request: str = ""
    _address: Address = field(init=False)
    _after: int = 0
    _answer: str = ""
    _streamed: str = ""  # of a reply that is not yet posted

    @property
    def room(self) -> str:
        return self._address.room

    def pictures(self, tx: Tx) -> list[str]:
        """Those that the agent has not seen: in a new chat, the earlier messages' too."""
        goes_on = facts.get(tx, _CHATS, self._digest(self.lines[:-1]))
        return [url for *_, urls in self.lines[-1 if goes_on else 0 :] for url in urls]

    def begin(self, tx: Tx, files: tuple[Attachment, ...]) -> None:
        *earlier, (_, text, _) = self.lines
        key = self._digest(earlier)
        found = facts.get(tx, _CHATS, key)
        # Taken once, so that asking again from the same point does not see the first answer.
        chat = found.partition(" ")[2] if found and facts.drop(tx, _CHATS, key) else ""
        self._address = Address(LOCAL, self.agent, chat or f"openai-{secrets.token_hex(6)}")
        message = Inbound(self._address, uuid.uuid4().hex, _SENDER, text, attachments=files)
        arrival = self.gateway.intake.accept_message(
            tx, message, self.agent, only=True, preface="" if chat else _quoted(earlier)
        )
        assert arrival
        if files:
            history.note_files(tx, arrival.message, [file.ref for file in files])
        self.request, self._after = arrival.request, arrival.message

    async def pieces(self) -> AsyncGenerator[str, None]:
        """Every post of the request, until it ends or waits.

        An empty piece says only that the work goes on. Raises `TaskFailed` if it cannot finish.
        """
        store, room = self.gateway.store, self.room
        with self.gateway.changes.watch("request", self.request, also=[(DRAFT, room)]) as changed:
            self.gateway.attend(room)
            while True:
                state, posts = await store.run(self._news)
                if state == "failed":
                    raise TaskFailed(posts[-1].text if posts else f"Request {self.request} failed.")
                if state == "stopped" and not posts:
                    raise TaskFailed(f"Request {self.request} was stopped.")
                for post in posts:
                    self._after = post.id
                    yield self._extend(self._shown(post))
                    self._streamed = ""
                if state != "working":
                    break
                while await _only_drafts(changed):
                    yield self._from_draft(room)
        await store.run(self._remember)

    async def usage(self) -> dict[str, int]:
        used = await self.gateway.store.read(history.usage, self.request)
        given, made = int(used.input_tokens), int(used.output_tokens)
        return {"prompt_tokens": given, "completion_tokens": made, "total_tokens": given + made}

    def _news(self, tx: Tx) -> tuple[traces.State, list[Row]]:
        state = traces.state_of(history.outline(tx, self.request))
        rows = transcript.of_request(tx, self.request, self._after)
        return state, [row for row in rows if row.role in ("agent", "notice")]

    def _shown(self, post: Row) -> str:
        name = "" if post.author == self.agent or not post.name else f"**{post.name}:** "
        extras = json.loads(post.extras or "{}")
        items = [(each["label"], each["command"]) for each in extras.get("buttons", ())] + [
            (Path(path).name, f"/api/v1/messages/{post.id}/files/{number}")
            for number, path in enumerate(extras.get("files", ()))
        ]
        listed = "\n".join(f"- {label}: `{target}`" for label, target in items)
        return name + _BETWEEN_POSTS.join(filter(None, (post.text, listed)))

    def _from_draft(self, room: str) -> str:
        for draft in self.gateway.feature(Drafts).in_room(room):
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

    def _remember(self, tx: Tx) -> None:
        key = self._digest([*self.lines, ("assistant", self._answer, [])])
        facts.put(tx, _CHATS, key, f"{tx.now:.0f} {self._address.chat}")

    def _digest(self, lines: Sequence[Line]) -> str:
        whole = [self.agent, self.user, [(role, t.strip(), seen) for role, t, seen in lines]]
        return hashlib.sha256(json.dumps(whole).encode()).hexdigest()[:32]


async def _only_drafts(changed: Watch) -> bool:
    """Waits for a change, but not so long that a proxy would take the stream for dead."""
    try:
        async with asyncio.timeout(_LONGEST_SILENCE):
            return all(topic == DRAFT for topic, _ in await changed.take())
    except TimeoutError:
        return True


def _quoted(lines: Sequence[Line]) -> str:
    if not lines:
        return ""
    body = "\n".join(
        said("you" if role == "assistant" else role, text + " [picture]" * len(pictures))
        for role, text, pictures in lines
    )
    return f"[The conversation so far, as the client sent it]\n{body}\n\n[The new message]"
