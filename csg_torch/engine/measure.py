"""Projection and metric under the settings, for comparisons and for `complexity` alike."""

from typing import NamedTuple

from torch import Tensor

from csg_torch.metric.overlap import Votes, gather_votes, overlap_matrix, used_neighbors
from csg_torch.metric.spectrum import Spectrum, spectrum_of
from csg_torch.neighbors.points import first_where, on_grid, take
from csg_torch.neighbors.search import nearest
from csg_torch.settings import DEFAULT_K, Settings
from csg_torch.tsne import schedule

_MOST_DIMENSIONS_BY_VOLUME = 3  # Above it, a few points would take all the weight.


class Measured(NamedTuple):
    spectrum: Spectrum
    votes: Votes
    k: Tensor  # [B]
    layout: Tensor | None  # [B,Q,2], of the queries


def bytes_per_point(features: Tensor, settings: Settings) -> int:
    width = features.shape[-1]
    if settings.projection == "tsne":
        return schedule.bytes_per_point(width)
    return width * (4 if features.element_size() == 1 else 24) + 64 * (settings.k or DEFAULT_K)


def measure(
    x: Tensor,
    labels: Tensor,
    lengths: Tensor,
    asked: Tensor,
    *,
    most_queries: int,
    class_count: int,
    class_sizes: Tensor,
    settings: Settings,
    tile_bytes: int,
) -> Measured:
    """x [B,N,D]; labels [B,N]; asked [B,N] is true for the queries. k adapts to class_sizes [B] unless it is set."""
    projected = settings.projection != "none"
    if projected:
        x = schedule.lay_out(x, lengths, settings.seed, tile_bytes)
    most = min(settings.k or DEFAULT_K, x.shape[1] - 1)
    k = (lengths - 1 if settings.k else class_sizes // 3).clamp(1, most)
    queries = first_where(asked, most_queries)
    found = nearest(on_grid(x, lengths), lengths, most, tile_bytes, queries)
    used = used_neighbors(found, asked.sum(1), k)
    votes = gather_votes(x, labels, queries, found.indices, used, x.shape[2] <= _MOST_DIMENSIONS_BY_VOLUME, tile_bytes)
    return Measured(spectrum_of(overlap_matrix(votes, class_count)), votes, k, take(x, queries) if projected else None)
