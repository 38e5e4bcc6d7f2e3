"""scikit-learn's Barnes–Hut t-SNE, the baseline, with its own defaults."""

import numpy as np
from torch import Tensor

from csg_torch.neighbors.points import on_grid
from csg_torch.seeds import stable_seed
from csg_torch.tsne.one_by_one import lay_out_each


def lay_out(x: Tensor, lengths: Tensor, seed: int, tile_bytes: int) -> Tensor:
    """As `schedule.lay_out`."""
    from sklearn.manifold import TSNE

    start = "pca" if x.shape[2] > 1 else "random"
    state = stable_seed(seed, "t-SNE start") % 2**32

    def fit(_: int, points: np.ndarray, perplexity: float) -> np.ndarray:
        return TSNE(perplexity=perplexity, init=start, random_state=state).fit_transform(points)

    return lay_out_each(fit, on_grid(x, lengths), lengths)
