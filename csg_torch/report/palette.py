"""The colours of the page and the figures. None relies on telling red from green."""

import numpy as np

INK, MUTED, RULE, MISSING = "#1c2430", "#5b6675", "#dfe3e8", "#c4c9d0"
REFERENCE, TARGET = "#0072b2", "#d55e00"  # Okabe and Ito's blue and vermilion
# From CSG 0 to 1. It only gets lighter, so it also reads in grey.
RAMP = ("#221150", "#72207f", "#c63e70", "#f58a5e", "#fdd29b", "#fdf8ec")
_VIRIDIS = ("#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#dde318")  # Without its palest end
_DARK_BELOW = 0.42


def shades(csg: np.ndarray, ramp: tuple[str, ...] = RAMP) -> np.ndarray:
    """uint8 [...,3]. NaN is grey."""
    colours = np.array([list(bytes.fromhex(colour[1:])) for colour in (*ramp, MISSING)])
    channels = [np.interp(csg, np.linspace(0, 1, len(ramp)), stops) for stops in colours[:-1].T]
    return np.where(np.isnan(csg)[..., None], colours[-1], np.stack(channels, -1)).round().astype(np.uint8)


def shade(csg: float, ramp: tuple[str, ...] = RAMP) -> str:
    return "#" + shades(np.array(csg), ramp).tobytes().hex()


def of_class(place: float) -> str:
    """From 0 to 1, in a ramp that is not taken for that of CSG."""
    return shade(place, _VIRIDIS)


def ink_on(csg: float) -> str:
    """The colour for text on that score's shade."""
    return "#ffffff" if csg < _DARK_BELOW else "#000000"
