"""Cuts a job's log, as it streams in, to the part that explains its failure.

The tail of a log is clean-up, and `##[error]` often gives only an exit code. So lines are ranked,
and each failed step keeps its highest-ranked line (the key line) with the lines around it.
"""

import re
from collections import deque
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

Kind = Literal["test", "build", "lint", "network", "timeout", "other"]

MAX_BYTES = 5000
_LONGEST_LINE = 300
_BLOCK = 64 * 1024
_CONTEXT_BYTES = 6000
_LINES_BEFORE, _LINES_AFTER, _LAST_LINES = 12, 4, 6
# Once this many lines are ranked, only a few hits of each word count, at each end of a block.
_FLOOD, _HITS_IN_FLOOD = 50_000, 16

_STEP = "##[group]Run "
_MARKER = re.compile(rb"##\[(?:group\]Run |error\])[^\n]*")
_WORDS = (  # only a line with one of these is ranked
    *(b"rror", b"rror:", b"ERR", b"FAIL", b"Exception", b"panic", b"atal", b"FATAL"),
    *(b"timed out", b"direct cause", b" assert ", b".py:", "●".encode()),
)
_NOISE = re.compile(
    r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f]"
)
_ECHO = re.compile(r"\++ |\[command\]|##\[(?:group|warning)\]|.*\b(?:PASSED|SKIPPED|XFAIL)\b")
_BARE_ERROR = re.compile(r"##\[error\](?:Process completed with|Executing the custom container)")
_FAILED_TEST = re.compile(
    r"FAILED \S+::|\S+::\S+ FAILED\b|\s*--- FAIL: |\s*FAIL:? +\S|\s*● |test \S+ \.\.\. FAILED"
)
# A compiler's first error is the cause of the rest; a program's last exception is what ended it.
_FIRST_COUNTS = 4
_ERROR_PATTERNS: list[tuple[int, Kind | None, re.Pattern[str]]] = [
    (
        4,
        "lint",
        re.compile(r"\S+\.py:\d+:\d+: [A-Z]+\d{3,4}\b|\S+\.py:\d+: error: |\s*\d+:\d+ +error "),
    ),
    (
        4,
        "build",
        re.compile(
            r"\S+(?::\d+|\)):? (?:- )?(?:fatal )?error\b|"
            r"error(?:\[E\d+\]| TS\d+):|\[ERROR\] \S+\.\w+:"
        ),
    ),
    (
        3,
        None,
        re.compile(
            r"(?:E +|\s*|Caused by: )[\w.]*(?:Error|Exception)(?: \[\w+\])?: |"
            r"E +assert |panic: |thread .* panicked"
        ),
    ),
    (2, None, re.compile(r"(?i)\s*(?:error|fatal|npm err(?:or|!))\b|.*\btimed out\b")),
]
_KINDS: list[tuple[Kind, re.Pattern[str]]] = [
    (
        "network",
        re.compile(
            r"(?i)couldn't connect|connection ?(?:error|refused|reset|timed)|could not resolve|"
            r"name resolution|E(?:CONN\w+|NOTFOUND|TIMEDOUT|AI_AGAIN)|docker pull|from daemon|\b50[234] "
        ),
    ),
    ("timeout", re.compile(r"(?i)timed out|timeout|maximum execution time")),
    ("lint", re.compile(r"(?i)\b(?:\w*lint\w*|ruff|flake8|mypy|clippy|prettier)\b")),
    ("test", re.compile(r"(?i)\b(?:py|unit)?tests?\b|\bjest\b|assert")),
    ("build", re.compile(r"(?i)\b(?:build|compile|make|install|tsc)\b")),
]
_PATH = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.[A-Za-z]\w{0,4}(?=[:(\",'\s]|$)")


@dataclass(frozen=True, slots=True)
class Excerpt:
    text: str = ""
    key_line: str = ""
    kind: Kind = "other"
    files: tuple[str, ...] = ()  # named in it


@dataclass
class _Step:
    title: str = ""
    rank: int = 0
    kind: Kind | None = None
    key_line: str = ""
    wrapper: str = ""  # the exception that the key one led to
    wrapped: bool = False  # the next exception only wraps the last
    around: list[str] = field(default_factory=list)
    failed_tests: deque[str] = field(default_factory=lambda: deque(maxlen=4))
    ending: list[str] = field(default_factory=list)

    def lines(self) -> list[str]:
        notable = dict.fromkeys((self.wrapper, *self.failed_tests, *self.ending))
        rest = [line for line in notable if line not in self.around]
        return [f"[step] {self.title}" if self.title else "", *self.around, "…", *rest]


def _clean(line: bytes) -> str:
    text = line[: 4 * _LONGEST_LINE].decode(errors="replace")
    return _NOISE.sub("", text).rstrip()[:_LONGEST_LINE]


def _lines(lines: list[bytes]) -> list[str]:
    return list(filter(None, map(_clean, lines)))


def _tail(text: bytes, end: int) -> bytes:
    """The whole lines in the last few kB before `end`."""
    return (
        text[end - _CONTEXT_BYTES : end].partition(b"\n")[2] if end > _CONTEXT_BYTES else text[:end]
    )


def _lines_before(text: bytes, end: int, most: int) -> list[str]:
    """Up to `most`, of the step that `end` is in."""
    lines = _lines(_tail(text, end).split(b"\n")[-most - 1 :])
    return list(takewhile(lambda line: not line.startswith(_STEP), lines[::-1]))[::-1]


def kind_of(*texts: str) -> Kind:
    return next((kind for text in texts for kind, words in _KINDS if words.search(text)), "other")


class LogCutter:
    def __init__(self) -> None:
        self._unread = self._before = b""
        self._step, self._lines_ranked = _Step(), 0
        self._failed: list[_Step] = []  # the first two and the latest

    def feed(self, chunk: bytes) -> None:
        self._unread += chunk
        if len(self._unread) >= _BLOCK:
            cut = self._unread.rfind(b"\n") + 1 or len(self._unread)
            block, self._unread = self._unread[:cut], self._unread[cut:]
            self._read(block)

    def excerpt(self) -> Excerpt:
        self._read(self._unread + b"\n")
        if not self._failed:  # cut short, or cancelled
            self._step.ending = _lines_before(self._before, len(self._before), _LAST_LINES)
        steps = self._failed or [self._step]
        main = max(reversed(steps), key=lambda step: step.rank)
        others = [step for step in steps if step is not main]
        shown = {id(step): _fit(step, MAX_BYTES // 4) for step in others}
        used = sum(len(each.encode()) + 2 for each in shown.values())
        shown[id(main)] = _fit(main, MAX_BYTES - used)
        key_line = main.key_line or next(iter(main.ending[-2:]), "")
        guess = kind_of(f"{key_line} {main.wrapper}", *main.ending[-1:], main.title)
        kind = main.kind or ("test" if main.failed_tests else guess)
        files = dict.fromkeys(_PATH.findall("\n".join([key_line, *main.lines()])))
        text = "\n\n".join(shown[id(step)] for step in steps).strip()
        return Excerpt(text, key_line.strip(), kind, tuple(files))

    def _read(self, block: bytes) -> None:
        text, start = self._before + block, len(self._before)
        for marker in _MARKER.finditer(text, start):
            line_start = text.rfind(b"\n", 0, marker.start()) + 1
            if _clean(text[line_start : marker.start()]):
                continue  # only quoted, as in the step's script
            self._search(text, start, line_start)
            self._on_marker(_clean(marker[0]), text, line_start)
            start = marker.end()
        self._search(text, start, len(text))
        self._before = _tail(text, len(text))

    def _on_marker(self, marker: str, text: bytes, at: int) -> None:
        if marker.startswith(_STEP):
            self._step = _Step(marker.removeprefix("##[group]"))
            return
        step = self._step
        if not step.ending:
            step.ending = _lines_before(text, at, _LAST_LINES)
            self._failed[2:] = [step]
        if len(step.ending) < 2 * _LAST_LINES:
            step.ending.append(marker)
        if not _BARE_ERROR.match(marker):
            self._rank_line(marker.removeprefix("##[error]"), at_least=1)

    def _search(self, text: bytes, start: int, end: int) -> None:
        if self._step.ending:
            return  # what follows a step's failure is its clean-up
        hits = set()
        for word in _WORDS:
            low, high = start, end
            for _ in range(_HITS_IN_FLOOD if self._lines_ranked > _FLOOD else len(text)):
                if (first := text.find(word, low, high)) < 0:
                    break
                low, high = first + 1, text.rfind(word, low, high)
                hits |= {text.rfind(b"\n", 0, at) + 1 for at in (first, high)}
        best, self._lines_ranked = None, self._lines_ranked + len(hits)
        for hit in sorted(hits):
            line = text[hit : hit + 4 * _LONGEST_LINE].partition(b"\n")[0]
            is_script = b"\x1b[36;1m" in line  # the colour in which a step echoes its script
            if not is_script and self._rank_line(_clean(line)):
                best = hit
        if best is not None:
            below = text[best : min(end, best + _CONTEXT_BYTES)].split(b"\n")[: _LINES_AFTER + 1]
            self._step.around = _lines_before(text, best, _LINES_BEFORE) + _lines(below)

    def _rank_line(self, line: str, at_least: int = 0) -> bool:
        """Ranks the line, and returns whether it became the step's key line."""
        step = self._step
        if _ECHO.match(line):
            return False
        if _FAILED_TEST.match(line):
            step.failed_tests.append(line)
            at_least = 1
        matches = ((rank, kind) for rank, kind, pattern in _ERROR_PATTERNS if pattern.match(line))
        rank, kind = next(matches, (at_least, None))
        if line.startswith("The above exception was the direct cause"):
            step.wrapped = True
        elif rank == step.rank and step.wrapped:
            step.wrapped, step.wrapper = False, line
            return False
        if rank == 0 or rank < step.rank or rank == step.rank == _FIRST_COUNTS:
            return False
        step.rank, step.kind, step.key_line, step.wrapper = rank, kind, line, ""
        return True


def _fit(step: _Step, most: int) -> str:
    """Drop the longest lines but the key one, until the step fits."""
    lines = list(filter(None, step.lines()))
    while len(text := "\n".join(lines).encode()) > most and len(lines) > 1:
        longest = max(lines, key=lambda line: 0 if line == step.key_line else len(line.encode()))
        lines.remove(longest)
    return text[:most].decode(errors="ignore")
