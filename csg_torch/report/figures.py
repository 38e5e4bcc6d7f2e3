"""A comparison's figures. Those that take a table take a `Report.table`, or any of its rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from csg_torch.report import canvas, palette
from csg_torch.report.canvas import chart, room_for, short_names, x_scale, y_scale
from csg_torch.report.drawing import SIZE, Areas, Dots, Drawing, Label, Lines, Panel, Picture
from csg_torch.report.examples import Example, map_points
from csg_torch.report.grid import Grid, severity_curves
from csg_torch.report.mixes import MixChange, mix_changes
from csg_torch.report.palette import MISSING, MUTED, REFERENCE, TARGET
from csg_torch.report.wording import target_name

if TYPE_CHECKING:
    from csg_torch.report.results import Report

TICKS = (0, 0.2, 0.4, 0.6, 0.8, 1)
_LOW_IS_LARGE = "Low CSG means a large shift."
_MOST_BARS = 12  # Classes
_MOST_NAMED = 120  # Classes along an axis
_MOST_NUMBERED = 240  # Cells
_PANELS = 5  # In a row


def report_drawings(report: "Report") -> dict[str, Drawing]:
    table = report.table
    drawings = {}
    if len(table):
        drawings["heat_map"] = heat_map(table)
    if curves := severity_curves(table):
        drawings["severity"] = severity(curves)
    if (report.summary["classes"] > 1).any():
        drawings |= {"spread": class_spread(table), "classes": scores_by_class(table)}
    if changes := mix_changes(report):
        drawings["proportions"] = proportions(changes[0])
    for at, example in enumerate(report.examples):
        if example.images.layout is not None:
            drawings[f"map_{at + 1}"] = example_map(example)
    return drawings


def heat_map(table: pd.DataFrame) -> Drawing:
    """Targets by classes."""
    grid = Grid.by_severity(table)
    if len(grid.labels) > _MOST_NAMED:
        grid = grid.most_shifted_classes_first()
    names = short_names(name for name, _ in grid.targets)
    rows = [name if level is None else f"{name}  {level}" for name, (_, level) in zip(names, grid.targets, strict=True)]
    subtitle = f"{_LOW_IS_LARGE} Grey has no score.{grid.remarks()}"
    return matrix("CSG by target and class", subtitle, grid.csg, rows, grid.labels)


def matrix(
    title: str, subtitle: str, values: np.ndarray, rows: list[str], labels: Sequence[object], dark: int = 0
) -> Drawing:
    """Values from 0 to 1 as shades, of which `dark` is the darkest."""
    count, classes = values.shape
    size = SIZE if count <= 40 else 7
    box = np.clip(0.5 * classes, 1, max(6, min(0.11 * classes, 12))), count * (size - 5.2) / 13
    columns, left = _ClassAxis(labels, box[0]), room_for(rows, size)
    limits = (-0.5, classes - 0.5), (count - 0.5, -0.5)
    drawing, panel = chart(title, subtitle, box, *limits, left, bottom=columns.room + 0.5)
    tones = np.abs(dark - values)
    panel.add(Picture(palette.shades(tones)))
    canvas.name_rows(panel, range(count), rows, size=size)
    columns.draw(panel)
    if values.size <= _MOST_NUMBERED and classes <= _MOST_BARS:
        for y, x in np.argwhere(np.isfinite(values)):
            ink = palette.ink_on(tones[y, x])
            panel.add(Label((x, y), f"{values[y, x]:.2f}", align="center", colour=ink, size=size))
    key = drawing.panel((min(left, 1.5), 0.3, 1.6, 0.1), (0, 1), (0, 1))
    key.add(Picture(palette.shades(np.abs(dark - np.linspace(0, 1, 101)))[None]))
    canvas.name_columns(key, (0, 0.5, 1), ("0", "0.5", "1"), colour=MUTED)
    return drawing


def severity(curves: dict[str, pd.DataFrame]) -> Drawing:
    """A panel for each target: its mean CSG over its severities, and the range of its classes."""
    levels = sorted({level for curve in curves.values() for level in curve.index})
    across, down = min(len(curves), _PANELS), -(-len(curves) // _PANELS)
    width = 1.45 if across > 2 else 2.4
    right, below = width + 0.25, 0.62 * width + 0.35  # From one panel to the next
    subtitle = f"The mean, and the band from the lowest class to the highest. {_LOW_IS_LARGE}"
    drawing = canvas.sheet("CSG over severity", subtitle, 0.75 + across * right, 0.5 + down * below)
    for at, (name, curve) in enumerate(zip(short_names(curves, int(14 * width)), curves.values(), strict=True)):
        row, column = divmod(at, across)
        box = 0.75 + column * right, 0.55 + (down - 1 - row) * below, width, 0.62 * width
        panel = drawing.panel(box, (levels[0], levels[-1]), (0, 1))
        y_scale(panel, (0, 0.5, 1), "CSG" if column == 0 else None)
        if at + across >= len(curves):
            x_scale(panel, levels[:: len(levels) // 7 + 1], "Severity", rules=False)
        mean, low, high = (np.stack([curve.index, curve[part]], 1) for part in ("mean", "min", "max"))
        panel.add(
            Label((levels[0], 1), name, (0, 9)),
            Areas([np.concatenate([low, high[::-1]])], REFERENCE, 0.16),
            Lines([mean], REFERENCE),
            Dots(mean[:, 0], mean[:, 1], REFERENCE, 4),
        )
    return drawing


def scores_by_class(table: pd.DataFrame) -> Drawing:
    """Each class's score for each target, least shifted target first: bars for a few classes, curves for many."""
    grid = Grid.by_name(table)
    order = np.argsort(-grid.means, kind="stable")
    names = short_names(grid.targets[at][0] for at in order)
    draw = _bars if len(grid.labels) <= _MOST_BARS else _curves
    return draw(grid.csg[order], names, grid.labels, _LOW_IS_LARGE + grid.remarks())


def _bars(csg: np.ndarray, names: list[str], labels: Sequence[object], subtitle: str) -> Drawing:
    count, classes = csg.shape
    keys, slant = short_names(labels), room_for(names) * 0.72
    size, across = (max(3.0, count * max(0.3, 0.05 * classes)), 3.0), (-0.5, max(count, 1) - 0.5)
    margins = max(0.75, slant), room_for(keys) + 0.35, slant + 0.2
    drawing, panel = chart("CSG by class", subtitle, size, across, (0, 1), *margins)
    y_scale(panel, TICKS, "CSG")
    canvas.name_columns(panel, range(count), names, 45)
    step = 0.84 / max(classes, 1)
    for at, place in enumerate(np.linspace(0, 1, classes)):
        lefts, colour, corner = np.arange(count) - 0.42 + at * step, palette.of_class(place), 0.97 - at / 14
        bars = [
            [(x, 0), (x, y), (x + step, y), (x + step, 0)] for x, y in zip(lefts, csg[:, at], strict=True) if y >= 0
        ]
        panel.add(
            Areas(bars, colour),
            Label((across[1], corner), "■", (10, 0), colour=colour, size=10),
            Label((across[1], corner), keys[at], (22, 0)),
        )
    return drawing


def _curves(csg: np.ndarray, names: list[str], labels: Sequence[object], subtitle: str) -> Drawing:
    """A band for each target, since twenty curves on one scale hide each other."""
    (count, classes), band = csg.shape, 0.84
    size, (left, right) = (np.clip(0.11 * classes, 5, 12), max(0.45 * count, 2.5)), (-0.5, classes - 0.5)
    columns = _ClassAxis(labels, size[0])
    subtitle = f"Each band runs from 0 to 1, with its mean at the right. {subtitle}"
    drawing, panel = chart(
        "CSG by class", subtitle, size, (left, right), (0, count), room_for(names), 0.6, columns.room
    )
    floors, places = np.arange(count)[::-1], np.arange(classes)
    panel.add(
        Areas([[(left, y), (left, y + band), (right, y + band), (right, y)] for y in floors], "#f1f3f6"),
        Lines([[(x, 0), (x, count)] for x in places[:: 5 * (classes // _MOST_NAMED + 1)]], "#ffffff", 0.8),
    )
    named = classes <= _MOST_NAMED
    for floor, scores in zip(floors, csg, strict=True):
        heights = floor + band * scores
        panel.add(Lines([np.stack([places, heights], 1)], REFERENCE, 0.9 if named else 0.4))
        if named:
            panel.add(Dots(places, heights, REFERENCE, 2))
        if np.isfinite(scores).any():
            panel.add(Label((right, floor + band / 2), f"{np.nanmean(scores):.2f}", (6, 0), colour=MUTED))
    canvas.name_rows(panel, floors + band / 2, names)
    columns.draw(panel)
    return drawing


def class_spread(table: pd.DataFrame) -> Drawing:
    """For each target, a dot for each class, with the lowest and the highest named."""
    grid = Grid.by_name(table)
    scored = np.flatnonzero(np.isfinite(grid.means))
    csg, places = grid.csg[scored], np.arange(len(scored))
    names = short_names(grid.targets[at][0] for at in scored)
    ends = [
        [f"{row[at]:.2f} ({short_names([grid.labels[at]])[0]})" for row in csg for at in [pick(row)]]
        for pick in (np.nanargmin, np.nanargmax)
    ]
    rooms = [room_for([*end, "Highest"]) for end in ends]
    subtitle = f"A dot is a class, and the bar is their mean. {_LOW_IS_LARGE}{grid.remarks()}"
    shape = (5, 0.26 * (len(scored) + 0.8)), (0, 1), (len(scored) - 0.4, -1.2)
    drawing, panel = chart("Spread between classes", subtitle, *shape, room_for(names) + 0.05, sum(rooms) + 0.2)
    x_scale(panel, TICKS, "CSG")
    canvas.name_rows(panel, places, names)
    few = len(grid.labels) <= 30
    panel.add(
        Lines([[(np.nanmin(row), y), (np.nanmax(row), y)] for y, row in enumerate(csg)], MISSING, 1.2),
        Dots(csg.ravel(), np.repeat(places, len(grid.labels)), REFERENCE, 5.5 if few else 3.5, opacity=0.7),
        Dots(grid.means[scored], places, TARGET, 13, "|"),
    )
    for heading, texts, offset in zip(("Lowest", "Highest"), ends, (12, 12 + 72 * rooms[0]), strict=True):
        panel.add(Label((1, -1), heading, (offset, 0), colour=MUTED))
        panel.add(*(Label((1, y), text, (offset, 0)) for y, text in enumerate(texts)))
    return drawing


def proportions(change: MixChange) -> Drawing:
    """The classes whose share of a target differs most from their share of the reference."""
    names, places, ticks = short_names(change.labels), range(len(change.labels)), canvas.round_steps(change.largest)
    title = f"Class proportions in {short_names([change.targets[0]])[0]}"
    subtitle = "Blue ● is the reference, and orange ◆ the target." + " The target's are estimated." * change.estimated
    shape = (4.5, 0.26 * len(names)), (0, ticks[-1]), (len(names) - 0.5, -0.5)
    drawing, panel = chart(title, subtitle, *shape, room_for(names))
    x_scale(panel, ticks, "Share of the images", "{:.1%}")
    canvas.name_rows(panel, places, names)
    panel.add(
        Lines([[(change.reference[y], y), (change.target[y], y)] for y in places], MISSING, 2),
        Dots(change.reference, places, REFERENCE, 6),
        Dots(change.target, places, TARGET, 5, "D"),
    )
    return drawing


def example_map(example: Example) -> Drawing:
    """The t-SNE layout of one row."""
    record, points = example.record, map_points(example)
    target, name = short_names([record["target"], record["label"]])
    title = f"{target_name(target, record['severity'])}: {name}"
    subtitle = f"CSG {record['csg']:.2f}. Blue ● is the reference, orange × the target."
    drawing, panel = chart(title, subtitle, (3.6, 3.6), (-0.02, 1.02), (1.02, -0.02), 0.2, 0.2, 0.2)
    panel.add(
        Dots(points.reference[:, 0], points.reference[:, 1], REFERENCE, 3.5, "o", 0.8),
        Dots(points.target[:, 0], points.target[:, 1], TARGET, 3.5, "x", 0.85),
    )
    return drawing


class _ClassAxis:
    """Class names under a panel of a given width: level, upright or only every so many, as there is room."""

    def __init__(self, labels: Sequence[object], width: float) -> None:
        self._places = range(0, len(labels), 1 if len(labels) <= _MOST_NAMED else len(labels) // 40)
        self._names = short_names(labels[at] for at in self._places)
        each = width / max(len(self._names), 1)
        self._size = SIZE if each > 0.15 else 6.5
        longest = room_for(self._names, self._size)
        self._angle = 0 if longest - 0.17 < each else 90
        self._remark = f"One class in {self._places.step} is named." if self._places.step > 1 else ""
        self.room = (longest if self._angle else 0.35) + 0.2 * bool(self._remark)

    def draw(self, panel: Panel) -> None:
        canvas.name_columns(panel, self._places, self._names, self._angle, size=self._size)
        if self._remark:
            panel.add(Label((panel.x[1], panel.y[0]), self._remark, (0, 12 - 72 * self.room), "right", MUTED))
