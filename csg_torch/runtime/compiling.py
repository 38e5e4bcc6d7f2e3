"""Numba's decorators as every CPU kernel takes them."""

from collections.abc import Callable
from typing import Any

from numba import njit

# Kernels allocate nothing, so they can do without the atomic counting of references to each array that is passed.
_OPTIONS = {"error_model": "numpy", "_nrt": False}

inlined = njit(forceinline=True, **_OPTIONS)


def kernel(function: Callable[..., Any]) -> Any:
    """Serial, without the GIL, and cached on disk wherever Numba finds a folder that it can write to."""
    try:
        return njit(function, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError:  # A read-only package and a read-only home, as in a locked-down container
        return njit(function, nogil=True, **_OPTIONS)
