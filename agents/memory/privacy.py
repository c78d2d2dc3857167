"""Knows how words can leave their chat, and refuses a call that would take a personal note out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from agents.config import Agent, AgentsConfig
from agents.files.view import Files
from agents.memory.notes import LONGEST_NOTE, NOTE
from agents.tools.tool import Tool, ToolContext, ToolError
from agents.tools.toolbox import allows
from crewgate.terms import query_terms, terms_of
from store import notes, transcript
from store.sql import Tx
from store.tasks import Task

MAX_COMPARED = 500  # of a person's latest notes
_REPEATED = 0.6  # the share of a sentence's words, by their length, that counts as repeating it
_LARGEST_FILE = 1 << 20
_MAX_MESSAGES = 50
_SUBJECTS = "user person 用户"
_NAMING = set(terms_of("name called"))
_SENTENCE_END = re.compile(r"[\n。！？；]|[.!?;]\s")
_REFUSED = (
    "not done: it repeats a private note about this person, and others could read it there. "
    "Leave that out, or ask them to state it now if they want it passed on."
)


def reaches_others(context: ToolContext, tool: Tool, arguments: dict[str, Any]) -> bool:
    """Whether what the call is given may be read outside its chat."""
    agent = context.agent
    if tool.name == "message":
        return str(arguments.get("to")) in agent.posts_to
    if tool.name in ("memory_save", "kv_set"):
        is_personal = tool.name == "memory_save" and arguments.get("personal") is True
        return bool(arguments.get("shared")) or (agent.memory == "agent" and not is_personal)
    if tool.name in ("write", "edit"):
        view = Files(context)
        return not view.is_conversations_own(view.writable(str(arguments.get("path"))))
    if tool.name == "apply_patch" or tool.group == "group:runtime":
        return "write" in agent.paths.values()
    return tool.name in ("project_create", "project_update")


def can_reach_others(config: AgentsConfig, agent_ids: Iterable[str]) -> bool:
    """Whether these agents, or any that they can set to work, could make such a call."""
    found = [each for each in dict.fromkeys(agent_ids) if each in config.by_id]
    for each in found:
        further = {*config.teammates[each], config.by_id[each].fallback_agent or each}
        found += further.difference(found)
    return any(_has_outlet(config, config.by_id[each]) for each in found)


def _has_outlet(config: AgentsConfig, agent: Agent) -> bool:
    return (
        agent.memory == "agent"
        or bool(agent.shared_memory or agent.posts_to)
        or agent.id in config.context.writers
        or "write" in (*agent.paths.values(), *agent.repos.values())
        or any(allows(agent, name) for name in ("project_create", "project_update"))
    )


def may_know_notes(task: Task) -> bool:
    """Work handed out from a direct chat may have been told one. A run's steps start afresh."""
    is_step = task.origin.project and transcript.start_of(task.conversation) is None
    return task.origin.address.kind == "direct" and not is_step


def refuse_repeated_notes(
    tx: Tx, context: ToolContext, spaces: Sequence[str], tool: Tool, arguments: dict[str, Any]
) -> None:
    """It compares words, so it misses a paraphrase. It reads files, so run it on a thread."""
    if not (personal := notes.latest_of_each(tx, spaces, MAX_COMPARED, LONGEST_NOTE)):
        return
    if tool.name == "memory_save" and arguments.get("personal") is None:
        replaced = str(arguments.get("replaces")).removeprefix(NOTE)
        if any(note.key == replaced for note in personal):
            return  # its successor is personal too
    sender = context.task.origin.sender
    public = set(terms_of(f"{_SUBJECTS} {sender.name if sender else ''}"))  # in most notes
    given = {key: value for key, value in arguments.items() if key != "old_text"}
    said = _sentences(*_texts(given), *_attached(context, arguments))
    asked = [(each.at, _sentences(each.text)) for each in _said_since_asking(tx, context.task)]
    for note in personal:
        # "Remember this" is no request to put it in a wider memory too.
        theirs = [each for at, each in asked if at > note.at or tool.group != "group:memory"]
        for terms in _facts(note.text, public):
            if _repeats(said, terms) and not any(_repeats(each, terms) for each in theirs):
                raise ToolError(_REFUSED)


def _said_since_asking(tx: Tx, task: Task) -> list[transcript.Message]:
    """What the person says for this work is theirs to pass on, even if a note says it too."""
    if not (first := transcript.asking(tx, task.request, None)):
        return []
    messages = transcript.spoken(tx, task.room, after=first.id - 1, before=None, most=_MAX_MESSAGES)
    return [each for each in messages if each.role == "person"]


def _facts(note: str, public: set[str]) -> Iterator[set[str]]:
    """The terms of each sentence that says something private."""
    for sentence in (sentences := _SENTENCE_END.split(note)):
        terms = query_terms(sentence).keys() - public
        is_label = len(sentences) > 1 and len(terms_of(sentence)) == 1  # such as a list's "1."
        is_their_name = terms & _NAMING and len(terms - _NAMING) <= 1
        if terms and not (is_label or is_their_name):
            yield terms


def _sentences(*texts: str) -> dict[str, set[int]]:
    """For each term, the numbers of the sentences that hold it."""
    holding: dict[str, set[int]] = {}
    parts = dict.fromkeys(each for text in texts for each in _SENTENCE_END.split(text))
    for number, sentence in enumerate(parts):
        for term in terms_of(sentence):
            holding.setdefault(term, set()).add(number)
    return holding


def _repeats(sentences: dict[str, set[int]], terms: set[str]) -> bool:
    matched: dict[int, list[str]] = {}
    for term in terms:
        for number in sentences.get(term, ()):
            matched.setdefault(number, []).append(term)
    enough, fewest = _REPEATED * len("".join(terms)), min(len(terms), 2)
    return any(len(each) >= fewest and len("".join(each)) >= enough for each in matched.values())


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    else:
        yield str(value)


def _attached(context: ToolContext, arguments: dict[str, Any]) -> Iterator[str]:
    for path in _texts(arguments.get("files") or []):
        with suppress(ToolError):
            yield Files(context).read(path, _LARGEST_FILE).decode(errors="ignore")
