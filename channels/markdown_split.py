"""Splits parsed Markdown into messages that fit a platform's limits."""

import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

from channels.markdown import Block, Spans
from channels.markdown_write import as_lines

_BREAKS = (("\n",), ("。", "！", "？", ". "), (" ", "，"))  # the best first
_JOINER = "\u200d"


class Limit(NamedTuple):
    """The sizes of a message's blocks add up to `most` or less."""

    most: int
    size: Callable[[Block], int]  # including what separates the block from the one before


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "surrogatepass")) // 2


def split(blocks: Sequence[Block], *limits: Limit, head: Block | None = None) -> list[list[Block]]:
    """Each message starts with `head`. Only a block that no message could hold whole is cut."""
    packer = _Packer(limits, head)
    for block in blocks:
        packer.add(block)
    packer.next_message()
    return packer.messages


class _Packer:
    def __init__(self, limits: Sequence[Limit], head: Block | None) -> None:
        self.messages: list[list[Block]] = []
        self._limits, self._head = limits, head
        self._capacity = [limit.most - (limit.size(head) if head else 0) for limit in limits]
        self._room = self._capacity
        self._blocks: list[Block] = []

    def next_message(self) -> None:
        if self._blocks and self._head:
            self._blocks[:1] = [self._head, self._blocks[0]._replace(tight=True)]
        if self._blocks:
            self.messages.append(self._blocks)
        self._blocks, self._room = [], self._capacity

    def add(self, block: Block) -> None:
        sizes = self._sizes(block)
        if _within(sizes, self._capacity) or not (block.spans or block.rows):
            if not _within(sizes, self._room):
                self.next_message()
            self._put(block, sizes)
        elif block.kind == "table":
            self._add_rows(block)
        else:
            self._add_text(block)

    def _sizes(self, block: Block) -> list[int]:
        return [limit.size(block) for limit in self._limits]

    def _put(self, block: Block, sizes: list[int]) -> None:
        self._blocks.append(block)
        self._room = [room - size for room, size in zip(self._room, sizes, strict=True)]

    def _furthest_end(self, piece: Callable[[int, int], Block], start: int, end: int) -> int:
        """Searches for about the furthest end at which a piece from `start` still fits."""
        good, bad, step = start, end + 1, 1
        while bad - good > (1 if bad > end else max((good - start) // 32, 1)):
            trial = min(good + step, end) if bad > end else (good + bad) // 2
            if _within(self._sizes(piece(start, trial)), self._room):
                good, step = trial, step * 4
            else:
                bad = trial
        return good

    def _add_rows(self, table: Block) -> None:
        def piece(start: int, end: int) -> Block:
            return table._replace(rows=(table.rows[0], *table.rows[start:end]))

        if len(table.rows) == 1:
            return self.add(as_lines(table))
        start = 1
        while start < len(table.rows):
            if not _within(self._sizes(piece(start, start + 1)), self._capacity):
                rows = table.rows[:2] if start == 1 else table.rows[start : start + 1]
                self.add(as_lines(table._replace(rows=rows), header=start == 1))
                start += 1
                continue
            if (end := self._furthest_end(piece, start, len(table.rows))) > start:
                self.add(piece(start, end))
            if (start := end) < len(table.rows):
                self.next_message()
        return None

    def _add_text(self, block: Block) -> None:
        text = block.text
        starts = [0, *accumulate(len(span.text) for span in block.spans)]

        def piece(start: int, end: int) -> Block:
            spans = _slice(block.spans, starts, start, end)
            return block._replace(spans=spans, marker="" if start else block.marker)

        start = 0
        while start < len(text):
            end = self._furthest_end(piece, start, len(text))
            if end < len(text):
                if self._blocks and end - start < 200:  # too little room to be worth a cut
                    self.next_message()
                    continue
                end = _break_before(text, start, max(end, start + 1))
                span = block.spans[index := bisect_right(starts, end) - 1] if text[end:] else None
                if span and (span.mention or span.link) and starts[index] > start:
                    end = starts[index]
            if text[start:end].strip():
                cut = piece(start, end - (text[end - 1] == "\n"))
                self._put(cut, self._sizes(cut))
            if (start := end) < len(text):
                self.next_message()


def _within(sizes: list[int], room: list[int]) -> bool:
    return all(map(int.__le__, sizes, room))


def _slice(spans: Spans, starts: list[int], start: int, end: int) -> Spans:
    first, last = bisect_right(starts, start) - 1, bisect_right(starts, end - 1)
    return tuple(
        span._replace(text=span.text[max(start - at, 0) : end - at])
        for span, at in zip(spans[first:last], starts[first:last], strict=False)
    )


def _break_before(text: str, start: int, end: int) -> int:
    half = (start + end) // 2
    for marks in _BREAKS:
        if (found := max(text.rfind(mark, half, end) for mark in marks)) >= 0:
            end = min(found + 1 + text.startswith(". ", found), end)
            break
    boundaries = (at for at in range(end, start, -1) if _is_character_boundary(text, start, at))
    return next(boundaries, end)


def _is_character_boundary(text: str, start: int, at: int) -> bool:
    """Whether a cut before `at` leaves accents, flags and joined emoji whole."""
    if not (after := text[at : at + 1]):
        return True
    if _is_flag_half(after):
        halves = next((n for n in range(at - start) if not _is_flag_half(text[at - n - 1])), None)
        return (at - start if halves is None else halves) % 2 == 0
    return not (
        _JOINER in (after, text[at - 1])
        or unicodedata.category(after).startswith("M")
        or "\U0001f3fb" <= after <= "\U0001f3ff"  # skin tones
        or "\U000e0020" <= after <= "\U000e007f"  # the tags of regional flags
    )


def _is_flag_half(character: str) -> bool:
    return "\U0001f1e6" <= character <= "\U0001f1ff"
