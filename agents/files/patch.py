"""The `*** Begin Patch` format, which finds its places by context and not by line number."""

import re
from dataclasses import dataclass, field
from io import StringIO

from agents.tools.tool import ToolError

LINE_END = re.compile(r"\r\n|\r(?!\n)|\n")

_HEADER = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): *(.*\S) *")
_MARKERS = ("*** Begin Patch", "*** End Patch")
_END_OF_FILE = "*** End of File"


@dataclass
class Change:
    action: str
    path: str
    move_to: str = ""
    lines: list[str] = field(default_factory=list)


def parse_patch(patch: str) -> list[Change]:
    changes: list[Change] = []
    for line in LINE_END.split(patch.lstrip()):
        header = _HEADER.fullmatch(line)
        if header and header[1] != "Move to":
            changes.append(Change(header[1].split()[0], header[2]))
        elif header and changes:
            changes[-1].move_to = header[2]
        elif line.rstrip() not in _MARKERS:
            if not changes:
                break
            changes[-1].lines.append(line)
    if not changes:
        raise ToolError(
            "start each file with `*** Add File: `, `*** Update File: ` or `*** Delete File: `."
        )
    for change in changes:
        while change.lines and not change.lines[-1]:  # they only set files apart
            change.lines.pop()
    return changes


def added_text(change: Change) -> str:
    if any(line[:1] not in ("+", "") for line in change.lines):
        raise ToolError(f"{change.path}: start each line of a new file with +.")
    return "".join(f"{line[1:]}\n" for line in change.lines)


def line_end_of(text: str) -> str:
    """What new lines in this text end with."""
    return first[0] if (first := LINE_END.search(text)) else "\n"


def updated_text(change: Change, text: str) -> str:
    """Lines keep their ends, and the text its byte order mark and its lack of a last line end."""
    body, newline = text.removeprefix("\ufeff"), line_end_of(text)
    lacks_last_end = not body.endswith(("\n", "\r")) and bool(body)
    lines, at = StringIO(body + newline * lacks_last_end, newline="").readlines(), 0
    for anchor, hunk in _hunks(change):
        if anchor:
            at = _find(change, lines, [anchor], at)
        at_end = _END_OF_FILE in hunk
        hunk = [line for line in hunk if line != _END_OF_FILE]
        old = [line[1:] for line in hunk if line[0] != "+"]
        if old:
            at = _find(change, lines, old, max(at, len(lines) - len(old)) if at_end else at)
        else:
            at = at + 1 if anchor and not at_end else len(lines)
        for line in hunk:
            if line[0] == "-":
                del lines[at]
                continue
            if line[0] == "+":
                lines.insert(at, line[1:] + newline)
            at += 1
    if lacks_last_end and lines:
        lines[-1] = _without_line_end(lines[-1])
    return text[: len(text) - len(body)] + "".join(lines)


def _hunks(change: Change) -> list[tuple[str, list[str]]]:
    """Each hunk, after the line that its `@@` names, if any."""
    hunks: list[tuple[str, list[str]]] = [("", [])]
    for line in change.lines:
        if line.startswith("@@"):
            hunks.append((re.sub(r"^@@( -[\d,]+ \+[\d,]+ @@.*)?", "", line).strip(), []))
        elif line[:1] in " +-" or line == _END_OF_FILE:
            hunks[-1][1].append(line or " ")
        else:
            raise ToolError(f"{change.path}: start `{line[:60]}` with a space, + or -.")
    return [(anchor, hunk) for anchor, hunk in hunks if anchor or hunk]


def _without_line_end(line: str) -> str:
    return line.rstrip("\r\n")


def _find(change: Change, lines: list[str], wanted: list[str], start: int) -> int:
    """The first exact match. Failing that, ignore trailing spaces, and then indentation too."""
    for normalize in (_without_line_end, str.rstrip, str.strip):
        sought = list(map(normalize, wanted))
        for at in range(start, len(lines) - len(sought) + 1):
            if normalize(lines[at]) == sought[0] and all(
                normalize(lines[at + n]) == line for n, line in enumerate(sought)
            ):
                return at
    raise ToolError(f"{change.path} has no lines like these:\n" + "\n".join(wanted)[:500])
