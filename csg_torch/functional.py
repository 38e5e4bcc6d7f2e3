"""The two batched stages as functions of tensors. Results stay on the input's device."""

from typing import Any, Literal

import torch
from torch import Tensor

from csg_torch.errors import InputError, require_choice
from csg_torch.metric.eigenvalues import require_eigensolver
from csg_torch.metric.overlap import gather_votes, overlap_matrix, used_neighbors
from csg_torch.metric.spectrum import MAX_CLASSES, Spectrum, spectrum_of
from csg_torch.neighbors import search
from csg_torch.neighbors.points import centred, first_where, within
from csg_torch.runtime.batching import run_in_batches
from csg_torch.runtime.devices import Budget, pick_device
from csg_torch.runtime.flags import fixed_flags
from csg_torch.runtime.tensors import as_tensor
from csg_torch.settings import checked_bytes, checked_integer
from csg_torch.tsne import schedule

__all__ = ["Spectrum", "csg", "tsne"]


@fixed_flags()
def tsne(x: Any, *, lengths: Any = None, seed: int = 0, max_memory: int | str | None = None) -> Tensor:
    """t-SNE of each problem: [B,N,D] -> [B,N,2] in float32.

    Problem b is the first `lengths[b]` points of `x[b]`; the rest are ignored and come back as zeros.
    """
    points, sizes = _checked_points(x, lengths, schedule.MAX_POINTS)
    seed = checked_integer("seed", seed)
    layouts = points.new_zeros(*points.shape[:2], 2, dtype=torch.float32)

    def run(batch: list[int], budget: Budget) -> None:
        width = sizes[batch[0]]
        counts = torch.tensor([sizes[b] for b in batch], device=points.device)
        layouts[batch, :width] = schedule.lay_out(points[batch, :width], counts, seed, budget.tile)

    costs = [size * schedule.bytes_per_point(points.shape[2]) for size in sizes]
    for _ in run_in_batches(costs, Budget.of(points.device, checked_bytes(max_memory)), run):
        pass
    return layouts


@fixed_flags()
def csg(
    x: Any,
    labels: Any,
    k: int = 20,
    *,
    lengths: Any = None,
    queries: Any = None,
    weights: Literal["volume", "equal"] = "volume",
    eigensolver: Literal["auto", "torch", "cupy"] = "auto",
    max_memory: int | str | None = None,
) -> Spectrum:
    """The CSG of each problem, from points [B,N,D] and integer labels [B,N].

    The K classes are the labels found in the batch, in ascending order. `queries` [B,N] is true for the points whose
    neighbourhoods are counted (all, by default). Volume weights are the published metric; above three dimensions a few
    points take all the weight, and equal weights are steadier.
    """
    points, sizes = _checked_points(x, lengths, search.MAX_POINTS)
    k = checked_integer("k", k, least=1)
    require_choice("weights", weights, ("volume", "equal"))
    require_eigensolver(eigensolver, points.device)
    counts = torch.tensor(sizes, device=points.device)
    real = within(counts, points.shape[1])
    codes, class_count = _class_codes(_per_point("labels", labels, points), real)
    asked = real if queries is None else _checked_queries(_per_point("queries", queries, points), real, codes)
    query_counts = asked.sum(1)
    order = first_where(asked, int(query_counts.max()))

    def run(batch: list[int], budget: Budget) -> Spectrum:
        width = sizes[batch[0]]
        part, part_counts, part_queries = points[batch, :width], counts[batch], order[batch, :width]
        most = min(k, width - 1)
        found = search.nearest(centred(part, part_counts), part_counts, most, budget.tile, part_queries)
        used = used_neighbors(found, query_counts[batch], torch.full_like(part_counts, most))
        by_volume = weights == "volume"
        votes = gather_votes(part, codes[batch, :width], part_queries, found.indices, used, by_volume, budget.tile)
        return spectrum_of(overlap_matrix(votes, class_count), eigensolver)

    costs = [size * (16 * points.shape[2] + 64 * k) + 48 * class_count**2 for size in sizes]
    batches, parts = zip(*run_in_batches(costs, Budget.of(points.device, checked_bytes(max_memory)), run), strict=True)
    original = torch.tensor([b for batch in batches for b in batch], device=points.device).argsort()
    return Spectrum(*(torch.cat(field)[original] for field in zip(*parts, strict=True)))


def _checked_points(x: Any, lengths: Any, most: int) -> tuple[Tensor, list[int]]:
    points = as_tensor("x", x)
    pick_device(points.device)
    if points.ndim != 3 or points.numel() == 0:
        raise InputError(f"x must be [problems, points, dimensions] and not empty; its shape is {list(points.shape)}.")
    count, width, _ = points.shape
    sizes = [width] * count
    if lengths is not None:
        given = as_tensor("lengths", lengths)
        if given.shape != (count,) or given.is_floating_point():
            raise InputError(f"lengths must hold one integer for each of the {count} problems.")
        sizes = given.tolist()
    if min(sizes) < 2 or max(sizes) > min(width, most):
        raise InputError(
            f"Each problem needs 2 to {most:,} points, within x's {width}; "
            f"the lengths run from {min(sizes)} to {max(sizes)}."
        )
    if points.is_floating_point():
        largest = torch.maximum(points.amax(2), -points.amin(2)).double()
        if not (largest < 1e150)[within(torch.tensor(sizes, device=points.device), width)].all():
            raise InputError("x holds NaN, infinity, or a value too large to square.")
    return points, sizes


def _per_point(name: str, values: Any, points: Tensor) -> Tensor:
    tensor = as_tensor(name, values).to(points.device)
    if tensor.shape != points.shape[:2] or tensor.is_floating_point():
        raise InputError(
            f"{name} must be integers or booleans of shape {list(points.shape[:2])}, "
            f"not {tensor.dtype} of shape {list(tensor.shape)}."
        )
    return tensor


def _class_codes(labels: Tensor, real: Tensor) -> tuple[Tensor, int]:
    classes, codes = torch.where(real, labels.long(), labels[:, :1].long()).unique(return_inverse=True)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"labels must hold 2 to {MAX_CLASSES:,} classes, not {len(classes):,}.")
    return codes, len(classes)


def _checked_queries(queries: Tensor, real: Tensor, codes: Tensor) -> Tensor:
    if queries.dtype != torch.bool:
        raise InputError("queries must be a boolean mask.")
    asked = queries & real
    tally = codes.new_zeros(len(codes), int(codes.max()) + 1)
    if ((tally.scatter_add(1, codes, real.long()) > 0) & (tally.scatter_add(1, codes, asked.long()) == 0)).any():
        raise InputError("queries must include a point of every class of each problem.")
    return asked
