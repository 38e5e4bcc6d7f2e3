"""A figure as plain marks, which svg.py writes out and plotting.py turns into matplotlib's objects.

Importing matplotlib and drawing with it would take most of the time of saving a report.
Boxes are in inches, sizes and offsets in points, and places in the units of their panel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from csg_torch.report.palette import INK

FONT = "DejaVu Sans"  # It comes with matplotlib.
SIZE = 8.5


class Label(NamedTuple):
    """One line, centred in height on its place."""

    at: tuple[float, float]
    text: str
    offset: tuple[float, float] = (0, 0)  # To the right and up
    align: Literal["left", "center", "right"] = "left"
    colour: str = INK
    size: float = SIZE
    angle: int = 0
    halo: bool = False


class Dots(NamedTuple):
    x: ArrayLike
    y: ArrayLike  # NaN has no dot.
    colour: str
    size: float = 5.5
    shape: Literal["o", "x", "|", "D", "s"] = "o"
    opacity: float = 1


class Lines(NamedTuple):
    paths: Sequence[ArrayLike]  # Each is [n,2], with a gap at NaN.
    colour: str
    width: float = 1.5


class Areas(NamedTuple):
    outlines: Sequence[ArrayLike]  # Each is [n,2].
    colour: str
    opacity: float = 1


class Picture(NamedTuple):
    """Fills its panel."""

    pixels: np.ndarray  # uint8 [h,w,3]


Mark = Label | Dots | Lines | Areas | Picture


@dataclass
class Panel:
    box: tuple[float, float, float, float]  # Left, bottom, width and height
    x: tuple[float, float]  # The values at its left and right
    y: tuple[float, float]  # At its bottom and top
    marks: list[Mark] = field(default_factory=list)  # Later ones cover earlier ones, and none is clipped.

    def add(self, *marks: Mark) -> None:
        self.marks += marks


@dataclass
class Drawing:
    size: tuple[float, float]
    titles: list[Label]  # Placed in inches
    panels: list[Panel] = field(default_factory=list)

    def panel(self, box: tuple[float, float, float, float], x: tuple[float, float], y: tuple[float, float]) -> Panel:
        self.panels.append(Panel(box, x, y))
        return self.panels[-1]
