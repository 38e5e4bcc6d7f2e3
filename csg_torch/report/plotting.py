"""A drawing as a matplotlib figure, without pyplot or global state, and with users' names as plain text."""

import io
import threading
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, get_data_path
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from csg_torch.report.drawing import FONT, Areas, Dots, Drawing, Label, Lines, Mark, Picture

_DPI = 150
_LOCK = threading.RLock()  # matplotlib's caches and its text layout are shared between threads.


class Chart(Figure):
    """Shows itself in a notebook, where pyplot may never have been imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        with _LOCK:  # A tight box also holds the names whose letters became escapes, and so outgrew their margin.
            self.savefig(buffer, format="png", dpi=_DPI, facecolor="white", bbox_inches="tight")
        return buffer.getvalue()


def to_png(drawing: Drawing) -> bytes:
    return to_figure(drawing)._repr_png_()


def to_figure(drawing: Drawing) -> Chart:
    """Each panel is an `Axes` in the units of its data."""
    with _LOCK:
        figure = Chart(drawing.size, facecolor="white")
        figure.set_layout_engine("none")
        for title in drawing.titles:
            figure.text(*np.divide(title.at, drawing.size), **_text(title, "s"))
        for panel in drawing.panels:
            axes = figure.add_axes(tuple(np.divide(panel.box, drawing.size * 2)), xlim=panel.x, ylim=panel.y)
            axes.set_axis_off()
            for order, mark in enumerate(panel.marks):
                _draw(axes, mark, zorder=order / len(panel.marks), clip_on=False)
        return figure


def _draw(axes: Axes, mark: Mark, **layer: Any) -> None:
    match mark:
        case Label():
            style = _text(mark, "text") | layer
            axes.annotate(xy=mark.at, xytext=mark.offset, textcoords="offset points", annotation_clip=False, **style)
        case Dots():
            edge = {"x": mark.size / 4, "|": mark.size / 6}.get(mark.shape, 0)
            style = {"color": mark.colour, "markersize": mark.size, "markeredgewidth": edge, "alpha": mark.opacity}
            axes.plot(mark.x, mark.y, mark.shape, **style, **layer)
        case Lines():
            axes.add_collection(LineCollection(mark.paths, colors=mark.colour, linewidths=mark.width, **layer), False)
        case Areas():
            style = {"facecolors": mark.colour, "alpha": mark.opacity, "linewidths": 0}
            axes.add_collection(PolyCollection(mark.outlines, **style, **layer), False)
        case Picture():
            extent = (*axes.get_xlim(), *axes.get_ylim())
            axes.imshow(mark.pixels, aspect="auto", interpolation="none", origin="upper", extent=extent, **layer)


def _text(label: Label, keyword: str) -> dict[str, Any]:
    """Neither mathematics nor TeX, whatever the caller's rcParams say. A letter that no font has becomes an escape."""
    homes = {letter: _family_with(letter) for letter in label.text}
    return {
        keyword: "".join(letter if homes[letter] else ascii(letter)[1:-1] for letter in label.text),
        "parse_math": False,
        "usetex": False,
        "fontfamily": list(dict.fromkeys([FONT, *filter(None, homes.values())])),
        "fontsize": label.size,
        "color": label.colour,
        "ha": label.align,
        "va": "center_baseline",
        "rotation": label.angle,
        "rotation_mode": "anchor",
        "path_effects": [withStroke(linewidth=3, foreground="white")] * label.halo,
    }


@cache
def _family_with(letter: str) -> str | None:
    return next((family for family in _families() if ord(letter) in _letters_of(family)), None)


@cache
def _families() -> list[str]:
    """Those with a regular face. matplotlib's own other fonts hold symbols and placeholders under letters' codes."""
    own = get_data_path()
    fonts = (font for font in font_manager.fontManager.ttflist if not font.fname.startswith(own))
    return [FONT, *sorted({font.name for font in fonts if (font.style, font.weight) == ("normal", 400)})]


@cache
def _letters_of(family: str) -> frozenset[int]:
    return frozenset(
        font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[family]))).get_charmap()
    )
