"""Keeps comments with what they introduce.

ruamel ties a comment to the value above it. So it adds to a section below the comments that open the
next one, and drops those comments with the section's last value.
"""

from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from functools import reduce
from itertools import takewhile
from operator import getitem
from pathlib import Path
from typing import Any

from crewgate.errors import InputError
from crewgate.files import YamlFile
from crewgate.schema import KeyPath
from gateway.team.yaml_changes import plain_copy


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


def with_lost_comments(typed: str, rewritten: str) -> str:
    """ruamel drops a comment between two values in braces, even if nothing is changed."""
    old, new = ([*map(str.strip, text.split("\n"))] for text in (typed, rewritten))
    lines = rewritten.split("\n")
    for _, start, end, _, last in reversed(SequenceMatcher(None, old, new, False).get_opcodes()):
        indent = " " * _indent("".join(lines[last : last + 1]))
        lost = (line for line in old[start:end] if new.count(line) < old.count(line))
        lines[last:last] = [indent + line for line in lost if line.startswith("#")]
    return "\n".join(lines)


def with_entries_moved(source: YamlFile, wanted: Any) -> YamlFile:
    """Where a list has only a new order, its entries move as text, with their comments."""
    for at, order in _new_orders(plain_copy(source.data()), wanted):
        lines = [f"{line}\n" for line in source.text.removesuffix("\n").split("\n")]
        spans = [_entry_span(lines, source.line_of((*at, index)) - 1) for index in sorted(order)]
        blocks = [lines[spans[index]] for index in order]
        for span, block in zip(spans[::-1], blocks[::-1], strict=True):
            lines[span] = block
        moved = YamlFile(source.path, "".join(lines))
        with suppress(InputError):  # an alias may now come before its anchor
            if plain_copy(moved.data()) == _in_order(plain_copy(source.data()), at, order):
                source = moved
    return source


def _new_orders(old: Any, new: Any, at: KeyPath = ()) -> Iterator[tuple[KeyPath, list[int]]]:
    """Each list that holds the same items as before, with the old index of each."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() & new.keys():
            yield from _new_orders(old[key], new[key], (*at, key))
    elif isinstance(old, list) and isinstance(new, list) and old != new and len(old) == len(new):
        if sorted(map(repr, old)) == sorted(map(repr, new)):
            unused = dict(enumerate(old))
            order = []
            for item in new:
                order.append(next(index for index, each in unused.items() if each == item))
                del unused[order[-1]]
            yield at, order
        else:
            for index, pair in enumerate(zip(old, new, strict=True)):
                yield from _new_orders(*pair, (*at, index))


def _in_order(data: Any, at: KeyPath, order: list[int]) -> Any:
    items = reduce(getitem, at, data)
    items[:] = [items[index] for index in order]
    return data


def _entry_span(lines: list[str], dash: int) -> slice:
    """The comments right above an entry, and all that is indented under its dash."""
    depth = _indent(lines[dash])
    above = takewhile(str.strip, reversed(_heading(lines, dash)))
    end = dash + 1
    for at, line in enumerate(lines[end:], end):
        if line.strip() and _indent(line) > depth:
            end = at + 1
        elif line.lstrip()[:1] not in ("", "#"):
            break
    return slice(dash - len(list(above)), end)
