"""From S to the score: Bray–Curtis similarity, the Laplacian's eigenvalues, and their cumulative gaps."""

from typing import NamedTuple

import torch
from torch import Tensor

from csg_torch.metric.eigenvalues import eigenvalues_of
from csg_torch.neighbors.points import within

MAX_CLASSES = 12_000  # Each K×K matrix then takes about 1 GB.


class Spectrum(NamedTuple):
    """All float64. A class that a problem lacks has zeros for its row and column, and adds a last eigenvalue of 0."""

    csg: Tensor  # [B]
    overlap: Tensor  # [B,K,K], S
    similarity: Tensor  # [B,K,K], W
    eigenvalues: Tensor  # [B,K], ascending


def laplacian(similarity: Tensor) -> Tensor:
    return torch.diag_embed(similarity.sum(2)) - similarity


def spectrum_of(overlap: Tensor, eigensolver: str = "auto") -> Spectrum:
    class_count = overlap.shape[1]
    present = overlap.sum(2) > 0
    # Rows of S sum to 1, so Bray–Curtis is half of their L1 distance.
    similarity = (1 - torch.cdist(overlap, overlap, p=1) / 2).clamp_min(0) * (present[:, None] & present[..., None])
    # A Laplacian's eigenvalues are at most K, so this sorts the absent classes last.
    matrix = laplacian(similarity) + torch.diag_embed(~present * (2 * class_count))
    eigenvalues = eigenvalues_of(matrix, eigensolver)
    sizes = present.sum(1)
    counted = within(sizes, class_count)
    eigenvalues = eigenvalues.clamp_min(0) * counted
    remaining = (sizes[:, None] - torch.arange(class_count - 1, device=overlap.device)).clamp_min(1)
    gradient = (eigenvalues.diff(dim=1) / remaining).cummax(1).values
    return Spectrum((gradient * counted[:, 1:]).sum(1), overlap, similarity, eigenvalues)
