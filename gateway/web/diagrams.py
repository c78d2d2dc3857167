"""Places and arrows, which a template draws."""

from dataclasses import dataclass

Point = tuple[float, float]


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
