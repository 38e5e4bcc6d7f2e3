"""What other libraries' t-SNEs share: they take one problem a call, as an array on the host."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from csg_torch.tsne.affinities import PERPLEXITY


def lay_out_each(fit: Callable[[int, np.ndarray, float], np.ndarray], x: Tensor, lengths: Tensor) -> Tensor:
    """x [B,N,D] `on_grid` -> [B,N,2] float32, by fit(problem, points [n,D] float32 within ±1, perplexity) -> [n,2]."""
    layouts = np.zeros((*x.shape[:2], 2), np.float32)
    for problem, length in enumerate(lengths.tolist()):
        points = x[problem, :length].float().cpu().numpy()
        if (points == points[:1]).all():  # Both libraries would divide by their spread.
            continue
        perplexity = min(PERPLEXITY, max((length - 1) / 3, 1))
        layouts[problem, :length] = fit(problem, points / np.abs(points).max(), perplexity)
    if not np.isfinite(layouts).all():
        raise RuntimeError("The projection diverged. Use projection='tsne'.")
    return torch.from_numpy(layouts).to(x.device)
