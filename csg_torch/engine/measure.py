"""Projection and metric under the settings, for comparisons and for `complexity` alike."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from csg_torch.errors import InputError
from csg_torch.metric.overlap import Votes, gather_votes, overlap_matrix, used_neighbors
from csg_torch.metric.spectrum import Spectrum, spectrum_of
from csg_torch.neighbors.choice import fastest_search, search_for
from csg_torch.neighbors.keys import MAX_POINTS
from csg_torch.neighbors.points import first_where, on_grid, take
from csg_torch.settings import DEFAULT_K, Settings
from csg_torch.tsne import by_sklearn, by_tsnecuda, schedule

_MOST_DIMENSIONS_BY_VOLUME = 3  # Above it, a few points would take all the weight.
_OTHER_PROJECTIONS = {"sklearn": by_sklearn.lay_out, "tsnecuda": by_tsnecuda.lay_out}


class Measured(NamedTuple):
    spectrum: Spectrum
    votes: Votes
    k: Tensor  # [B]
    layout: Tensor | None  # [B,Q,2], of the queries


def with_search_chosen(settings: Settings, features: Tensor, class_sizes: Sequence[int]) -> Settings:
    """Settles `auto` once for a run, by the classes of its largest problem, so that its results name one search."""
    if settings.neighbors != "auto":
        return settings
    if settings.projection != "none":  # The descent takes the time, and FAISS is slow in the plane.
        return replace(settings, neighbors="torch")
    sizes = [min(size, settings.max_per_set or size) for size in class_sizes]
    queries = sum(min(size, settings.samples or size) for size in sizes)
    return replace(settings, neighbors=fastest_search(features, sum(sizes), queries))


def require_within_limit(what: str, count: int, projection: str) -> None:
    if count > MAX_POINTS:
        raise InputError(f"{what} has {count:,} images, and a search takes {MAX_POINTS:,} at most. Set max_per_set.")
    if projection != "none" and count > schedule.MAX_POINTS:
        raise InputError(
            f"{what} has {count:,} images, and t-SNE takes {schedule.MAX_POINTS:,} at most. "
            "Set max_per_set, or projection='none'."
        )


def bytes_per_point(features: Tensor, settings: Settings) -> int:
    width = features.shape[-1]
    if settings.projection != "none":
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
    search = search_for(settings.neighbors)
    if settings.projection == "tsne":
        x = schedule.lay_out(x, lengths, settings.seed, tile_bytes, search)
    elif projected:
        x = _OTHER_PROJECTIONS[settings.projection](x, lengths, settings.seed, tile_bytes)
    most = min(settings.k or DEFAULT_K, x.shape[1] - 1)
    k = (lengths - 1 if settings.k else class_sizes // 3).clamp(1, most)
    queries = first_where(asked, most_queries)
    found = search(on_grid(x, lengths), lengths, most, tile_bytes, queries)
    used = used_neighbors(found, asked.sum(1), k)
    votes = gather_votes(x, labels, queries, found.indices, used, x.shape[2] <= _MOST_DIMENSIONS_BY_VOLUME, tile_bytes)
    return Measured(spectrum_of(overlap_matrix(votes, class_count)), votes, k, take(x, queries) if projected else None)
