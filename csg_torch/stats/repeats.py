"""Keeping one image of each group of repeats, near-repeats and copies on the two sides.

Groups are found without regard to side. Images that are linked by chance then cost a little power, but cannot make
the sides look different.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from csg_torch.neighbors.points import centred, on_grid, take
from csg_torch.neighbors.search import nearest
from csg_torch.stats.sample import Sample

_FAR_RANK = 96  # Bursts of up to half as many frames are found.
_WIDEST_RATIO = 0.4  # Of the distance at that rank
# Where repeats are plainly the rule, a missed one invents shift, so reach further and allow more links by chance.
_RIFE, _RATIO_IF_RIFE, _CHANCE_FACTOR_IF_RIFE = 0.3, 0.6, 10
_MANY = 10
_FROZEN_SHARE = 0.2
_FOREIGN_RADIUS = 1.5
# The most links that an independent image may be expected to have. Fingerprints have so many dimensions that far
# fewer arise; features, which stand in for them where there are no images, may have two.
_CHANCE_LINKS_OF_IMAGES, _CHANCE_LINKS_OF_FEATURES = 0.2, 0.002


class Thinned(NamedTuple):
    """Masks [B,N]."""

    kept: Tensor
    shared: Tensor  # In a group that has images on both sides
    massed: Tensor  # Repeats that are kept, because they are what their side looks like


def thin(fingerprints: Tensor, features: Tensor, sample: Sample, blank: Tensor | None, tile_bytes: int) -> Thinned:
    """`blank` [B,N] is true for images of one flat colour. It is None where features stand in for fingerprints."""
    group = groups_of(fingerprints, sample.lengths, blank is None, tile_bytes)
    sides, real = sample.sides, sample.real
    position = torch.arange(group.shape[1], device=group.device).expand_as(group)
    sizes = torch.stack(
        [torch.zeros_like(group).scatter_add_(1, group, side.long()).gather(1, group) for side in sides]
    )
    shared = (sizes > 0).all(0) & real
    # Groups on both sides are dealt to the sides in turn.
    turn = (shared & (group == position)).cumsum(1).gather(1, group) % 2 == 1
    eligible = real & (~shared | (sample.is_target == turn))
    last = group.shape[1]
    first = torch.full_like(group, last).scatter_reduce_(1, group, position.masked_fill(~eligible, last), "amin")

    # A run of black frames or a frozen picture is a shift, where some copies of an ordinary image are not.
    firsts = first.gather(1, group) == position
    own_size, side_size = (sizes * sides).sum(0), sides.sum(2, keepdim=True)
    rest_is_distinct = 2 * (sides & (firsts | shared)).sum(2, keepdim=True) >= side_size - sizes
    frozen = (sizes >= _MANY) & (sizes > _FROZEN_SHARE * side_size) & rest_is_distinct
    massed = (frozen | (2 * sizes > side_size)).any(0) | ((own_size >= _MANY) & _foreign(features, sample))
    if blank is not None:
        massed |= blank & ((blank & real).sum(1, keepdim=True) >= _MANY)
    massed &= real
    return Thinned(firsts | massed, shared & ~massed, massed)


def groups_of(fingerprints: Tensor, lengths: Tensor, are_features: bool, tile_bytes: int) -> Tensor:
    """[B,N]: the first point of each point's group."""
    chance = _CHANCE_LINKS_OF_FEATURES if are_features else _CHANCE_LINKS_OF_IMAGES
    distances, indices = nearest(on_grid(fingerprints, lengths), lengths, _FAR_RANK, tile_bytes)
    position = torch.arange(indices.shape[1], device=indices.device).expand(indices.shape[:2])
    half_rank = (lengths // 6).clamp(2, _FAR_RANK // 2)[:, None, None].expand(-1, indices.shape[1], 1)
    near, far = (distances.gather(2, rank - 1)[..., 0] for rank in (half_rank, 2 * half_rank))
    # How distance grows with rank tells how near a neighbour can be by chance: very near, in few dimensions.
    growth = (far / near).masked_fill(position >= lengths[:, None], math.nan).nan_to_num(math.nan, math.nan)
    growth = growth.nanmedian(1, keepdim=True).values.nan_to_num(1.0)

    def reach_of(links: float, widest: float) -> Tensor:
        return far * (growth ** (links / (2 * half_rank[:, :1, 0].double())).log2()).clamp_max(widest**2)

    reach = reach_of(chance, _WIDEST_RATIO)
    repeated = ((distances[..., 0] <= reach) & (position < lengths[:, None])).sum(1)
    rife = (repeated > _RIFE * lengths)[:, None]
    reach = torch.where(rife, reach_of(chance * _CHANCE_FACTOR_IF_RIFE, _RATIO_IF_RIFE), reach)
    linked = (distances <= torch.minimum(reach[..., None], take(reach, indices))) & distances.isfinite()
    group = torch.where(linked, indices, position[..., None]).amin(2).minimum(position)
    for _ in range(indices.shape[1].bit_length()):
        group = group.gather(1, group)
    return group


def _foreign(features: Tensor, sample: Sample) -> Tensor:
    """[B,N], true for points well outside the ball that holds nearly all of the other side."""
    x = centred(features, sample.lengths).float()
    foreign = torch.zeros_like(sample.is_target)
    for side in sample.sides:
        count = side.sum(1, keepdim=True)
        radii = (x - side[:, None].float() @ x / count[..., None]).norm(dim=2)
        usual = (radii * side).sort(1, descending=True).values.gather(1, count // 10)
        foreign |= ~side & (radii > _FOREIGN_RADIUS * usual)
    return foreign
