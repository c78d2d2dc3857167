"""The `sessions_*` tools: agents write to each other outside a chat, and read past sessions."""

import hashlib
from collections.abc import Sequence

from agents.tools.tool import Commit, Defer, Tool, ToolContext, ToolError, Toolset, make_tool
from orchestration.crew import Crew
from orchestration.delegation import find_teammate, origin_for_delegate
from orchestration.turn_input import with_speaker
from store import sessions, tasks, transcript
from store.sql import Tx
from store.tasks import Task

AGENT_ADDRESS = "internal://agent/"
CHAT = "chat"
_MOST = 50
_LONGEST_ENTRY = 2000


def _conversation_between(tx: Tx, sender: Task, target: str) -> str:
    """The conversation for one agent's messages to another. It lasts until the chat's `/new`."""
    parts = (transcript.conversation(tx, sender.room), sender.origin.scope, sender.agent, target)
    return "task:" + hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def send_and_go_on(crew: Crew, context: ToolContext, agent: str, message: str) -> Commit:
    """Send without waiting. The new task shares the sender's allowance, budget and `/stop`."""
    sender, target = context.task, find_teammate(crew, context, agent.removeprefix(AGENT_ADDRESS))

    def send(tx: Tx) -> str:
        conversation = _conversation_between(tx, sender, target)
        tasks.start(
            tx,
            sender.origin,
            turns=0,
            request=sender.request,
            allowance=sender.allowance,
            agent=target,
            input=with_speaker(context.agent.label, message),
            conversation=conversation,
        )
        return f"Sent. Any answer will be in the session {conversation}."

    return Commit(send)


class SessionTools(Toolset):
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._tools = [
            make_tool(each, "group:sessions", repeatable=True)
            for each in (self.sessions_send, self.sessions_list, self.sessions_history)
        ]

    async def tools(self, context: ToolContext) -> Sequence[Tool]:
        return self._tools if context.config.teammates[context.agent.id] else self._tools[1:]

    async def sessions_send(
        self, context: ToolContext, agent: str, message: str, wait: bool = True
    ) -> Defer | Commit:
        """Write to a teammate outside the chat; they remember your earlier messages.
        With `wait` you get their answer."""
        if not wait:
            return send_and_go_on(self._crew, context, agent, message)
        target = find_teammate(self._crew, context, agent.removeprefix(AGENT_ADDRESS))
        sender, origin = context.task, origin_for_delegate(context)
        return Defer(
            lambda tx: tasks.spawn(
                tx,
                sender,
                origin=origin,
                agent=target,
                input=with_speaker(context.agent.label, message),
                conversation=_conversation_between(tx, sender, target),
            )
        )

    async def sessions_list(self, context: ToolContext) -> str:
        """List this conversation's sessions: the chat, and work done out of its sight."""
        task = context.task
        rows = await context.store.read(sessions.latest, task.room, task.origin.scope, _MOST)
        lines = [f"{CHAT}: this chat"] if task.origin.scope == task.room else []
        for row in rows:
            subject = " ".join(row.input[:100].split())
            lines.append(f"{row.conversation}: {row.agent}, {row.state}. {subject}")
        return "\n".join(lines) or "There are none."

    async def sessions_history(
        self, context: ToolContext, session: str = CHAT, limit: int = 20
    ) -> str:
        """Read the latest messages of a session from sessions_list."""
        room, scope, most = context.task.room, context.task.origin.scope, min(max(limit, 1), _MOST)

        def read(tx: Tx) -> list[str]:
            # A workflow or an event may post in a chat without being part of its conversation.
            if session == CHAT and scope == room:
                posts = transcript.spoken(tx, room, after=0, before=None, most=most)
                return [with_speaker(post.name, post.text[:_LONGEST_ENTRY]) for post in posts]
            return [
                with_speaker(name, text[:_LONGEST_ENTRY])
                for turn in sessions.turns(tx, room, scope, session, most)
                for name, text in (
                    ("[Asked]", turn.input),
                    (context.config.label_of(turn.agent), turn.result or f"({turn.state})"),
                )
            ]

        if not (lines := await context.store.read(read)):
            raise ToolError("this conversation has no messages in such a session.")
        return "\n".join(lines)
