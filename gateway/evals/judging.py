"""What followed from a case's message, and how that differs from what should have."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

from crewgate.phrases import Language, Phrase
from gateway.evals.cases import Case
from gateway.evals.isolation import HELD
from gateway.observability import traces
from store import history, tasks, transcript
from store.sql import LAST_ID, Tx
from store.visibility import EVERYTHING

_STUCK = {
    "provider": Phrase("{who} waits for its model", "{who} 在等待模型恢复"),
    "allowance": Phrase(
        "{who} used up the turns or the money of one request", "{who} 用完了单次请求的轮数或金额"
    ),
}
_FAILED = Phrase("{who} failed: {why}", "{who} 失败：{why}")
_STILL_TRYING = Phrase("{who} was still trying after: {why}", "{who} 仍在重试，上次的错误：{why}")
_ABSENT = Phrase("{who} did not take part", "{who} 没有参与")
_PRESENT = Phrase("{who} took part", "{who} 不应参与，却参与了")
_NOT_CALLED = Phrase("`{tool}` was not called", "没有调用 `{tool}`")
_CALLED = Phrase("`{tool}` was called", "不应调用 `{tool}`，却调用了")
_CALLS_FAILED = Phrase("every call of `{tool}` failed: {why}", "`{tool}` 的每次调用都失败了：{why}")
_NOT_SAID = Phrase("nobody said {words}", "没有人说 {words}")
_OR = Phrase(" or ", " 或 ")
_SAID = Phrase('"{word}" was said', '不应出现 "{word}"，却出现了')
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


def observe(tx: Tx, first: str, language: Language) -> Happened:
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
        found.troubles += filter(None, (_trouble(step, language) for step in steps))
        found.tokens += sum(step.input_tokens + step.output_tokens for step in steps)
        found.cost += sum(step.cost or 0 for step in steps)
    return found


def _trouble(step: traces.Step, language: Language) -> str:
    who = step.agent or step.kind
    if step.state == "failed" and (step.kind == tasks.TURN or step.parent is None):
        return _FAILED(language, who=who, why=step.result or step.error)
    if step.state == "waiting" and step.waits_for in _STUCK:
        return _STUCK[step.waits_for](language, who=who) + (f": {step.error}" if step.error else "")
    if step.state in tasks.ACTIVE and step.error:
        return _STILL_TRYING(language, who=who, why=step.error)
    return ""


def _plain(text: str) -> str:
    """Case, the width of a character, curly quotes and line breaks make no other word."""
    text = text.translate(_PLAIN_QUOTES)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def differences(case: Case, happened: Happened, language: Language) -> Iterator[str]:
    yield from dict.fromkeys(happened.troubles)
    yield from (_ABSENT(language, who=who) for who in case.agents if who not in happened.agents)
    yield from (_PRESENT(language, who=who) for who in case.not_agents if who in happened.agents)
    for name in case.tools:
        if not (uses := [use for use in happened.tools if use.name == name]):
            yield _NOT_CALLED(language, tool=name)
        elif all(use.failed for use in uses):
            yield _CALLS_FAILED(language, tool=name, why=uses[-1].result)
    called = {use.name for use in happened.tools}
    yield from (_CALLED(language, tool=name) for name in case.not_tools if name in called)

    texts = [_plain(each.text) for each in happened.said]

    def was_said(word: str) -> bool:
        return any(_plain(word) in text for text in texts)

    for choices in case.words:
        if not any(map(was_said, choices)):
            yield _NOT_SAID(language, words=_OR(language).join(f'"{word}"' for word in choices))
    yield from (_SAID(language, word=word) for word in case.not_words if was_said(word))
