"""The figures of `complexity`."""

from typing import TYPE_CHECKING

import numpy as np

from csg_torch.report import canvas, palette
from csg_torch.report.canvas import chart, room_for, round_steps, short_names, x_scale, y_scale
from csg_torch.report.drawing import SIZE, Areas, Dots, Drawing, Label, Lines, Panel
from csg_torch.report.examples import in_unit_square
from csg_torch.report.figures import TICKS, matrix
from csg_torch.report.palette import MISSING, REFERENCE

if TYPE_CHECKING:
    from csg_torch.report.complexity_result import Complexity

MOST_PAIRS = 15
_MOST_CLASSES = 50
_MOST_POINTS = 5000
_SIDE = 4.4  # Inches
_REACH = 0.08  # How far a map's panel reaches beyond the unit square
_SCALING_STEPS = 300


def complexity_drawings(result: "Complexity") -> dict[str, Drawing]:
    drawers = [class_map, *([] if result.layout is None else [image_map]), spectrum, similarity, confused_pairs]
    return {draw.__name__: draw(result) for draw in drawers}


def class_map(result: "Complexity") -> Drawing:
    """The classes, placed by multidimensional scaling of 1 − W."""
    shown, remark = _most_confused(result)
    alike = result.W[np.ix_(shown, shown)].astype(float)
    points = in_unit_square(scaled(np.maximum(1 - (alike + alike.T) / 2, 1e-3) * (1 - np.eye(len(shown)))))
    drawing, panel = _map("Class map", f"Close classes overlap, and lines join the most confused.{remark}")
    first, second = np.triu_indices(len(shown), 1)
    for link in np.argsort(-alike[first, second], kind="stable")[: len(shown)]:
        panel.add(Lines([points[[first[link], second[link]]]], MISSING, 4 * alike[first[link], second[link]]))
    panel.add(Dots(points[:, 0], points[:, 1], REFERENCE, 7 if len(shown) <= 20 else 5))
    _name_points(panel, points, short_names(result.classes[at] for at in shown))
    return drawing


def scaled(apart: np.ndarray) -> np.ndarray:
    """[K,2] points whose distances are near those of [K,K]: classical scaling, refined by SMACOF."""
    centring = np.eye(len(apart)) - 1 / len(apart)
    values, vectors = np.linalg.eigh(-centring @ apart**2 @ centring / 2)
    points = vectors[:, -2:] * np.sqrt(np.abs(values[-2:]))
    points += 1e-3 * np.random.default_rng(0).normal(size=points.shape)  # Points that start together never part.
    for _ in range(_SCALING_STEPS):
        pulls = apart / np.maximum(np.linalg.norm(points[:, None] - points, axis=2), 1e-12)
        points = (pulls.sum(1, keepdims=True) * points - pulls @ points) / len(apart)
    return points


def image_map(result: "Complexity") -> Drawing:
    """The t-SNE layout of the images, with each class named at its median."""
    assert result.layout is not None
    points, codes = in_unit_square(result.layout), result.layout_classes
    drawing, panel = _map("Image map", "A point is an image, laid out by t-SNE. A square is a class's median.")
    colours = [palette.of_class(code * 0.618 % 1) for code in range(len(result.classes))]
    some = np.arange(0, len(points), len(points) // _MOST_POINTS + 1)
    for code in np.unique(codes[some]):
        members = points[some[codes[some] == code]]
        panel.add(Dots(members[:, 0], members[:, 1], colours[code], 2.5, opacity=0.7))
    shown = [at for at in _most_confused(result)[0] if (codes == at).any()]
    medians = np.array([np.median(points[codes == at], 0) for at in shown])
    for at, (x, y) in zip(shown, medians, strict=True):
        panel.add(Dots([x], [y], "#ffffff", 8.5, "s"), Dots([x], [y], colours[at], 6, "s"))
    _name_points(panel, medians, short_names(result.classes[at] for at in shown))
    return drawing


def spectrum(result: "Complexity") -> Drawing:
    values, last = result.eigenvalues, len(result.eigenvalues) - 1
    heights, places = round_steps(max(float(values.max()), 1e-3)), np.arange(last + 1)
    title, subtitle = (
        f"Spectrum: CSG {result.csg:.3f}",
        "Eigenvalues of the Laplacian of W. Overlap raises them, and CSG.",
    )
    drawing, panel = chart(title, subtitle, (_SIDE - 0.45, 2.8), (0, last), (0, heights[-1]), 0.75)
    x_scale(panel, [place for place in round_steps(last, least_step=1) if place <= last], "Index, ascending")
    y_scale(panel, heights, "Eigenvalue")
    panel.add(Lines([np.stack([places, values], 1)], REFERENCE))
    if last < 100:
        panel.add(Dots(places, values, REFERENCE, 4.5))
    return drawing


def similarity(result: "Complexity") -> Drawing:
    """W, without its diagonal of ones."""
    shown, remark = _most_confused(result)
    shown = np.sort(shown)
    labels = [result.classes[at] for at in shown]
    values = np.where(np.eye(len(shown), dtype=bool), np.nan, result.W[np.ix_(shown, shown)])
    subtitle = f"Darker pairs overlap more.{remark}"
    return matrix("Similarity of the classes", subtitle, values, short_names(labels), labels, dark=1)


def confused_pairs(result: "Complexity") -> Drawing:
    pairs = result.confused_pairs(MOST_PAIRS)
    names = [" · ".join(short_names(pair)) for pair in zip(pairs["first"], pairs["second"], strict=True)]
    shape = (3.5, 0.24 * len(names)), (0, 1), (len(names) - 0.5, -0.5)
    drawing, panel = chart("Most confused pairs", "0 is disjoint, 1 the same.", *shape, room_for(names))
    x_scale(panel, TICKS, "Similarity")
    canvas.name_rows(panel, range(len(names)), names)
    bars = [[(0, y - 0.3), (x, y - 0.3), (x, y + 0.3), (0, y + 0.3)] for y, x in enumerate(pairs["similarity"])]
    panel.add(Areas(bars, REFERENCE))
    return drawing


def _most_confused(result: "Complexity") -> tuple[np.ndarray, str]:
    """Positions of as many classes as a figure can name, by the second highest of each row: the highest is its own."""
    nearest = np.array([np.partition(row, -2)[-2] for row in result.W])
    order = np.argsort(-nearest, kind="stable")
    remark = f" {_MOST_CLASSES} of {len(order):,} classes." if len(order) > _MOST_CLASSES else ""
    return order[:_MOST_CLASSES], remark


def _map(title: str, subtitle: str) -> tuple[Drawing, Panel]:
    return chart(title, subtitle, (_SIDE, _SIDE), (-_REACH, 1 + _REACH), (-_REACH, 1 + _REACH), 0.3, 0.3, 0.1)


def _name_points(panel: Panel, points: np.ndarray, names: list[str]) -> None:
    """Each name goes above or below its point, as near as it can without covering an earlier one."""
    size, inch = SIZE if len(names) <= 20 else 7, (1 + 2 * _REACH) / _SIDE
    line = 1.2 * size / 72 * inch
    taken: list[tuple[float, float, float]] = []
    for (x, y), name in zip(points.tolist(), names, strict=True):
        half = (room_for([name], size) - 0.18) * inch / 2
        x = min(max(x, half - 0.14), 1.14 - half)
        heights = [y + step * line for step in (0.95, -0.95, 1.95, -1.95)]
        clashes = [sum(abs(x - u) < half + w and abs(at - v) < line for u, v, w in taken) for at in heights]
        taken.append((x, heights[int(np.argmin(clashes))], half))
        panel.add(Label(taken[-1][:2], name, align="center", size=size, halo=True))
