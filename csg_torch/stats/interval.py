"""The standard error of a two-sided CSG."""

import torch
from torch import Tensor

from csg_torch.metric.overlap import Votes


def error_terms(votes: Votes) -> Tensor:
    """[B,2]: the variance of CSG if the queries' votes were independent, and the sum of their squared weights."""
    shares = (votes.neighbor_labels * votes.used).sum(2) / votes.used.sum(2).clamp_min(1).double()
    weights = votes.weights(2) * torch.stack([votes.query_labels == 0, votes.query_labels == 1])
    weights = weights / weights.sum(2, keepdim=True)
    offsets = shares - (weights * shares).sum(2, keepdim=True)
    return torch.stack([(weights * offsets).square().sum((0, 2)), weights.square().sum((0, 2))], 1)


def standard_error(csg: Tensor, votes: Votes, projected: bool) -> Tensor:
    terms = error_terms(votes)
    return (terms[:, 0] * 2 + terms[:, 1] * 0.01).sqrt()
