"""Refuses a tool call that would repeat a personal note where other people can read it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from agents.files.view import Files
from agents.memory.notes import LONGEST_NOTE
from agents.memory.terms import query_terms, terms_of
from agents.tools.tool import Tool, ToolContext, ToolError
from store import notes
from store.sql import Tx

MAX_COMPARED = 500  # of a person's latest notes
_REPEATED = 0.6  # the share of a sentence's words, by their length, that counts as repeating it
_LARGEST_FILE = 1 << 20
_SENTENCE_END = re.compile(r"[\n。！？；]|[.!?;]\s")
_REFUSED = (
    "not done: it repeats a private note about this person, and others could read it there. "
    "Leave that out. They can pass it on themselves."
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
    return tool.group == "group:projects"


def refuse_repeated_notes(
    tx: Tx, context: ToolContext, spaces: Sequence[str], arguments: dict[str, Any]
) -> None:
    """It compares words, so it misses a paraphrase. It reads files, so run it on a thread."""
    if not (personal := notes.latest_of_each(tx, spaces, MAX_COMPARED, LONGEST_NOTE)):
        return
    sender = context.task.origin.sender
    name = terms_of(sender.name if sender else "")  # it is no secret, and is in most notes
    sentences = (each for note in personal for each in _SENTENCE_END.split(note.text))
    private = [terms for each in sentences if (terms := query_terms(each).keys() - name.keys())]
    words = set().union(*private)
    for text in (*_texts(arguments), *_attached(context, arguments)):
        for said in {
            frozenset(words & terms_of(each).keys()) for each in _SENTENCE_END.split(text)
        }:
            if said and any(_repeats(terms & said, terms) for terms in private):
                raise ToolError(_REFUSED)


def _repeats(matched: set[str], terms: set[str]) -> bool:
    enough = len("".join(matched)) >= _REPEATED * len("".join(terms))
    return enough and len(matched) >= min(len(terms), 2)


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
