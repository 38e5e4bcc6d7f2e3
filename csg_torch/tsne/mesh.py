"""Repulsion through a mesh, for one very large problem on the CPU: smooth particle-mesh Ewald's method.

Points are spread on a grid by cubic B-splines, and one convolution gives the potential sum_j w_ij everywhere. Its sum
over the points is Z, and half of its gradient is minus the repulsion.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft

from csg_torch.runtime.compiling import inlined, kernel

_COARSEST = 0.3  # In units of the layout. The forces are then right to 1%; at 0.4, the final KL is 2% worse.
_LEAST_CELLS = 48
_MARGIN = 12  # Cells, for the splines' reach and their ringing
_LARGEST_SIDE = 4096
_PAIRS_A_CELL = 100  # What a cell of the padded grid costs, in pairs of the exact sum


def repel(planes: np.ndarray, n: int, pushes: np.ndarray, threads: int) -> float | None:
    """As `kernels.repel` for all rows. None if the layout is so wide that the exact sum is faster."""
    points = planes.reshape(2, -1)[:, :n]
    low = points.min(1)
    span = max(float((points.max(1) - low).max()), 1e-12)
    # Few distinct grids are used, so that their kernels can be kept.
    spacing = _COARSEST * 2.0 ** min(math.floor(math.log2(span / _LEAST_CELLS / _COARSEST)), 0)
    side = fft.next_fast_len(-(-2 * (int(span / spacing) + _MARGIN) // 32), real=True) * 32
    if side > _LARGEST_SIDE or side**2 * _PAIRS_A_CELL > n**2 / 2:
        return None
    spectrum, floor = _kernel(side, spacing)
    origin, used = (float(low[0]), float(low[1])), side // 2
    charges = np.zeros((used, side), np.float32)
    _spread(planes, n, origin, spacing, charges)
    # Half of the rows are empty on the way in, and unread on the way out.
    waves = fft.fft(fft.rfft(charges, workers=threads), side, 0, workers=threads)
    waves *= spectrum
    potential = fft.irfft(fft.ifft(waves, axis=0, overwrite_x=True, workers=threads)[:used], workers=threads)
    return _gather(planes, n, origin, spacing, np.ascontiguousarray(potential), pushes) + n * n * floor - n


@lru_cache(maxsize=2)
def _kernel(side: int, spacing: float) -> tuple[np.ndarray, float]:
    """The spectrum of w less its least value, which would drown a tiny layout's forces; and that value."""
    offsets = np.square(fft.fftfreq(side, 1 / (side * spacing)))
    squares, furthest = offsets[:, None] + offsets, 2 * offsets.max()
    spectrum = fft.rfft2((furthest - squares) / ((1 + squares) * (1 + furthest))).real
    blur = np.square((2 + np.cos(2 * np.pi * fft.fftfreq(side))) / 3)  # Of spreading, and then of gathering
    return (spectrum / blur[:, None] / blur[: side // 2 + 1]).astype(np.float32), float(1 / (1 + furthest))


@inlined
def _spline(place: float) -> Any:
    """The first of four cells, their weights, and the weights' slopes."""
    cell = int(place)
    t = place - cell
    u = 1 - t
    weights = u**3 / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - u * u * (1 - u / 2), t**3 / 6
    return cell, weights, (-u * u / 2, t * (1.5 * t - 2), u * (2 - 1.5 * u), t * t / 2)


@kernel
def _spread(planes: np.ndarray, n: int, origin: tuple[float, float], spacing: float, charges: np.ndarray) -> None:
    m = len(planes) // 2
    for i in range(n):
        row, down, _ = _spline((planes[i] - origin[0]) / spacing)
        column, across, _ = _spline((planes[m + i] - origin[1]) / spacing)
        for a in range(4):
            for b in range(4):
                charges[row + a, column + b] += down[a] * across[b]


@kernel
def _gather(
    planes: np.ndarray, n: int, origin: tuple[float, float], spacing: float, potential: np.ndarray, pushes: np.ndarray
) -> float:
    m, total = len(planes) // 2, 0.0
    for i in range(n):
        row, down, down_slopes = _spline((planes[i] - origin[0]) / spacing)
        column, across, across_slopes = _spline((planes[m + i] - origin[1]) / spacing)
        x = y = 0.0
        for a in range(4):
            value = slope = 0.0
            for b in range(4):
                value += across[b] * potential[row + a, column + b]
                slope += across_slopes[b] * potential[row + a, column + b]
            total += down[a] * value
            x += down_slopes[a] * value
            y += down[a] * slope
        pushes[i], pushes[m + i] = x / (2 * spacing), y / (2 * spacing)
    return total
