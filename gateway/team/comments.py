"""Keeps comments with what they introduce.

ruamel ties a comment to the value above it. So it adds to a section below the comments that open the
next one, and drops those comments with the section's last value.
"""

from difflib import SequenceMatcher
from pathlib import Path

from crewgate.files import YamlFile


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def _heading(old: list[str], end: int) -> list[str]:
    """The blank lines and comments that introduce line `end`."""
    depth, at = _indent(old[end]) if end < len(old) else 0, end
    while at and old[at - 1].lstrip()[:1] in ("", "#") and _indent(old[at - 1]) <= depth:
        at -= 1
    return old[at:end]


def with_comments_in_place(before: str, after: str) -> str:
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    lines: list[str] = []
    for how, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        added, heading = new[first:last], _heading(old, end)
        if how == "insert" and _indent(added[0]) > _indent("".join(old[end : end + 1])):
            at = len(lines) - len(heading)
            lines[at:at] = added
            continue
        lines += added
        dropped = heading[-(end - start) :] if how in ("delete", "replace") else []
        if any(line.strip() and new.count(line) < old.count(line) for line in dropped):
            lines += (line for line in dropped if line not in added)
    if lines == new:
        return after
    moved, plain = (YamlFile(Path(), text) for text in ("".join(lines), after))
    return moved.text if moved.data() == plain.data() else after  # a `#` may be a text's own
