"""Fills in `${...}` references. A value that is filled in is never expanded or evaluated."""

import json
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from crewgate.errors import TaskFailed
from crewgate.json_reader import read_json, well_formed
from crewgate.phrases import Reason

Lookup = Callable[[list[str]], Any]

MAX_ITEMS = 1000
_REFERENCE = re.compile(r"\$(\$?)\{([^{}]*)\}")
_LOOK_ALIKE = re.compile(r"(?:[$＄￥]?\{\{|[$＄￥][{｛]) *([\w.-]+) *[}｝]*")
_FENCED = re.compile(r"```(?:json)?[ \t]*\n(.*?)```", re.DOTALL)
_BULLET = re.compile(r"( *)(?:[-*•+]\s+|\d+[.)]\s+|\d+[、．）]\s*)(.*)")
_NO_ITEM = re.compile(r"\s*(?:```\w*\s*|[-*_=]{3,}\s*)?")
_QUOTING = re.compile(r"""\\.|'[^']*('?)|"(?:\\.|[^"\\])*("?)""", re.DOTALL)
_CODE = re.compile(
    r"""(?:\b(?:(?:ba|da|z)?sh|python[\d.]*)\s+(?:-\w+\s+)*-\w*c|\b(?:node|perl|ruby)\s+-\w*[ep])"""
    r"""\s+((?:'[^']*'|"(?:\\.|[^"\\])*"|[^\s'"])+)|(?:^|[;&|(])\s*eval\s(.*)""",
    re.MULTILINE,
)
_JSON_LINE = re.compile(
    r"""(?:^[ \t]*|[:：]\s*)(?=\[\s*["'{]|\[(?:[\d. -]+,[\d., -]+)?\]\.?\s*$|\{\s*["'])""",
    re.MULTILINE,
)


class ByAgent(dict[str, Any]):
    """The outputs of agents that worked side by side."""


class ByItem(list[Any]):
    """The outputs of a `for_each` step. None keeps the place of an item that has none."""


def _path(reference: str) -> list[str]:
    return re.sub(r"\[(\d+)\]", r".\1", reference.strip()).split(".")


def _texts_in(template: Any) -> Iterator[str]:
    if isinstance(template, str):
        yield template
    elif isinstance(template, list | dict):
        for each in template.values() if isinstance(template, dict) else template:
            yield from _texts_in(each)


def paths_in(template: Any) -> Iterator[list[str]]:
    for text in _texts_in(template):
        yield from (_path(inner) for escaped, inner in _REFERENCE.findall(text) if not escaped)


def look_alikes(template: Any) -> Iterator[tuple[str, str]]:
    """References as other tools or a Chinese keyboard write them, each with its path."""
    for text in _texts_in(template):
        for match in _LOOK_ALIKE.finditer(_REFERENCE.sub(" ", text)):
            yield match[0].strip(), match[1]


def paths_in_code(command: str) -> Iterator[list[str]]:
    """Those that the command hands to another interpreter as its program."""
    return paths_in([list(groups) for groups in _CODE.findall(command)])


def escape(text: str, but: Collection[list[str]] = ()) -> str:
    """A template that stands for exactly this text, except for the references with these paths."""
    return _REFERENCE.sub(lambda m: m[0] if not m[1] and _path(m[2]) in but else f"${m[0]}", text)


def shown(template: str, project: str) -> str:
    """As people and agents read it: the project's name filled in, other references as written."""
    return _REFERENCE.sub(
        lambda m: m[0][1:] if m[1] else project if _path(m[2]) == ["project"] else m[0], template
    )


def fill(template: str, lookup: Lookup) -> str:
    return _REFERENCE.sub(lambda m: m[0][1:] if m[1] else as_text(lookup(_path(m[2]))), template)


def fill_value(template: Any, lookup: Lookup) -> Any:
    """A value that is one reference and nothing else keeps its structure."""
    if isinstance(template, list):
        return [fill_value(each, lookup) for each in template]
    if isinstance(template, dict):
        return {key: fill_value(each, lookup) for key, each in template.items()}
    if not isinstance(template, str):
        return template
    whole = _REFERENCE.fullmatch(template.strip())
    return lookup(_path(whole[2])) if whole and not whole[1] else fill(template, lookup)


def fill_command(template: str, lookup: Lookup) -> str:
    """Values go in through shell variables, so that none of their text is ever syntax."""
    assignments: list[str] = []

    def variable(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        name = f"crewgate_{len(assignments)}"
        value = as_text(lookup(_path(match[2]))).replace("\0", "")
        assignments.append(f"{name}={shlex.quote(value)}; ")
        spans = _QUOTING.finditer(template[: match.start()])
        quote = next((span[0][0] for span in spans if "" in span.groups()), "")
        return f'{quote}"${name}"{quote}'

    command = _REFERENCE.sub(variable, template)
    return "".join(assignments) + command


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, ByAgent):
        return "\n\n".join(f"[{agent}]\n{as_text(each)}" for agent, each in value.items())
    if isinstance(value, ByItem):
        answered = ((n, each) for n, each in enumerate(value, 1) if each is not None)
        return "\n\n".join(f"[{n}]\n{as_text(each)}" for n, each in answered)
    return json.dumps(value, ensure_ascii=False)


def as_data(value: Any) -> Any:
    """The JSON object or list in a reply, bare or fenced; else the reply."""
    if isinstance(value, str):
        for candidate in (value, *_FENCED.findall(value)):
            try:
                if isinstance(parsed := read_json(candidate), dict | list):
                    return parsed
            except ValueError:
                continue
    return value


def descend(value: Any, path: Sequence[str]) -> Any:
    """Raises `KeyError` with the part that is missing."""
    for key in path:
        value = as_data(value)
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            raise KeyError(key)
    return value


def as_items(value: Any) -> list[Any]:
    """A JSON list, an object's only list, the points of a Markdown list, or else the lines."""
    value = as_data(value)
    if isinstance(value, ByItem):
        return [each for each in value if each is not None]
    if isinstance(value, str):
        value = _json_among_words(value)
    if isinstance(value, dict):
        lists = [each for each in value.values() if isinstance(each, list)]
        if len(lists) != 1 and not isinstance(value, ByAgent):
            raise TaskFailed(
                Reason(
                    "`for_each` got an object; name the field that holds the list",
                    "`for_each` 得到的是一个对象，请指明存放列表的字段",
                )
            )
        value = list(value.values()) if isinstance(value, ByAgent) else lists[0]
    items = value if isinstance(value, list) else _points(as_text(value))
    if len(items) > MAX_ITEMS:
        raise TaskFailed(
            Reason(
                f"`for_each` got {len(items)} items; the most is {MAX_ITEMS}",
                f"`for_each` 得到 {len(items)} 项，最多只能有 {MAX_ITEMS} 项",
            )
        )
    return items


def _json_among_words(text: str) -> Any:
    """JSON that is broken or cut short must not be taken for lines."""
    opening = _JSON_LINE.search(text)
    if not opening or any(map(_BULLET.fullmatch, text[: opening.end()].splitlines())):
        return text
    decoder, at = json.JSONDecoder(), opening.end()
    found: list[object] = []
    try:
        while not found or text.startswith("{", at):  # or one object on each line
            value, at = decoder.raw_decode(text, at)
            found.append(well_formed(value))
            while text[at : at + 1].isspace():
                at += 1
    except (ValueError, RecursionError) as error:
        raise TaskFailed(
            Reason(
                f"`for_each` got broken JSON ({error}); give the step that wrote it a `schema`",
                f"`for_each` 得到的 JSON 不完整或有误（“{error}”），请给生成它的步骤加上 `schema`",
            )
        ) from None
    return found if len(found) > 1 else found[0]


def _points(text: str) -> list[str]:
    lines = [line.rstrip() for line in text.splitlines() if not _NO_ITEM.fullmatch(line)]
    bullets = [_BULLET.fullmatch(line) for line in lines]
    if not any(bullets):
        lead_ins = [line.endswith((":", "：")) for line in lines]
        has_lead_in = lead_ins[:2] == [True, False]
        return [line.strip() for line in lines[has_lead_in:]]
    margin = min(len(bullet[1]) for bullet in bullets if bullet)
    points: list[str] = []
    for line, bullet in zip(lines, bullets, strict=True):
        if bullet and len(bullet[1]) == margin:
            points.append(bullet[2])
        elif points and line[: margin + 1].isspace():
            points[-1] += f"\n{line.strip()}"
    return points
