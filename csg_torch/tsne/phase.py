"""What the three implementations of the descent share."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from csg_torch.tsne.affinities import Graph

GAIN_RISE = 0.2
GAIN_FALL = 0.8
LEAST_GAIN = 0.01
FAR = 1e9  # Padding sits here: it exerts no force, and the square of its weight is still a normal float32.


class Phase(NamedTuple):
    """A run of steps that begins with no velocity and gains of 1."""

    steps: int
    exaggeration: float
    momentum: float


Descent = Callable[[Tensor, Graph, Tensor, Phase], Tensor]
"""(layout [B,N,2] float32, graph, lengths [B], phase) -> the layout after the phase. Its padding is undefined."""


def learning_rates(lengths: Tensor) -> Tensor:
    return (lengths.to(torch.float32) / 48).clamp_min(50)
