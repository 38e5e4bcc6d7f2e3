"""The matplotlib figures of `complexity`."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from csg_torch.report import canvas, palette
from csg_torch.report.canvas import chart, label, one_at_a_time, room_for, scale, short_names
from csg_torch.report.examples import in_unit_square
from csg_torch.report.figures import matrix

if TYPE_CHECKING:
    from csg_torch.report.complexity_result import Complexity

_MOST_CLASSES = 50
_MOST_POINTS = 5000
_MOST_PAIRS = 15
_SIDE = 4.4  # Inches
_REACH = 0.08  # How far a map's axes reach beyond the unit square


def complexity_figures(result: "Complexity") -> dict[str, Figure]:
    drawers = [class_map, *([] if result.layout is None else [image_map]), spectrum, similarity, confused_pairs]
    return {draw.__name__: draw(result) for draw in drawers}


@one_at_a_time
def class_map(result: "Complexity") -> Figure:
    """The classes, placed by multidimensional scaling of 1 − W."""
    from sklearn.manifold import smacof

    shown, remark = _most_confused(result)
    alike = result.W[np.ix_(shown, shown)].astype(float)
    apart = np.maximum(1 - (alike + alike.T) / 2, 1e-3) * (1 - np.eye(len(shown)))
    points = in_unit_square(smacof(apart, n_init=4, eps=1e-4, random_state=0)[0])
    figure, axes = _map("Class map", f"Close classes overlap, and lines join the most confused.{remark}")
    first, second = np.triu_indices(len(shown), 1)
    links = np.argsort(-alike[first, second], kind="stable")[: len(shown)]
    ends, strengths = np.stack([first[links], second[links]], 1), alike[first[links], second[links]]
    axes.add_collection(LineCollection(list(points[ends]), colors=palette.MISSING, linewidths=6 * strengths, zorder=1))
    axes.plot(*points.T, "o", color=palette.REFERENCE, markersize=6 if len(shown) <= 20 else 4)
    _name_points(axes, points, short_names(result.classes[at] for at in shown))
    return figure


@one_at_a_time
def image_map(result: "Complexity") -> Figure:
    """The t-SNE layout of the images, with each class named at its median."""
    assert result.layout is not None
    points, codes = in_unit_square(result.layout), result.layout_classes
    figure, axes = _map("Image map", "A point is an image, laid out by t-SNE. Names mark the classes' medians.")
    some = slice(None, None, len(points) // _MOST_POINTS + 1)
    colours = colormaps["viridis"](codes[some] * 0.618 % 1)
    axes.scatter(*points[some].T, s=6, c=colours, linewidths=0, alpha=0.7, rasterized=True)
    shown = [at for at in _most_confused(result)[0] if (codes == at).any()]
    medians = np.array([np.median(points[codes == at], 0) for at in shown])
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1.2}
    _name_points(axes, medians, short_names(result.classes[at] for at in shown), bbox=backing)
    return figure


@one_at_a_time
def spectrum(result: "Complexity") -> Figure:
    count = len(result.eigenvalues)
    subtitle = "Eigenvalues of the Laplacian of W. Overlap raises them, and CSG."
    figure, axes = chart(f"Spectrum: CSG {result.csg:.3f}", subtitle, (_SIDE - 0.45, 2.8), 0.75)
    heights = MaxNLocator(5).tick_values(0, max(float(result.eigenvalues.max()), 1e-3))
    places = np.asarray(MaxNLocator(9, integer=True).tick_values(0, count - 1))
    axes.set(xlim=(0, count - 1), ylim=(0, heights[-1]))
    scale(axes, "x", places[places < count], "Index, ascending")
    scale(axes, "y", heights, "Eigenvalue")
    axes.plot(result.eigenvalues, "o-" if count <= 100 else "-", color=palette.REFERENCE, markersize=4, clip_on=False)
    return figure


@one_at_a_time
def similarity(result: "Complexity") -> Figure:
    """W, without its diagonal of ones."""
    shown, remark = _most_confused(result)
    shown = np.sort(shown)
    labels = [result.classes[at] for at in shown]
    values = np.where(np.eye(len(shown), dtype=bool), np.nan, result.W[np.ix_(shown, shown)])
    subtitle = f"Darker pairs overlap more.{remark}"
    return matrix("Similarity of the classes", subtitle, values, short_names(labels), labels, dark=1)


@one_at_a_time
def confused_pairs(result: "Complexity") -> Figure:
    pairs = result.confused_pairs(_MOST_PAIRS)
    names = [" · ".join(short_names(pair)) for pair in zip(pairs["first"], pairs["second"], strict=True)]
    figure, axes = chart("Most confused pairs", "0 is disjoint, 1 the same.", (3.5, 0.24 * len(names)), room_for(names))
    axes.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
    scale(axes, "x", np.linspace(0, 1, 6), "Similarity")
    canvas.name_rows(axes, range(len(names)), names)
    axes.barh(range(len(names)), pairs["similarity"], 0.65, color=palette.REFERENCE)
    return figure


def _most_confused(result: "Complexity") -> tuple[np.ndarray, str]:
    """Positions of as many classes as a figure can name, by the second highest of each row: the highest is its own."""
    nearest = np.array([np.partition(row, -2)[-2] for row in result.W])
    order = np.argsort(-nearest, kind="stable")
    remark = f" {_MOST_CLASSES} of {len(order):,} classes." if len(order) > _MOST_CLASSES else ""
    return order[:_MOST_CLASSES], remark


def _map(title: str, subtitle: str) -> tuple[Figure, Axes]:
    figure, axes = chart(title, subtitle, (_SIDE, _SIDE), 0.3, 0.3, 0.1)
    axes.set(xlim=(-_REACH, 1 + _REACH), ylim=(-_REACH, 1 + _REACH))
    return figure, axes


def _name_points(axes: Axes, points: np.ndarray, names: list[str], **style: object) -> None:
    """Each name goes above or below its point, as near as it can without covering an earlier one."""
    size, inch = canvas.SIZE if len(names) <= 20 else 7, (1 + 2 * _REACH) / _SIDE
    line = 1.2 * size / 72 * inch
    taken: list[tuple[float, float, float]] = []
    for (x, y), name in zip(points.tolist(), names, strict=True):
        half = (room_for([name], size) - 0.18) * inch / 2
        x = min(max(x, half - 0.14), 1.14 - half)
        heights = [y + step * line for step in (0.9, -0.9, 1.9, -1.9)]
        clashes = [sum(abs(x - u) < half + w and abs(at - v) < line for u, v, w in taken) for at in heights]
        taken.append((x, heights[int(np.argmin(clashes))], half))
        label(axes, taken[-1][:2], name, ha="center", fontsize=size, **style)
