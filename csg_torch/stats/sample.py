"""A batch of two-sided samples, as positions in a pool of points."""

from typing import NamedTuple

import torch
from torch import Tensor

from csg_torch.neighbors.points import first_where, within


class Sample(NamedTuple):
    """The sides are shuffled together, so that neither wins ties and the first few of a side are a random draw."""

    rows: Tensor  # [B,N] in the pool
    is_target: Tensor  # [B,N]
    lengths: Tensor  # [B]

    @property
    def real(self) -> Tensor:
        return within(self.lengths, self.rows.shape[1])

    @property
    def sides(self) -> Tensor:
        """[2,B,N]: true for the reference's points, then for the target's."""
        return torch.stack([~self.is_target, self.is_target]) & self.real

    def tally(self, mask: Tensor | bool = True) -> Tensor:
        """[B,2]: how many points of each side are in the mask."""
        return (self.sides & mask).sum(2).T

    def first(self, count: Tensor | int) -> Tensor:
        """[B,N], true for the first `count` ([B,1] or a number) of each side."""
        sides = self.sides
        return (sides & (sides.cumsum(2) <= count)).any(0)

    def keep(self, mask: Tensor, width: int | None = None) -> "Sample":
        order = first_where(mask, width or mask.shape[1])
        return Sample(self.rows.gather(1, order), self.is_target.gather(1, order), mask.sum(1))

    def points(self, pool: Tensor) -> Tensor:
        return pool.index_select(0, self.rows.flatten()).unflatten(0, self.rows.shape)
