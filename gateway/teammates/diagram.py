"""Lays out who talks to whom as a picture."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

Point = tuple[float, float]

MAX_PICTURED = 24
_CLEARANCE = 31  # between an agent's centre and an arrow's end


@dataclass(frozen=True, slots=True)
class Arrow:
    path: str
    both_ways: bool


@dataclass(frozen=True, slots=True)
class Diagram:
    width: float
    height: float
    places: dict[str, Point]
    arrows: list[Arrow]


def team_diagram(teammates: Mapping[str, Collection[str]], first: str) -> Diagram:
    """A ring, with the first agent at its top. Places are centres."""
    agents = [first, *(agent for agent in teammates if agent != first)][:MAX_PICTURED]
    radius = max(88, 17 * len(agents)) if len(agents) > 1 else 0
    start = -math.pi / 2 if len(agents) > 2 else math.pi
    angles = (start + 2 * math.pi * index / len(agents) for index in range(len(agents)))
    ring = [(1.15 * radius * math.cos(angle), radius * math.sin(angle)) for angle in angles]
    left, top = min(x for x, _ in ring) - 60, min(y for _, y in ring) - 56
    places = {a: (round(x - left), round(y - top)) for a, (x, y) in zip(agents, ring, strict=True)}
    arrows = []
    for index, one in enumerate(agents):
        for other in agents[index + 1 :]:
            forth, back = other in teammates[one], one in teammates[other]
            if forth or back:
                ends = (places[one], places[other]) if forth else (places[other], places[one])
                arrows.append(Arrow(_between(*ends), both_ways=forth and back))
    width, height = (max(place[axis] for place in places.values()) for axis in (0, 1))
    return Diagram(width + 60, height + 56, dict(places), arrows)


def _between(start: Point, end: Point) -> str:
    share = _CLEARANCE / math.dist(start, end)
    dx, dy = (end[0] - start[0]) * share, (end[1] - start[1]) * share
    return f"M{start[0] + dx:.0f} {start[1] + dy:.0f}L{end[0] - dx:.0f} {end[1] - dy:.0f}"
