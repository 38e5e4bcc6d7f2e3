"""A drawing as SVG, in points. Its text stays text, so it can be searched and edited."""

import base64
import io
from html import escape

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from csg_torch.report.drawing import FONT, Areas, Dots, Drawing, Label, Lines, Mark, Panel, Picture

_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_HALO = ' stroke="#fff" stroke-width="3" paint-order="stroke"'


def to_svg(drawing: Drawing) -> bytes:
    across, down = drawing.size
    whole = Panel((0, 0, across, down), (0, across), (0, down), [*drawing.titles])
    width, height = f"{72 * across:.1f}", f"{72 * down:.1f}"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}pt" height="{height}pt" viewBox="0 0 {width} {height}"'
        f' font-family="{FONT}, Verdana, sans-serif" stroke-linejoin="round">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        *(_element(mark, _Placer(panel, down)) for panel in (*drawing.panels, whole) for mark in panel.marks),
        "</svg>\n",
    ]
    return "\n".join(lines).encode()


def png_address(picture: np.ndarray) -> str:
    """From uint8 [h,w,1 or 3]."""
    buffer = io.BytesIO()
    Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture).save(buffer, "png", compress_level=1)
    return data_address("image/png", buffer.getvalue())


def data_address(media: str, content: bytes) -> str:
    return f"data:{media};base64,{base64.b64encode(content).decode()}"


def repeated(points: np.ndarray, mark: str) -> str:
    """A path that draws `mark` at each point."""
    return f"M%.1f %.1f{mark}" * len(points) % tuple(points.ravel().tolist())


class _Placer:
    """From a panel's units to points from the top left."""

    def __init__(self, panel: Panel, sheet_height: float) -> None:
        left, bottom, width, height = panel.box
        self.corner, self.size = (72 * left, 72 * (sheet_height - bottom - height)), (72 * width, 72 * height)
        self._origin = panel.x[0], panel.y[1]
        self._scale = np.divide(self.size, (panel.x[1] - panel.x[0], panel.y[0] - panel.y[1]))

    def __call__(self, places: ArrayLike) -> np.ndarray:
        return np.subtract(places, self._origin) * self._scale + self.corner


def _element(mark: Mark, place: _Placer) -> str:
    match mark:
        case Label():
            return _text(mark, place)
        case Dots():
            return _dots(mark, place)
        case Lines():
            path = "".join(_path(place(points)) for points in mark.paths)
            return f'<path fill="none" stroke="{mark.colour}" stroke-width="{mark.width:.2f}" d="{path}"/>'
        case Areas():
            path = "".join(_path(place(points)) + "z" for points in mark.outlines)
            return f'<path fill="{mark.colour}" opacity="{mark.opacity}" d="{path}"/>'
        case Picture():
            box = 'x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"'.format(*place.corner, *place.size)
            sharp = 'image-rendering="optimizeSpeed" style="image-rendering:pixelated"'
            return f'<image {box} preserveAspectRatio="none" {sharp} href="{png_address(mark.pixels)}"/>'


def _text(label: Label, place: _Placer) -> str:
    x, y = place(label.at).tolist()
    x, y = x + label.offset[0], y - label.offset[1]
    turn = f' transform="rotate({-label.angle} {x:.1f} {y:.1f})"' if label.angle else ""
    style = f'font-size="{label.size}" fill="{label.colour}" text-anchor="{_ANCHORS[label.align]}"{_HALO * label.halo}'
    return f'<text x="{x:.1f}" y="{y + 0.36 * label.size:.1f}" {style}{turn}>{escape(label.text)}</text>'


def _dots(dots: Dots, place: _Placer) -> str:
    points, size, half = place(np.stack([dots.x, dots.y], -1)), dots.size, dots.size / 2
    mark, width, ends = {
        "o": ("h.01", size, "round"),
        "s": ("h.01", size, "square"),
        "D": ("l.01 .01", size, "square"),
        "x": (f"m{-half} {-half}l{size} {size}m0 {-size}l{-size} {size}", size / 4, "butt"),
        "|": (f"m0 {-half}v{size}", size / 6, "butt"),
    }[dots.shape]
    style = f'stroke="{dots.colour}" stroke-width="{width:.2f}" stroke-linecap="{ends}" opacity="{dots.opacity}"'
    return f'<path fill="none" {style} d="{repeated(points[np.isfinite(points).all(1)], mark)}"/>'


def _path(points: np.ndarray) -> str:
    known = np.isfinite(points).all(1)
    steps = np.where(np.append(False, known[:-1]), "L%.1f %.1f", "M%.1f %.1f")[known]
    return "".join(steps.tolist()) % tuple(points[known].ravel().tolist())
