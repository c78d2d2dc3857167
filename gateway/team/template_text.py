"""Turns a template's files into a team's.

A template holds both languages: `«English¦中文»` stands for one or the other. A line
`#include NAME` stands for that file of templates/parts/. In a team that works on a repository, `‹name›`
stands for a fact about it, and the lines between `#if sample`, `#else` and `#end` depend on whether
it is the template's own sample. `#if runtime` asks whether its developers are coding agents.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from crewgate.phrases import Language

_BOTH = re.compile(r"«(?P<en>[^«¦»]*?)(?:\n¦\n|¦)(?P<zh>[^«¦»]*)»")
_INCLUDE = re.compile(r"^#include (\S+)\n", re.MULTILINE)
_IF = re.compile(r"^#if (\w+)\n(.*?)(?:^#else\n(.*?))?^#end\n", re.MULTILINE | re.DOTALL)
_FACT = re.compile(r"‹(\w+)›")


def render_template(
    source: Path, language: Language, facts: Mapping[str, str], holds: Mapping[str, bool]
) -> dict[Path, str]:
    """Each file's text, by its path within `source`. `holds` answers each `#if`."""

    def text_of(path: Path) -> str:
        text = _INCLUDE.sub(
            lambda m: text_of(source.parent / "parts" / m[1]), path.read_text(encoding="utf-8")
        )
        text = _IF.sub(lambda block: block[2 if holds[block[1]] else 3] or "", text)
        return _BOTH.sub(lambda both: both[language], text)

    return {
        path.relative_to(source): _FACT.sub(lambda fact: facts[fact[1]], text_of(path))
        for path in source.rglob("*")
        if path.is_file() and "__pycache__" not in path.relative_to(source).parts
    }
