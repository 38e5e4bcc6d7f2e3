"""The search on the CPU: blocks of queries over all threads."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from csg_torch.neighbors import kernels_numba as kernels
from csg_torch.neighbors.kernels_numba import PANEL, SLACK
from csg_torch.neighbors.products import inner_products
from csg_torch.runtime.batching import slices
from csg_torch.runtime.threads import in_threads

_LEAST_ROWS = 128  # With fewer, a product waits for memory.
_PAIRS_A_TASK = 1 << 20


def least_keys(
    asked: Tensor, asked_norms: Tensor, x: Tensor, norms: Tensor, skipped: Tensor | None, k: int, tile_bytes: int
) -> Tensor:
    count, width, dimensions = x.shape
    padding = -width % PANEL
    used = [-(-length // PANEL) for length in norms.isfinite().cumsum(1).argmax(1).add(1).tolist()]
    own, theirs = asked_norms.contiguous().numpy(), F.pad(norms, (0, padding), value=torch.inf).numpy()
    skips = np.full(own.shape, -1) if skipped is None else skipped.contiguous().numpy()
    keys = np.empty((*asked.shape[:2], k + 1 + SLACK), np.int64)  # One more, for the point that is skipped

    if x.dtype == torch.float64:
        queries, panels = asked.contiguous().numpy(), x.new_zeros(count, (width + padding) // PANEL, dimensions, PANEL)
        whole = width // PANEL
        panels.mT[:, :whole] = x[:, : whole * PANEL].unflatten(1, (whole, PANEL))
        panels.mT[:, whole:, : width % PANEL] = x[:, None, whole * PANEL :]
        packed = panels.numpy()

        def by_points(task: tuple[int, slice]) -> None:
            b = task[0]
            parts = queries[task], own[task], packed[b, : used[b]], theirs[b], skips[task], keys[task]
            kernels.search_points(*parts, *kernels.workspace(k + 1))
            keys[task].sort()

        blocks = list(slices(asked.shape[1], 1, max(_PAIRS_A_TASK // width, _LEAST_ROWS)))
        in_threads(by_points, ((b, rows) for b in range(count) for rows in blocks))
        return torch.from_numpy(keys[..., :k])

    def by_products(tile: np.ndarray, first: tuple[int, int], task: tuple[int, slice]) -> None:
        b, rows = first[0] + task[0], slice(first[1] + task[1].start, first[1] + task[1].stop)
        parts = tile[task], own[b, rows], np.zeros_like(theirs[b]), theirs[b], skips[b, rows], keys[b, rows]
        kernels.search_products(*parts, *kernels.workspace(k + 1))
        keys[b, rows].sort()

    # Bytes are multiplied fastest by PyTorch.
    for problems in slices(count, 4 * width * asked.shape[1], tile_bytes):
        for rows in slices(asked.shape[1], 4 * width, max(tile_bytes, _LEAST_ROWS * 4 * width)):
            tile = inner_products(asked[problems, rows], x[problems]).numpy()
            tasks = [(b, part) for b in range(len(tile)) for part in slices(tile.shape[1], width, _PAIRS_A_TASK)]
            in_threads(partial(by_products, tile, (problems.start, rows.start)), tasks)
    return torch.from_numpy(keys[..., :k])
