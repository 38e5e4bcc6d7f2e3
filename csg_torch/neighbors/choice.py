"""From the `neighbors` setting to a search."""

import sys
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from csg_torch.extras import why_missing
from csg_torch.neighbors.faiss_search import propose_by_faiss
from csg_torch.neighbors.rough import propose_by_products
from csg_torch.neighbors.search import Neighbors, nearest
from csg_torch.neighbors.shortlist import SPARE, nearest_by

# From benchmarks/neighbors.py
_SHORTLIST_DIMENSIONS, _SHORTLIST_POINTS_A_NEIGHBOR = 256, 256
_FAISS_DIMENSIONS, _FAISS_POINTS = 256, 10_000
_FAISS_QUERY_VALUES = 128_000  # With fewer, FAISS leaves out BLAS.


def search_for(name: str) -> Callable[..., Neighbors]:
    """With the signature of `nearest` and, on `on_grid` points, its results."""
    return partial(nearest_by, propose_by_faiss) if name == "faiss" else built_in_search


def built_in_search(x: Tensor, lengths: Tensor, k: int, tile_bytes: int, queries: Tensor | None = None) -> Neighbors:
    if _suits_a_shortlist(x, k):
        return nearest_by(partial(propose_by_products, tile_bytes=tile_bytes), x, lengths, k, tile_bytes, queries)
    return nearest(x, lengths, k, tile_bytes, queries)


def _suits_a_shortlist(x: Tensor, k: int) -> bool:
    """Where products are most of the work. A GPU takes a whole batch at once, and bytes have faster products."""
    return (
        x.device.type == "cpu"
        and x.is_floating_point()
        and x.shape[2] >= _SHORTLIST_DIMENSIONS
        and x.shape[1] >= _SHORTLIST_POINTS_A_NEIGHBOR * (k + SPARE)
    )


def fastest_search(features: Tensor, points: int, queries: int) -> str:
    """For a problem of so many points like features [R,D]. Nothing has been measured on a GPU, so it keeps its own."""
    faiss_wins = (
        features.device.type == "cpu"
        and features.dtype != torch.uint8
        and points >= _FAISS_POINTS
        and features.shape[1] >= _FAISS_DIMENSIONS
        and queries * features.shape[1] >= _FAISS_QUERY_VALUES
        and sys.platform == "linux"  # Elsewhere its OpenMP and PyTorch's can abort the process that loads both.
    )
    return "faiss" if faiss_wins and why_missing("faiss") is None else "torch"
