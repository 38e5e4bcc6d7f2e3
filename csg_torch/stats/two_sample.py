"""One p-value for each block of features, and one for all of them."""

from collections.abc import Iterable

import torch
from torch import Tensor

from csg_torch.metric.overlap import used_neighbors
from csg_torch.neighbors.points import on_grid
from csg_torch.neighbors.search import nearest
from csg_torch.stats import mean_test
from csg_torch.stats.edge_count import edge_count_p, least_p
from csg_torch.stats.sample import Sample

_GRAPH_K = 10


def p_values(x: Tensor, sample: Sample, blocks: Iterable[slice], tile_bytes: int) -> Tensor:
    """[B,1+blocks], the whole first, for the features x [B,N,D] of a sample whose sides are equal in number."""
    lengths, is_target = sample.lengths, sample.is_target
    tests = []
    for block in blocks:
        points = on_grid(x[..., block], lengths)
        found = nearest(points, lengths, _GRAPH_K, tile_bytes)
        used = used_neighbors(found, lengths, (lengths // 4).clamp(1, _GRAPH_K))
        p = edge_count_p(found.indices, used, is_target, lengths, tile_bytes)
        # Among identical points the graph is only an accident of their order.
        alike = ((points == points[:, :1]).all(2) | ~sample.real).all(1)
        tests.append([p.masked_fill(alike, 1)])
        if points.shape[2] <= mean_test.MAX_DIMENSIONS:
            tests[-1].append(mean_test.mean_p(points, is_target, sample.real))
    groups = [[p for block in tests for p in block], *tests]
    return torch.stack([_simes(torch.stack(group, 1)) for group in groups], 1).maximum(least_p(lengths)[:, None])


def _simes(p: Tensor) -> Tensor:
    count = p.shape[1]
    return (p.sort(1).values * count / torch.arange(1, count + 1, device=p.device)).amin(1).clamp_max(1)
