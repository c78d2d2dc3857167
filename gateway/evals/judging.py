"""What followed from a case's message, and how that differs from what should have."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.evals.cases import Case
from gateway.evals.isolation import HELD
from gateway.observability import traces
from store import history, tasks, transcript
from store.sql import LAST_ID, Tx
from store.visibility import EVERYTHING

_STUCK = {
    "provider": "waits for its model",
    "allowance": "used up the turns or the money of one request",
}
_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


@dataclass
class ToolUse:
    agent: str
    name: str
    arguments: str
    result: str | None
    failed: bool


@dataclass
class Said:
    name: str
    text: str


@dataclass
class Happened:
    agents: list[str] = field(default_factory=list)  # that were set to work
    tools: list[ToolUse] = field(default_factory=list)
    said: list[Said] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)
    tokens: int = 0
    cost: float = 0.0


def _requests(tx: Tx, first: str) -> list[str]:
    """The database is the case's own, so all in it followed from the message."""
    rows = history.requests(tx, EVERYTHING, LAST_ID, LAST_ID, None, "")
    return list(dict.fromkeys([first, *(row.request for row in reversed(rows))]))


def is_at_rest(tx: Tx, request: str) -> bool:
    rows = (row for each in _requests(tx, request) for row in history.open_tasks(tx, each))
    return not any(row.state in tasks.ACTIVE for row in rows)


def observe(tx: Tx, first: str) -> Happened:
    found = Happened()
    for request in _requests(tx, first):
        steps = traces.steps(tx, request)
        turns = {s.id: s for s in steps if s.kind == tasks.TURN and s.waits_for != HELD}
        found.agents = list(dict.fromkeys([*found.agents, *(s.agent for s in turns.values())]))
        found.tools += (
            ToolUse(step.agent, call.name, call.arguments, call.result, call.failed)
            for step in steps
            for call in step.tools
        )
        found.said += (
            Said(post.name or "crewgate", post.text)
            for post in transcript.of_request(tx, request)
            # The gateway's notices about a turn are no part of its answer.
            if post.role == "agent" or (post.role == "notice" and post.task not in turns)
        )
        found.troubles += filter(None, map(_trouble, steps))
        found.tokens += sum(step.input_tokens + step.output_tokens for step in steps)
        found.cost += sum(step.cost or 0 for step in steps)
    return found


def _trouble(step: traces.Step) -> str:
    who = step.agent or step.kind
    if step.state == "failed" and (step.kind == tasks.TURN or step.parent is None):
        return f"{who} failed: {step.result or step.error}"
    if step.state == "waiting" and step.waits_for in _STUCK:
        return f"{who} {_STUCK[step.waits_for]}" + (f": {step.error}" if step.error else "")
    if step.state in tasks.ACTIVE and step.error:
        return f"{who} was still trying after: {step.error}"
    return ""


def _plain(text: str) -> str:
    """Case, the width of a character, curly quotes and line breaks make no other word."""
    text = text.translate(_PLAIN_QUOTES)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def differences(case: Case, happened: Happened) -> Iterator[str]:
    yield from dict.fromkeys(happened.troubles)
    yield from (f"{each} did not take part" for each in case.agents if each not in happened.agents)
    yield from (f"{each} took part" for each in case.not_agents if each in happened.agents)
    for name in case.tools:
        if not (uses := [use for use in happened.tools if use.name == name]):
            yield f"`{name}` was not called"
        elif all(use.failed for use in uses):
            yield f"every call of `{name}` failed: {uses[-1].result}"
    called = {use.name for use in happened.tools}
    yield from (f"`{name}` was called" for name in case.not_tools if name in called)

    texts = [_plain(each.text) for each in happened.said]

    def was_said(word: str) -> bool:
        return any(_plain(word) in text for text in texts)

    for choices in case.words:
        if not any(map(was_said, choices)):
            yield "nobody said " + " or ".join(f'"{word}"' for word in choices)
    yield from (f'"{word}" was said' for word in case.not_words if was_said(word))
