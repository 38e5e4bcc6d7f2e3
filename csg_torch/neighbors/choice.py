"""From the `neighbors` setting to a search."""

import sys
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from csg_torch.extras import why_missing
from csg_torch.neighbors.faiss_search import propose_by_faiss
from csg_torch.neighbors.search import Neighbors, nearest
from csg_torch.neighbors.shortlist import nearest_by

# From benchmarks/neighbors.py. FAISS's float32 products win only where products are nearly all of the work.
_LEAST_POINTS, _LEAST_DIMENSIONS, _MOST_NEIGHBORS = 25_000, 256, 32


def search_for(name: str) -> Callable[..., Neighbors]:
    """With the signature of `nearest` and, on `on_grid` points, its results."""
    return partial(nearest_by, propose_by_faiss) if name == "faiss" else nearest


def fastest_search(features: Tensor, points: int, k: int) -> str:
    """For a problem of so many points like features [R,D]. Nothing has been measured on a GPU, so it keeps its own."""
    faiss_wins = (
        features.device.type == "cpu"
        and features.dtype != torch.uint8
        and points >= _LEAST_POINTS
        and features.shape[1] >= _LEAST_DIMENSIONS
        and k <= _MOST_NEIGHBORS
        and sys.platform == "linux"  # Elsewhere its OpenMP and PyTorch's can abort the process that loads both.
    )
    return "faiss" if faiss_wins and why_missing("faiss") is None else "torch"
