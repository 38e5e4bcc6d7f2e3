"""The descent in plain PyTorch, with dense matrices: the reference that both kernels are tested against."""

import torch
from torch import Tensor

from csg_torch.neighbors.points import within
from csg_torch.tsne.affinities import Graph
from csg_torch.tsne.phase import GAIN_FALL, GAIN_RISE, LEAST_GAIN, Phase, learning_rates


def dense_affinities(graph: Graph, lengths: Tensor) -> Tensor:
    """P as [B,N,N]."""
    rows = len(graph.starts) - 1
    width = rows // len(lengths)
    row = torch.repeat_interleave(graph.starts.diff())
    dense = graph.weights.new_zeros(rows, width)
    dense.index_put_((row, graph.columns[: len(row)].long()), graph.weights[: len(row)], accumulate=True)
    return dense.view(-1, width, width) / (2 * lengths[:, None, None])


def gradient(y: Tensor, p: Tensor, lengths: Tensor) -> Tensor:
    """dKL/dy_i = 4 sum_j (p_ij - w_ij / Z) w_ij (y_i - y_j), with w_ij = 1 / (1 + |y_i - y_j|^2) and Z their sum."""
    real = within(lengths, y.shape[1])
    pairs = real[:, None] & real[..., None] & ~torch.eye(y.shape[1], dtype=torch.bool, device=y.device)
    offsets = y[:, :, None] - y[:, None]
    w = pairs / (1 + offsets.square().sum(3))
    return 4 * (((p - w / w.sum((1, 2), keepdim=True)) * w)[..., None] * offsets).sum(2)


def descend(y: Tensor, graph: Graph, lengths: Tensor, phase: Phase) -> Tensor:
    p = phase.exaggeration * dense_affinities(graph, lengths)
    rate = learning_rates(lengths)[:, None, None]
    velocity, gain = torch.zeros_like(y), torch.ones_like(y)
    for _ in range(phase.steps):
        g = gradient(y, p, lengths)
        gain = torch.where(velocity * g < 0, gain + GAIN_RISE, gain * GAIN_FALL).clamp_min(LEAST_GAIN)
        velocity = phase.momentum * velocity - rate * gain * g
        y = y + velocity
    return y
