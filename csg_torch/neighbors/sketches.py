"""Short vectors whose inner products are upper bounds on those of wide points of bytes.

For any matrix P between 0 and I, a·x = a·Px + a·(I - P)x, and the second term is at most the product of the two
residuals' lengths. The bound is close when P keeps most of the queries, so it is made from their principal directions.
It holds whatever those turn out to be.
"""

import torch
from torch import Tensor

from csg_torch.neighbors.products import inner_products

DIRECTIONS = 64

_MOST_FITTED = 512
_RIDGE = 1e-4  # Keeps P well conditioned when the directions repeat each other
_MARGIN = 1e-4  # Of the product of two lengths. Rounding, in float32 and in the residuals, takes under a fifth of it.


def sketches(asked: Tensor, asked_norms: Tensor, x: Tensor, norms: Tensor) -> tuple[Tensor, Tensor]:
    """int8 [Q,D], [N,D] -> float32 [Q,S], [S,N], whose product is at least a·x - |x|²/2."""
    directions = _directions(asked[:: -(-len(asked) // _MOST_FITTED)])
    gram = _products(directions, directions).double()
    gram.diagonal().add_(_RIDGE * gram.diagonal().max() + 1)
    identity = torch.eye(len(gram), dtype=gram.dtype)
    whitening = torch.linalg.solve_triangular(torch.linalg.cholesky(gram), identity, upper=False)

    def sketch(points: Tensor, squares: Tensor, last: Tensor) -> Tensor:
        kept = whitening @ _products(directions, points).double()
        rest = (squares - torch.linalg.vecdot(kept, kept, dim=0)).clamp_min_(0).sqrt_()
        return torch.cat([kept.float(), torch.stack([rest, (_MARGIN * squares).sqrt(), last]).float()])

    return sketch(asked, asked_norms, torch.ones_like(asked_norms)).T, sketch(x, norms, norms * ((_MARGIN - 1) / 2))


def _directions(points: Tensor) -> Tensor:
    """int8 [DIRECTIONS,D], near the principal ones after one step of subspace iteration from some of the points."""
    overlaps = _products(points[:: max(len(points) // DIRECTIONS, 1)][:DIRECTIONS], points)
    directions = _products(_scaled_to_int8(torch.linalg.qr(overlaps.T.float()).Q.T), points.T)
    return _scaled_to_int8(directions.float())


def _scaled_to_int8(rows: Tensor) -> Tensor:
    return (rows * (127 / rows.abs().amax(1, keepdim=True).clamp_min(1e-30))).round_().to(torch.int8)


def _products(a: Tensor, b: Tensor) -> Tensor:
    return inner_products(a[None], b[None])[0]
