"""Reads YAML, repairing the two mistakes that people copy from tutorials."""

import re
from pathlib import Path
from typing import Any

from crewgate.errors import InputError
from crewgate.files import YamlFile
from crewgate.text import read_text
from gateway.importers.draft import TeamDraft

_DEFAULT_AGENT = re.compile(r"\s+(default_agent\s*:.*)")
_ROUTING = re.compile(r"( *)routing\s*:")
# A quoted value, which stays, or a plain one that holds a reference.
_FLOW_VALUE = re.compile(
    r"""("(?:\\.|[^"\\])*"|'[^']*')"""
    r"|(?:(?<=: )|(?<=[\[,]))( *+)((?:[^\s{}\[\],:\"'$][^{}\[\],:\"$]*+)?"
    r"(?:\$\{[^{}]*+\}[^{}\[\],\"$#]*?)+)(?= *(?:[,}\]#]|$))"
)


def _quoted(match: re.Match[str]) -> str:
    return match[1] or "{}'{}'".format(match[2], match[3].replace("'", "''"))


def _repaired(lines: list[str], index: int) -> tuple[str, str]:
    line = lines[index]
    if key := _DEFAULT_AGENT.fullmatch(line):
        routing = next(filter(None, map(_ROUTING.match, reversed(lines[:index]))), None)
        note = "Invalid YAML, repaired: `default_agent` belongs beside `routing`, not in its list."
        return routing[1] + key[1] if routing else line, note
    note = "Invalid YAML, repaired: a reference inside braces needs quotes."
    return _FLOW_VALUE.sub(_quoted, line), note


def read_yaml(draft: TeamDraft, path: Path) -> tuple[str, Any]:
    """The file's repaired text, and its data. Only lines that the parser refuses are changed."""
    lines = read_text(path).split("\n")
    while True:
        try:
            return (text := "\n".join(lines)), YamlFile(path, text).data()
        except InputError as error:
            at = re.match(r":(\d+):", str(error).removeprefix(str(path)))
            if not at or (index := int(at[1]) - 1) >= len(lines):
                raise
            line, note = _repaired(lines, index)
            if line == lines[index]:
                raise
            lines[index] = line
            draft.report.changed(f"{path.relative_to(draft.root)}:{at[1]}", note)
