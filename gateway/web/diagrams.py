"""Lays out the team and workflows as pictures. The templates draw them."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

Point = tuple[float, float]
Edge = tuple[str, str, str, bool]  # from, to, a label, and whether it closes a loop

MOST_PICTURED = 24
BOX_WIDTH, BOX_HEIGHT = 196, 58
_COLUMN, _ROW, _MARGIN, _LOOP = BOX_WIDTH + 24, BOX_HEIGHT + 44, 8, 30
_CLEARANCE = 31  # between an agent's centre and an arrow's end


@dataclass(frozen=True, slots=True)
class Arrow:
    path: str
    label: str = ""
    at: Point = (0, 0)  # of the label
    both_ways: bool = False
    goes_round: bool = False


@dataclass(frozen=True, slots=True)
class Diagram:
    width: float
    height: float
    places: dict[str, Point]
    arrows: list[Arrow]


def team_diagram(teammates: Mapping[str, Collection[str]], first: str) -> Diagram:
    """A ring, with the first agent at its top. Places are centres."""
    agents = [first, *(agent for agent in teammates if agent != first)][:MOST_PICTURED]
    radius = max(88, 17 * len(agents)) if len(agents) > 1 else 0
    start = -math.pi / 2 if len(agents) > 2 else math.pi
    angles = (start + 2 * math.pi * index / len(agents) for index in range(len(agents)))
    ring = [(1.5 * radius * math.cos(angle), radius * math.sin(angle)) for angle in angles]
    left, top = min(x for x, _ in ring) - 80, min(y for _, y in ring) - 56
    places = {a: (round(x - left), round(y - top)) for a, (x, y) in zip(agents, ring, strict=True)}
    arrows = []
    for index, one in enumerate(agents):
        for other in agents[index + 1 :]:
            forth, back = other in teammates[one], one in teammates[other]
            if forth or back:
                ends = (places[one], places[other]) if forth else (places[other], places[one])
                arrows.append(Arrow(_between(*ends), both_ways=forth and back))
    width, height = (max(place[axis] for place in places.values()) for axis in (0, 1))
    return Diagram(width + 80, height + 56, dict(places), arrows)


def _between(start: Point, end: Point) -> str:
    share = _CLEARANCE / math.dist(start, end)
    dx, dy = (end[0] - start[0]) * share, (end[1] - start[1]) * share
    return f"M{start[0] + dx:.0f} {start[1] + dy:.0f}L{end[0] - dx:.0f} {end[1] - dy:.0f}"


def workflow_diagram(steps: Sequence[str], edges: Sequence[Edge]) -> Diagram:
    """Top to bottom. Places are top left corners."""
    level = _levels(steps, edges)
    rows: dict[int, list[str]] = defaultdict(list)
    for step in steps:
        rows[level[step]].append(step)
    widest = max(map(len, rows.values()), default=1)
    places: dict[str, Point] = {
        step: (_MARGIN + (index + (widest - len(row)) / 2) * _COLUMN, _MARGIN + depth * _ROW)
        for depth, row in rows.items()
        for index, step in enumerate(row)
    }
    right = _MARGIN + (widest - 1) * _COLUMN + BOX_WIDTH
    arrows, lane = [], right
    for source, target, label, _ in edges:
        (x1, y1), (x2, y2) = places[source], places[target]
        if level[target] == level[source] + 1:
            x1, x2, y1 = x1 + BOX_WIDTH / 2, x2 + BOX_WIDTH / 2, y1 + BOX_HEIGHT
            middle = (y1 + y2) / 2
            path = f"M{x1} {y1}C{x1} {middle} {x2} {middle - 8} {x2} {y2 - 3}"
            arrows.append(Arrow(path, label, ((x1 + x2) / 2 + 8, middle + 3)))
        else:
            lane += _LOOP
            y1, y2 = y1 + BOX_HEIGHT * 0.65, y2 + BOX_HEIGHT * 0.35
            path = f"M{x1 + BOX_WIDTH} {y1}H{lane}V{y2}H{x2 + BOX_WIDTH + 3}"
            arrows.append(Arrow(path, label, (lane + 6, y1), goes_round=True))
    labelled = any(arrow.label for arrow in arrows)
    height = 2 * _MARGIN + max(rows, default=0) * _ROW + BOX_HEIGHT
    return Diagram(lane + (72 if labelled and lane > right else _MARGIN), height, places, arrows)


def _levels(steps: Sequence[str], edges: Sequence[Edge]) -> dict[str, int]:
    """Each step lies below all that lead to it."""
    sources: dict[str, list[str]] = {step: [] for step in steps}
    for source, target, _, is_loop in edges:
        if not is_loop:
            sources[target].append(source)
    level: dict[str, int] = {}
    for step in TopologicalSorter(sources).static_order():
        level[step] = 1 + max((level[source] for source in sources[step]), default=-1)
    return level
