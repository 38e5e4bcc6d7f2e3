"""A comparison's matplotlib figures. Those that take a table take a `Report.table`, or any of its rows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from csg_torch.report import canvas, palette
from csg_torch.report.canvas import chart, label, one_at_a_time, room_for, scale, short_names
from csg_torch.report.examples import Example, map_points
from csg_torch.report.grid import Grid, severity_curves
from csg_torch.report.mixes import MixChange, mix_changes
from csg_torch.report.wording import target_name

if TYPE_CHECKING:
    from csg_torch.report.results import Report

_LOW_IS_LARGE = "Low CSG means a large shift."
_TICKS = np.linspace(0, 1, 6)
_MOST_BARS = 12  # Classes
_MOST_NAMED = 120  # Classes along an axis
_MOST_NUMBERED = 100  # Cells
_PANELS = 5  # In a row


def report_figures(report: "Report") -> dict[str, Figure]:
    table = report.table
    figures = {}
    if len(table):
        figures["heat_map"] = heat_map(table)
    if severity_curves(table):
        figures["severity"] = severity(table)
    if (report.summary["classes"] > 1).any():
        figures |= {"spread": class_spread(table), "classes": scores_by_class(table)}
    if changes := mix_changes(report):
        figures["proportions"] = proportions(changes[0])
    for at, example in enumerate(report.examples):
        if example.images.layout is not None:
            figures[f"map_{at + 1}"] = example_map(example)
    return figures


@one_at_a_time
def heat_map(table: pd.DataFrame) -> Figure:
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
) -> Figure:
    """Values from 0 to 1 as shades, of which `dark` is the darkest."""
    count, classes = values.shape
    size = canvas.SIZE if count <= 40 else 7
    width, height = np.clip(0.5 * classes, 1, max(6, min(0.11 * classes, 12))), max(count, 1) * (size - 5.2) / 13
    columns, left = _ClassAxis(labels, width), room_for(rows, size)
    figure, axes = chart(title, subtitle, (width, height), left, bottom=columns.room + 0.5)
    tones = np.abs(dark - values)
    if values.size:
        axes.imshow(palette.shades(tones), aspect="auto", interpolation="none", origin="upper")
    canvas.name_rows(axes, range(count), rows, fontsize=size)
    columns.draw(axes)
    if values.size <= _MOST_NUMBERED and classes <= _MOST_BARS:
        for y, x in np.argwhere(np.isfinite(values)):
            label(axes, (x, y), f"{values[y, x]:.2f}", ha="center", color=palette.ink_on(tones[y, x]))
    key = canvas.add_axes(figure, min(left, 1.5), 0.3, 2, 0.1)
    key.imshow(palette.shades(np.abs(dark - np.linspace(0, 1, 101)))[None], aspect="auto", extent=(0, 1, 0, 1))
    canvas.name_columns(key, (0, 0.5, 1), ("0", "0.5", "1"), color=palette.MUTED)
    return figure


@one_at_a_time
def severity(table: pd.DataFrame) -> Figure:
    """A panel for each target: its mean CSG over its severities, and the range of its classes."""
    curves = severity_curves(table)
    levels = sorted({level for curve in curves.values() for level in curve.index})
    across, down = max(min(len(curves), _PANELS), 1), -(-len(curves) // _PANELS)
    width = 1.45 if across > 2 else 2.4
    right, below = width + 0.25, 0.62 * width + 0.35  # From one panel to the next
    subtitle = f"The mean, and the band from the lowest class to the highest. {_LOW_IS_LARGE}"
    figure = canvas.sheet("CSG over severity", subtitle, 0.75 + across * right, 0.5 + down * below)
    for at, (name, curve) in enumerate(zip(short_names(curves, int(14 * width)), curves.values(), strict=True)):
        row, column = divmod(at, across)
        axes = canvas.add_axes(figure, 0.75 + column * right, 0.55 + (down - 1 - row) * below, width, 0.62 * width)
        axes.set(xlim=(levels[0], levels[-1]), ylim=(0, 1))
        scale(axes, "y", (0, 0.5, 1), "CSG" if column == 0 else None)
        if at + across >= len(curves):
            scale(axes, "x", levels[:: len(levels) // 7 + 1], "Severity", rules=False)
        label(axes, (0, 1), name, (0, 9), xycoords="axes fraction")
        axes.fill_between(curve.index, curve["min"], curve["max"], color=palette.REFERENCE, alpha=0.16, linewidth=0)
        axes.plot(curve.index, curve["mean"], "o-", color=palette.REFERENCE, markersize=3, clip_on=False)
    return figure


@one_at_a_time
def scores_by_class(table: pd.DataFrame) -> Figure:
    """Each class's score for each target, least shifted target first: bars for a few classes, curves for many."""
    grid = Grid.by_name(table)
    order = np.argsort(-grid.means, kind="stable")
    names = short_names(grid.targets[at][0] for at in order)
    draw = _bars if len(grid.labels) <= _MOST_BARS else _curves
    return draw(grid.csg[order], names, grid.labels, _LOW_IS_LARGE + grid.remarks())


def _bars(csg: np.ndarray, names: list[str], labels: Sequence[object], subtitle: str) -> Figure:
    count, classes = csg.shape
    keys, slant = short_names(labels), room_for(names) * 0.72
    size = max(3.0, count * max(0.3, 0.05 * classes)), 3.0
    figure, axes = chart("CSG by class", subtitle, size, max(0.75, slant), room_for(keys) + 0.35, slant + 0.2)
    axes.set(xlim=(-0.5, max(count, 1) - 0.5), ylim=(0, 1))
    scale(axes, "y", _TICKS, "CSG")
    canvas.name_columns(axes, range(count), names, 45)
    step = 0.84 / max(classes, 1)
    for at, colour in enumerate(colormaps["viridis"](np.linspace(0, 0.92, classes))):
        lefts = np.arange(count) - 0.42 + at * step
        bars = [
            [(x, 0), (x, y), (x + step, y), (x + step, 0)] for x, y in zip(lefts, csg[:, at], strict=True) if y >= 0
        ]
        axes.add_collection(PolyCollection(bars, facecolors=[colour], linewidths=0, label=keys[at]), autolim=False)
        corner = (1, 0.97 - at / 14)
        label(axes, corner, "■", (10, 0), xycoords="axes fraction", color=colour, fontsize=10)
        label(axes, corner, keys[at], (22, 0), xycoords="axes fraction")
    return figure


def _curves(csg: np.ndarray, names: list[str], labels: Sequence[object], subtitle: str) -> Figure:
    """A band for each target, since twenty curves on one scale hide each other."""
    (count, classes), band = csg.shape, 0.84
    width = np.clip(0.11 * classes, 5, 12)
    columns = _ClassAxis(labels, width)
    subtitle = f"Each band runs from 0 to 1, with its mean at the right. {subtitle}"
    size = width, count * max(0.45, 2.5 / count)
    figure, axes = chart("CSG by class", subtitle, size, room_for(names), 0.6, columns.room)
    axes.set(xlim=(-0.5, classes - 0.5), ylim=(0, count))
    floors = np.arange(count)[::-1]
    bands = [[(-0.5, y), (-0.5, y + band), (classes - 0.5, y + band), (classes - 0.5, y)] for y in floors]
    axes.add_collection(PolyCollection(bands, facecolors="#f1f3f6", linewidths=0, zorder=0), autolim=False)
    axes.vlines(range(0, classes, 5 * (classes // _MOST_NAMED + 1)), 0, count, color="white", linewidth=0.8, zorder=1)
    named = classes <= _MOST_NAMED
    for floor, scores in zip(floors, csg, strict=True):
        style = {"linewidth": 0.9 if named else 0.4, "markersize": 2, "clip_on": False}
        axes.plot(floor + band * scores, ".-" if named else "-", color=palette.REFERENCE, **style)
        if np.isfinite(scores).any():
            label(axes, (classes - 0.5, floor + band / 2), f"{np.nanmean(scores):.2f}", (6, 0), color=palette.MUTED)
    canvas.name_rows(axes, floors + band / 2, names)
    columns.draw(axes)
    return figure


@one_at_a_time
def class_spread(table: pd.DataFrame) -> Figure:
    """For each target, a dot for each class, with the lowest and the highest named."""
    grid = Grid.by_name(table)
    scored = np.flatnonzero(np.isfinite(grid.means))
    csg, places = grid.csg[scored], np.arange(len(scored))
    names = short_names(grid.targets[at][0] for at in scored)
    ends = [
        [f"{row[at]:.2f}  {short_names([grid.labels[at]])[0]}" for row in csg for at in [pick(row)]]
        for pick in (np.nanargmin, np.nanargmax)
    ]
    rooms = [room_for([*end, "Highest"]) for end in ends]
    subtitle = f"A dot is a class, and the bar is their mean. {_LOW_IS_LARGE}{grid.remarks()}"
    size = 5, 0.26 * (len(scored) + 0.8)
    figure, axes = chart("Spread between classes", subtitle, size, room_for(names) + 0.05, sum(rooms) + 0.2)
    axes.set(xlim=(0, 1), ylim=(len(scored) - 0.4, -1.2))
    scale(axes, "x", _TICKS, "CSG")
    canvas.name_rows(axes, places, names)
    ranges = [[(np.nanmin(row), y), (np.nanmax(row), y)] for y, row in enumerate(csg)]
    axes.add_collection(LineCollection(ranges, colors=palette.MISSING, linewidths=1.2, zorder=1), autolim=False)
    dots = {"markersize": 5.5 if len(grid.labels) <= 30 else 3.5, "markeredgewidth": 0, "alpha": 0.55}
    heights = np.repeat(places, len(grid.labels))
    axes.plot(csg.ravel(), heights, "o", color=palette.REFERENCE, clip_on=False, rasterized=csg.size > 4000, **dots)
    axes.plot(grid.means[scored], places, "|", color=palette.TARGET, markersize=13, markeredgewidth=2, clip_on=False)
    for heading, texts, offset in zip(("Lowest", "Highest"), ends, (12, 12 + 72 * rooms[0]), strict=True):
        for y, text in enumerate([heading, *texts], -1):
            label(axes, (1, y), text, (offset, 0), color=palette.MUTED if y < 0 else palette.INK)
    return figure


@one_at_a_time
def proportions(change: MixChange) -> Figure:
    """The classes whose share of a target differs most from their share of the reference."""
    names, places = short_names(change.labels), np.arange(len(change.labels))
    title = f"Class proportions in {short_names([change.targets[0]])[0]}"
    subtitle = "Blue ● is the reference, and orange ◆ the target." + " The target's are estimated." * change.estimated
    figure, axes = chart(title, subtitle, (4.5, 0.26 * len(names)), room_for(names))
    axes.set(xlim=(0, change.largest * 1.05), ylim=(len(names) - 0.5, -0.5))
    ticks = [tick for tick in axes.get_xticks() if tick <= change.largest * 1.05]
    scale(axes, "x", ticks, "Share of the images", "{:.1%}")
    canvas.name_rows(axes, places, names)
    axes.hlines(places, change.reference, change.target, color=palette.MISSING, linewidth=2, zorder=1)
    axes.plot(change.reference, places, "o", color=palette.REFERENCE, clip_on=False)
    axes.plot(change.target, places, "D", color=palette.TARGET, markersize=5, clip_on=False)
    return figure


@one_at_a_time
def example_map(example: Example) -> Figure:
    """The t-SNE layout of one row."""
    record, points = example.record, map_points(example)
    target, name = short_names([record["target"], record["label"]])
    title = f"{target_name(target, record['severity'])}: {name}"
    figure, axes = chart(
        title, f"CSG {record['csg']:.2f}. Blue ● is the reference, orange × the target.", (3.6, 3.6), 0.2, 0.2, 0.2
    )
    axes.set(xlim=(-0.02, 1.02), ylim=(1.02, -0.02))
    axes.plot(*points.reference.T, "o", color=palette.REFERENCE, markersize=3.5, markeredgewidth=0, alpha=0.75)
    axes.plot(*points.target.T, "x", color=palette.TARGET, markersize=3.5, markeredgewidth=0.9, alpha=0.85)
    return figure


class _ClassAxis:
    """Class names under axes of a given width: level, upright or only every so many, as there is room."""

    def __init__(self, labels: Sequence[object], width: float) -> None:
        self._places = range(0, len(labels), 1 if len(labels) <= _MOST_NAMED else len(labels) // 40)
        self._names = short_names(labels[at] for at in self._places)
        each = width / max(len(self._names), 1)
        self._size = canvas.SIZE if each > 0.15 else 6.5
        longest = room_for(self._names, self._size)
        self._angle = 0 if longest - 0.17 < each else 90
        self._remark = f"One class in {self._places.step} is named." if self._places.step > 1 else ""
        self.room = (longest if self._angle else 0.35) + 0.2 * bool(self._remark)

    def draw(self, axes: Axes) -> None:
        canvas.name_columns(axes, self._places, self._names, self._angle, fontsize=self._size)
        if self._remark:
            place = {"xycoords": "axes fraction", "ha": "right", "color": palette.MUTED}
            label(axes, (1, 0), self._remark, (0, 12 - 72 * self.room), **place)
