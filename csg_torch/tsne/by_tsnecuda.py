"""tsnecuda's interpolating t-SNE, set to the schedule of the built-in one."""

import threading

import numpy as np
import torch
from torch import Tensor

from csg_torch.extras import require
from csg_torch.neighbors.points import on_grid
from csg_torch.tsne.affinities import NEIGHBOR_COUNT
from csg_torch.tsne.one_by_one import lay_out_each
from csg_torch.tsne.phase import learning_rates
from csg_torch.tsne.schedule import PHASES
from csg_torch.tsne.start import pca_start

_GRADIENT_FACTOR = 4  # Which tsnecuda leaves out of the gradient
_running = threading.Lock()  # It ends the process if memory runs out, so only one call may hold any.


def lay_out(x: Tensor, lengths: Tensor, seed: int, tile_bytes: int) -> Tensor:
    """As `schedule.lay_out`, for x on a CUDA device."""
    tsnecuda = require("tsnecuda", "projection 'tsnecuda'")
    x = on_grid(x, lengths)
    starts = pca_start(x, lengths, seed).cpu().numpy()  # Its own start is seeded by the clock, whatever it is told.
    rates = learning_rates(lengths).tolist()
    early, late = PHASES

    def fit(problem: int, points: np.ndarray, perplexity: float) -> np.ndarray:
        model = tsnecuda.TSNE(
            perplexity=perplexity,
            num_neighbors=min(NEIGHBOR_COUNT + 1, len(points)),  # It counts the point itself.
            learning_rate=_GRADIENT_FACTOR * rates[problem],
            early_exaggeration=early.exaggeration,
            force_magnify_iters=early.steps,
            n_iter=early.steps + late.steps,
            pre_momentum=early.momentum,
            post_momentum=late.momentum,
            device=x.device.index,
        )
        return model.fit_transform(points, y=starts[problem, : len(points)])

    with _running, torch.cuda.device(x.device):  # It leaves its device as the current one.
        torch.cuda.empty_cache()  # It allocates outside PyTorch.
        return lay_out_each(fit, x, lengths)
