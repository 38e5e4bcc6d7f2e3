"""Numba's decorator as every CPU kernel takes it."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Serial, without the GIL, and cached on disk wherever Numba finds a folder that it can write to."""
    options = {"nogil": True, "error_model": "numpy", **options}
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:  # A read-only package and a read-only home, as in a locked-down container
        return njit(function, **options)
