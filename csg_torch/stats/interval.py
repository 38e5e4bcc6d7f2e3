"""The standard error of a two-sided CSG over redraws of the same sizes.

The factors were fitted to the spread of real redraws; `benchmarks/verdicts.py` checks them on other corruptions.
"""

import torch
from torch import Tensor

from csg_torch.metric.overlap import Votes

_SHARED_NEIGHBORS = 1.5  # Votes vary more than independent ones would, because queries share neighbours.
_MOVING_BOUNDARY = 0.3  # The line between the sides moves with the draw.
_TSNE_JITTER = 0.7  # t-SNE moves whole clusters across that line.
_UNSEEN = 0.3  # Even sides that look disjoint may meet in another draw.


def standard_error(csg: Tensor, votes: Votes, projected: bool) -> Tensor:
    """[B]"""
    shares = (votes.neighbor_labels * votes.used).sum(2) / votes.used.sum(2).clamp_min(1).double()
    weights = votes.weights(2) * torch.stack([votes.query_labels == 0, votes.query_labels == 1])
    weights = weights / weights.sum(2, keepdim=True)
    offsets = shares - (weights * shares).sum(2, keepdim=True)
    independent = (weights * offsets).square().sum((0, 2))
    scarcity = weights.square().sum((0, 2))  # 1/n + 1/m, for equal weights
    boundary = (_MOVING_BOUNDARY + _TSNE_JITTER * projected) * csg * (1 - csg) * scarcity
    return (_SHARED_NEIGHBORS * independent + boundary + _UNSEEN * scarcity**2).sqrt()
