"""Decides the access to a path that holds no links. No I/O."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

Segment = str | re.Pattern[str]
ANY = re.compile(".*", re.DOTALL)

_FOLDS_CASE = sys.platform in ("darwin", "win32")


class PathAccess(IntEnum):
    NONE = 0
    READ = 1
    WRITE = 2


class RuleKind(IntEnum):
    """Settles a tie between rules that are equally deep."""

    PATTERN = 0
    BUILT_IN = 1
    NAMED = 2


@dataclass(frozen=True, slots=True)
class Rule:
    """Covers a path and all below it. A `ceiling` grants nothing: it lowers what others grant."""

    segments: tuple[Segment, ...]
    access: PathAccess
    rank: tuple[int, ...]
    ceiling: bool = False

    def leads_to(self, parts: tuple[str, ...]) -> bool:
        """Whether the rule and the path match up to the length of the shorter."""
        return all(map(fits, self.segments, parts))

    def covers(self, parts: tuple[str, ...]) -> bool:
        return len(self.segments) <= len(parts) and self.leads_to(parts)


def fits(segment: Segment, name: str) -> bool:
    if not isinstance(segment, str):
        return bool(segment.fullmatch(name))
    return segment.casefold() == name.casefold() if _FOLDS_CASE else segment == name


def segment_of(text: str) -> Segment:
    if "*" not in text:
        return text
    pattern = ".*".join(map(re.escape, text.split("*")))
    return ANY if text == "*" else re.compile(pattern, re.DOTALL | (re.I if _FOLDS_CASE else 0))


def entry(base: Path, rest: tuple[str, ...], access: PathAccess) -> Rule:
    """The rule for an entry of `paths`; only `rest` may hold `*`. In a tie the stricter wins."""
    segments = (*base.parts, *map(segment_of, rest))
    kind = RuleKind.NAMED if isinstance(segments[-1], str) else RuleKind.PATTERN
    letters = len("".join((*base.parts, *rest)).replace("*", ""))
    return Rule(segments, access, (len(segments), kind, letters, -access))


def grant(path: Path, access: PathAccess) -> Rule:
    return Rule(path.parts, access, (len(path.parts), RuleKind.BUILT_IN, 1))


def ceiling(path: Path, access: PathAccess, *below: Segment) -> Rule:
    """An upper limit, which an entry of `paths` for this path or one inside it overrides."""
    segments = (*path.parts, *below)
    return Rule(segments, access, (len(segments), RuleKind.BUILT_IN, 0), ceiling=True)


def fixed(path: Path, access: PathAccess, *below: Segment, lowers: bool = False) -> Rule:
    """A rule that no entry of `paths` overrides."""
    segments = (*path.parts, *below)
    return Rule(segments, access, (sys.maxsize, len(segments)), ceiling=lowers)


def decide(rules: Iterable[Rule], parts: tuple[str, ...]) -> PathAccess:
    most = PathAccess.WRITE
    for rule in sorted((r for r in rules if r.covers(parts)), key=lambda r: r.rank, reverse=True):
        most = min(most, rule.access)
        if not rule.ceiling:
            return most
    return PathAccess.NONE
