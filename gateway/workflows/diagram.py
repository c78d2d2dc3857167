"""Lays out a workflow's steps as a picture."""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter

from gateway.web.diagrams import Arrow, Diagram, Point

Edge = tuple[str, str, str, bool]  # from, to, a label, and whether it closes a loop
BOX_WIDTH, BOX_HEIGHT = 196, 58
_COLUMN, _ROW, _MARGIN, _LOOP = BOX_WIDTH + 24, BOX_HEIGHT + 44, 8, 30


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
