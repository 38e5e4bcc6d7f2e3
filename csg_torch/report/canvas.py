"""matplotlib without pyplot or global state, and with users' names drawn as plain text.

Margins are worked out here, in inches, and names are texts and not ticks: a layout engine would draw each figure twice,
and a tick costs several times what a text does.
"""

import io
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

from matplotlib import font_manager, get_data_path
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from csg_torch.report.palette import INK, MUTED, RULE
from csg_torch.report.text import printable, shortened

SIZE = 8.5
_FAMILY = "DejaVu Sans"  # It comes with matplotlib.
_LONGEST_NAME = 32
_HEAD = 0.68
_DPI = 150
_RANDOM_ID = re.compile(rb'(?:(?<=id=")|(?<=#))(?:[pm]|image|C[0-9a-f]+_[0-9a-f]+_)[0-9a-f]{10}\b')
_LOCK = threading.RLock()  # matplotlib's caches and its text layout are shared between threads.

P = ParamSpec("P")
T = TypeVar("T")


def one_at_a_time(draw: Callable[P, T]) -> Callable[P, T]:
    @wraps(draw)
    def locked(*arguments: P.args, **keywords: P.kwargs) -> T:
        with _LOCK:
            return draw(*arguments, **keywords)

    return locked


class Chart(Figure):
    """Shows itself in a notebook, where pyplot may never have been imported."""

    def _repr_png_(self) -> bytes:
        return rendered(self, "png")


@one_at_a_time
def rendered(figure: Figure, kind: str) -> bytes:
    """The same figure gives the same bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=_DPI, facecolor="white", metadata={"Date": None} if kind == "svg" else None)
    if kind != "svg":
        return buffer.getvalue()
    ids: dict[bytes, bytes] = {}
    return _RANDOM_ID.sub(lambda found: ids.setdefault(found[0], b"i%d" % len(ids)), buffer.getvalue())


def chart(
    title: str, subtitle: str, size: tuple[float, float], left: float = 0.6, right: float = 0.3, bottom: float = 0.55
) -> tuple[Figure, Axes]:
    """`size` is that of the axes, and the rest are its margins."""
    figure = sheet(title, subtitle, left + size[0] + right, bottom + size[1])
    return figure, add_axes(figure, left, bottom, *size)


def sheet(title: str, subtitle: str, width: float, height: float) -> Figure:
    """An empty figure, as much larger as its titles need."""
    width, height = max(width, room_for([title], 11) + 0.1, room_for([subtitle]) + 0.1), height + _HEAD
    figure = Chart((width, height), facecolor="white", layout="none")
    figure.text(0.15 / width, 1 - 0.26 / height, **_plain(title, fontsize=11))
    figure.text(0.15 / width, 1 - 0.46 / height, **_plain(subtitle, color=MUTED))
    return figure


def add_axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """In inches, with no frame and no ticks."""
    across, down = figure.get_size_inches()
    axes = figure.add_axes((left / across, bottom / down, width / across, height / down), frameon=False)
    axes.set_axis_off()
    return axes


def scale(
    axes: Axes, which: str, values: Iterable[float], name: str | None, form: str = "{:g}", rules: bool = True
) -> None:
    """A faint rule at each value of the "x" or "y" axis and, if the axis has a name, the numbers."""
    values = list(values)
    lines, along = (axes.vlines, axes.get_xaxis_transform) if which == "x" else (axes.hlines, axes.get_yaxis_transform)
    if rules:
        lines(values, 0, 1, transform=along(), color=RULE, linewidth=0.7, zorder=0, clip_on=False)
    if name is None:
        return
    numbers, beside = list(map(form.format, values)), {"xycoords": "axes fraction", "color": MUTED}
    if which == "x":
        name_columns(axes, values, numbers, color=MUTED)
        label(axes, (0.5, 0), name, (0, -20), ha="center", va="top", **beside)
    else:
        name_rows(axes, values, numbers, color=MUTED)
        label(axes, (0, 0.5), name, (-34, 0), ha="right", rotation=90, **beside)


def name_rows(axes: Axes, places: Iterable[float], names: Sequence[str], **style: Any) -> None:
    for place, name in zip(places, names, strict=True):
        label(axes, (0, place), name, (-5, 0), xycoords=("axes fraction", "data"), ha="right", **style)


def name_columns(axes: Axes, places: Iterable[float], names: Sequence[str], angle: int = 0, **style: Any) -> None:
    style |= {"ha": "right", "rotation": angle, "rotation_mode": "anchor"} if angle else {"ha": "center", "va": "top"}
    for place, name in zip(places, names, strict=True):
        label(axes, (place, 0), name, (0, -5), xycoords=("data", "axes fraction"), **style)


def label(axes: Axes, at: tuple[float, float], text: str, offset: tuple[float, float] = (0, 0), **style: Any) -> Text:
    """`offset` is in points."""
    style = _plain(text, **{"va": "center_baseline", **style})
    return axes.annotate(style.pop("s"), at, offset, textcoords="offset points", annotation_clip=False, **style)


def short_names(names: Iterable[object], most: int = _LONGEST_NAME) -> list[str]:
    return [shortened(_drawable(printable(name))[0], most) for name in names]


def room_for(names: Iterable[str], size: float = SIZE) -> float:
    """Inches for the widest, and a gap."""
    return max((_inches(name, size) for name in names), default=0) * 1.04 + 0.22


def _inches(text: str, size: float) -> float:
    text, families = _drawable(text)
    font = font_manager.FontProperties(family=list(families), size=size)
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / 72


def _plain(text: str, **style: Any) -> dict[str, Any]:
    """Neither mathematics nor TeX, whatever the caller's rcParams say."""
    text, families = _drawable(text)
    font = {"fontfamily": list(families), "fontsize": SIZE, "color": INK}
    return {"s": text, "parse_math": False, "usetex": False, **font, **style}


@lru_cache(maxsize=4096)
def _drawable(text: str) -> tuple[str, tuple[str, ...]]:
    """The text, with an escape for each letter that no installed font has, and the fonts that it needs."""
    homes = {letter: _family_with(letter) for letter in text}
    escaped = "".join(letter if homes[letter] else ascii(letter)[1:-1] for letter in text)
    return escaped, tuple(dict.fromkeys([_FAMILY, *filter(None, homes.values())]))


@cache
def _family_with(letter: str) -> str | None:
    return next((family for family in _families() if ord(letter) in _letters_of(family)), None)


@cache
def _families() -> list[str]:
    """Those with a regular face. matplotlib's own other fonts hold symbols and placeholders under letters' codes."""
    own = get_data_path()
    fonts = (font for font in font_manager.fontManager.ttflist if not font.fname.startswith(own))
    return [_FAMILY, *sorted({font.name for font in fonts if (font.style, font.weight) == ("normal", 400)})]


@cache
def _letters_of(family: str) -> frozenset[int]:
    return frozenset(
        font_manager.get_font(font_manager.findfont(font_manager.FontProperties(family=[family]))).get_charmap()
    )
