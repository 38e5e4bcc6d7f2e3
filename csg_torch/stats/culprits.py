"""How far each image is from the other side."""

import torch
from torch import Tensor

from csg_torch.neighbors.points import centred, first_where, take
from csg_torch.neighbors.search import nearest_to
from csg_torch.stats.sample import Sample

_NEAREST = 5


def image_scores(x: Tensor, sample: Sample, widths: tuple[int, int], tile_bytes: int) -> Tensor:
    """[B,N]: each point's mean distance to the 5 nearest on the other side.

    `widths` bound the number of points of each side.
    """
    x = centred(x, sample.lengths)
    scores = torch.zeros(x.shape[:2], dtype=torch.float64, device=x.device)
    sides = sample.sides
    for own, other in ((0, 1), (1, 0)):
        asked, known = first_where(sides[own], widths[own]), sides[other]
        found = nearest_to(
            take(x, asked), take(x, first_where(known, widths[other])), known.sum(1), _NEAREST, tile_bytes
        )
        means = found.distances.sqrt().nan_to_num(posinf=torch.nan).nanmean(2)
        scores += means.gather(1, (sides[own].cumsum(1) - 1).clamp_min(0)) * sides[own]
    return scores.float()
