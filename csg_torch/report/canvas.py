"""The parts that all figures share: titles, margins, scales and names along an axis."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any
from unicodedata import east_asian_width

import numpy as np

from csg_torch.report.drawing import SIZE, Drawing, Label, Lines, Panel
from csg_torch.report.palette import MUTED, RULE
from csg_torch.report.text import shortened

Pair = tuple[float, float]

_LONGEST_NAME = 32
_HEAD = 0.68
# Upper bounds on widths in DejaVu Sans, in ems. It is wider than most fonts that a viewer would put in its place.
_WIDTHS = {" !',./:;I\\|Jijl": 0.41, "()-[]frt": 0.42, "_0123456789abcdeghknopqsuvxyz": 0.64, "%@Wm": 1.0}


def sheet(title: str, subtitle: str, width: float, height: float) -> Drawing:
    """An empty figure, as much larger as its titles need."""
    width, height = max(width, room_for([title], 11) + 0.1, room_for([subtitle]) + 0.1), height + _HEAD
    titles = [Label((0.15, height - 0.21), title, size=11), Label((0.15, height - 0.42), subtitle, colour=MUTED)]
    return Drawing((width, height), titles)


def chart(
    title: str, subtitle: str, size: Pair, x: Pair, y: Pair, left: float = 0.6, right: float = 0.3, bottom: float = 0.55
) -> tuple[Drawing, Panel]:
    """`size` is that of the panel, and the rest are its margins."""
    drawing = sheet(title, subtitle, left + size[0] + right, bottom + size[1])
    return drawing, drawing.panel((left, bottom, *size), x, y)


def x_scale(panel: Panel, values: Sequence[float], name: str, form: str = "{:g}", rules: bool = True) -> None:
    if rules:
        panel.add(Lines([[(x, panel.y[0]), (x, panel.y[1])] for x in values], RULE, 0.7))
    name_columns(panel, values, list(map(form.format, values)), colour=MUTED)
    panel.add(Label((sum(panel.x) / 2, panel.y[0]), name, (0, -25), "center", MUTED))


def y_scale(panel: Panel, values: Sequence[float], name: str | None) -> None:
    """Without a name, only the rules."""
    panel.add(Lines([[(panel.x[0], y), (panel.x[1], y)] for y in values], RULE, 0.7))
    if name is not None:
        name_rows(panel, values, [f"{value:g}" for value in values], colour=MUTED)
        panel.add(Label((panel.x[0], sum(panel.y) / 2), name, (-38, 0), "center", MUTED, angle=90))


def name_rows(panel: Panel, places: Iterable[float], names: Sequence[str], **style: Any) -> None:
    for place, name in zip(places, names, strict=True):
        panel.add(Label((panel.x[0], place), name, (-6, 0), "right", **style))


def name_columns(panel: Panel, places: Iterable[float], names: Sequence[str], angle: int = 0, **style: Any) -> None:
    style |= {"offset": (0, -5), "align": "right"} if angle else {"offset": (0, -10), "align": "center"}
    for place, name in zip(places, names, strict=True):
        panel.add(Label((place, panel.y[0]), name, angle=angle, **style))


def round_steps(most: float, least_step: float = 0) -> list[float]:
    """At most six round numbers, from 0 to `most` or just past it."""
    unit = 10 ** math.floor(math.log10(most / 5))
    step = max(next(unit * times for times in (1, 2, 5, 10) if 5 * unit * times >= most), least_step)
    return (step * np.arange(math.ceil(round(most / step, 9)) + 1)).round(12).tolist()


def short_names(names: Iterable[object], most: int = _LONGEST_NAME) -> list[str]:
    return [shortened(name, most) for name in names]


def room_for(names: Iterable[str], size: float = SIZE) -> float:
    """Inches for the widest, and a gap."""
    return max((sum(map(_ems, name)) for name in names), default=0) * size / 72 + 0.2


@cache
def _ems(letter: str) -> float:
    other = 1.0 if east_asian_width(letter) in "WF" else 0.87
    return next((width for letters, width in _WIDTHS.items() if letter in letters), other)
