"""Words what a person is asked to approve, in full and at a length that suits a chat."""

import difflib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from crewgate.literal_markdown import code_block, inline_code, quoted
from crewgate.phrases import Phrase
from orchestration.crew import Crew

MAX_CODE_SHOWN = 3000  # characters, in all of a card's code blocks
MAX_WORK_SHOWN = 12_000
_LEAST_SHOWN = 200  # of any section, however long the others are
_LONGEST_INLINE = 120
_MAX_COMPARED_LINES = 400  # comparing more could hold up the gateway

_CONFIRM = Phrase("{who} wants to run {tool}:", "{who} 请求运行 {tool}：")
_NOT_SHOWN = Phrase(
    "**… {count:,} more characters are not shown.**", "**……另有 {count:,} 个字符未显示。**"
)


@dataclass(frozen=True, slots=True)
class Section:
    caption: str  # our own Markdown
    body: str = ""  # someone else's text
    language: str | None = ""  # of its code block; none: it is Markdown, and is quoted


@dataclass(frozen=True, slots=True)
class Card:
    text: str
    whole: str = ""  # only if `text` leaves something out


def card_of(crew: Crew, sections: list[Section]) -> Card:
    """Work and code have a length each, so that long work never crowds out a command."""
    room = {True: MAX_WORK_SHOWN, False: MAX_CODE_SHOWN}
    shown, is_cut = [], False
    for section in sections:
        is_work = section.language is None
        body = section.body[: max(room[is_work], _LEAST_SHOWN)]
        room[is_work] -= len(body)
        shown.append(_written(section, body))
        if hidden := len(section.body) - len(body):
            shown.append(crew.say(_NOT_SHOWN, count=hidden))
            is_cut = True
    whole = (_written(each, each.body) for each in sections if is_cut)
    return Card("\n\n".join(shown), "\n\n".join(whole))


def _written(section: Section, body: str) -> str:
    if body:
        body = quoted(body) if section.language is None else code_block(body, section.language)
    return "\n\n".join(filter(None, (section.caption, body)))


def value_section(name: str, value: object, language: str = "") -> Section:
    """A short value stands beside its name. Only what has structure, or is blank, is JSON."""
    label = inline_code(name)
    if isinstance(value, str) and value.strip():
        text = value
    else:
        text = json.dumps(value, ensure_ascii=False, indent=2)
    is_short = len(text) <= _LONGEST_INLINE and text == text.strip() and {*"`\n"}.isdisjoint(text)
    if is_short and not language:
        return Section(f"{label}: {inline_code(text)}")
    return Section(f"{label}:", text, language)


def call_card(crew: Crew, agent: str, tool: str, arguments: dict[str, Any]) -> Card:
    opening = crew.say(_CONFIRM, who=crew.config.label_of(agent), tool=inline_code(tool))
    sections = sorted(_arguments(tool, dict(arguments)), key=lambda each: bool(each.body))
    return card_of(crew, [Section(opening), *sections])


def _arguments(tool: str, arguments: dict[str, Any]) -> Iterator[Section]:
    """Every argument is shown, also one that the tool does not take."""

    def has(name: str) -> bool:
        return isinstance(arguments.get(name), str) and bool(arguments[name].strip())

    if has("command"):
        yield Section("", arguments.pop("command"), "sh")
    if tool == "apply_patch" and has("input"):
        yield Section("", arguments.pop("input"), "diff")
    if tool == "write" and has("content"):
        yield Section("", arguments.pop("content"))
    if tool == "edit" and has("old_text") and isinstance(arguments.get("new_text"), str):
        yield Section("", _diff(arguments.pop("old_text"), arguments.pop("new_text")), "diff")
    yield from (value_section(name, value) for name, value in arguments.items())


def _diff(old_text: str, new_text: str) -> str:
    old, new = old_text.split("\n"), new_text.split("\n") if new_text else []
    if old == new or max(len(old), len(new)) > _MAX_COMPARED_LINES:
        return "\n".join([*(f"-{line}" for line in old), *(f"+{line}" for line in new)])
    lines = difflib.unified_diff(old, new, n=_MAX_COMPARED_LINES, lineterm="")
    return "\n".join(list(lines)[3:])  # without the headers: the place in the file is not known
