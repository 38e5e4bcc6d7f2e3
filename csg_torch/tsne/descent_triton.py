"""The descent on CUDA: two Triton kernels a step, over every problem of the batch at once.

A problem's loops depend on its own length alone, so its bits are the same in any batch. Sizes are never specialised,
so the kernels compile once.
"""

from contextlib import nullcontext

import torch
import triton
import triton.language as tl
from torch import Tensor

from csg_torch.neighbors.points import within
from csg_torch.tsne import phase as constants
from csg_torch.tsne.affinities import EDGE_ALIGNMENT, Graph
from csg_torch.tsne.phase import FAR, Phase, learning_rates

_REPEL_ROWS = tl.constexpr(128)  # Four rows a thread, in one warp
_UNROLL = tl.constexpr(8)
_MOVE_ROWS = tl.constexpr(32)
_EDGES = tl.constexpr(EDGE_ALIGNMENT)
_GAIN_RISE = tl.constexpr(constants.GAIN_RISE)
_GAIN_FALL = tl.constexpr(constants.GAIN_FALL)
_LEAST_GAIN = tl.constexpr(constants.LEAST_GAIN)


@triton.jit
def _weight(dx: tl.tensor, dy: tl.tensor, NATIVE: tl.constexpr) -> tl.tensor:
    x = dy * dy + (dx * dx + 1.0)
    if NATIVE:
        return tl.inline_asm_elementwise("rcp.approx.ftz.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1)
    else:
        return 1.0 / x


@triton.jit
def _push(
    layout: tl.tensor,
    i: tl.tensor,
    x: tl.tensor,
    y: tl.tensor,
    fx: tl.tensor,
    fy: tl.tensor,
    z: tl.tensor,
    begin: tl.tensor,
    end: tl.tensor,
    SKIP_SELF: tl.constexpr,
    NATIVE: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    for first in range(begin, end, _UNROLL):
        column = layout + 2 * first
        for u in tl.static_range(_UNROLL):
            dx = x - tl.load(column + 2 * u)
            dy = y - tl.load(column + 2 * u + 1)
            w = _weight(dx, dy, NATIVE)
            if SKIP_SELF:
                w = tl.where(i == first + u, 0.0, w)
            z += w
            w *= w
            fx += w * dx
            fy += w * dy
    return fx, fy, z


@triton.jit(do_not_specialize=["stride", "blocks"])
def repel(
    layout: tl.tensor,
    lengths: tl.tensor,
    pushes: tl.tensor,
    shares: tl.tensor,
    stride: tl.tensor,
    blocks: tl.tensor,
    NATIVE: tl.constexpr,
) -> None:
    """pushes_i = sum_j w_ij^2 (y_i - y_j) for one block of rows, and the block's share of Z."""
    b = (tl.program_id(0) // blocks).to(tl.int64)
    begin = tl.program_id(0) % blocks * _REPEL_ROWS
    n = tl.load(lengths + b)
    if begin < n:
        i = begin + tl.arange(0, _REPEL_ROWS)
        real = i < n
        layout += b * stride * 2
        x = tl.load(layout + 2 * i, real, 0.0)
        y = tl.load(layout + 2 * i + 1, real, 0.0)
        zero = tl.zeros([_REPEL_ROWS], tl.float32)
        end = tl.minimum(begin + _REPEL_ROWS, n)
        fx, fy, z = _push(layout, i, x, y, zero, zero, zero, 0, begin, False, NATIVE)
        fx, fy, z = _push(layout, i, x, y, fx, fy, z, begin, end, True, NATIVE)
        fx, fy, z = _push(layout, i, x, y, fx, fy, z, end, n, False, NATIVE)
        tl.store(pushes + (b * stride + i) * 2, fx, real)
        tl.store(pushes + (b * stride + i) * 2 + 1, fy, real)
        tl.store(shares + tl.program_id(0), tl.sum(tl.where(real, z, 0.0)))


@triton.jit(do_not_specialize=["width", "stride", "blocks", "repel_blocks"])
def attract_and_move(
    layout: tl.tensor,
    moved: tl.tensor,
    lengths: tl.tensor,
    rates: tl.tensor,
    pushes: tl.tensor,
    shares: tl.tensor,
    velocities: tl.tensor,
    gains: tl.tensor,
    starts: tl.tensor,
    columns: tl.tensor,
    weights: tl.tensor,
    exaggeration: tl.tensor,
    momentum: tl.tensor,
    width: tl.tensor,
    stride: tl.tensor,
    blocks: tl.tensor,
    repel_blocks: tl.tensor,
    NATIVE: tl.constexpr,
) -> None:
    """Adds sum_j p_ij w_ij (y_i - y_j) to the gradient of one block of rows, and writes their next place to `moved`."""
    b = (tl.program_id(0) // blocks).to(tl.int64)
    begin = tl.program_id(0) % blocks * _MOVE_ROWS
    n = tl.load(lengths + b)
    if begin < n:
        i = begin + tl.arange(0, _MOVE_ROWS)
        real = i < n
        point = b * stride + i
        x = tl.load(layout + 2 * point, real, 0.0)
        y = tl.load(layout + 2 * point + 1, real, 0.0)
        first = tl.load(starts + b * width + i, real, 0)
        degree = (tl.load(starts + b * width + i + 1, real, 0) - first).to(tl.int32)
        pairs = (layout + b * stride * 2).to(tl.pointer_type(tl.int64))  # One load brings x and y.
        fx = tl.zeros([_MOVE_ROWS, _EDGES], tl.float32)
        fy = tl.zeros([_MOVE_ROWS, _EDGES], tl.float32)
        for done in range(0, tl.max(degree), _EDGES):
            rank = done + tl.arange(0, _EDGES)[None, :]
            listed = rank < degree[:, None]
            pair = tl.load(pairs + tl.load(columns + first[:, None] + rank, listed, 0))
            dx = x[:, None] - pair.to(tl.int32).to(tl.float32, bitcast=True)
            dy = y[:, None] - (pair >> 32).to(tl.int32).to(tl.float32, bitcast=True)
            w = tl.load(weights + first[:, None] + rank, listed, 0.0) * _weight(dx, dy, NATIVE)
            fx += w * dx
            fy += w * dy

        z = tl.zeros([32], tl.float32)
        share_count = (n + _REPEL_ROWS - 1) // _REPEL_ROWS
        for done in range(0, share_count, 32):
            share = done + tl.arange(0, 32)
            z += tl.load(shares + b * repel_blocks + share, share < share_count, 0.0)

        at = 2 * point[:, None] + tl.arange(0, 2)[None, :]
        mask = real[:, None]
        pull = tl.join(tl.sum(fx, 1), tl.sum(fy, 1))
        g = pull * (2.0 * exaggeration / n) - tl.load(pushes + at, mask, 0.0) * (4.0 / tl.sum(z))
        velocity = tl.load(velocities + at, mask, 0.0)
        gain = tl.load(gains + at, mask, 1.0)
        gain = tl.maximum(tl.where(velocity * g < 0, gain + _GAIN_RISE, gain * _GAIN_FALL), _LEAST_GAIN)
        velocity = momentum * velocity - tl.load(rates + b) * gain * g
        tl.store(velocities + at, velocity, mask)
        tl.store(gains + at, gain, mask)
        tl.store(moved + at, tl.load(layout + at, mask, 0.0) + velocity, mask)


def descend(y: Tensor, graph: Graph, lengths: Tensor, phase: Phase) -> Tensor:
    count, width, _ = y.shape
    # The unrolled loop reads past a problem's end, where it must find points that are FAR away.
    stride = triton.cdiv(width, _UNROLL.value) * _UNROLL.value
    layout = torch.nn.functional.pad(y, (0, 0, 0, stride - width)).masked_fill(~within(lengths, stride)[..., None], FAR)
    layout = layout.contiguous()
    moved, pushes = layout.clone(), torch.empty_like(layout)
    velocities, gains = torch.zeros_like(layout), torch.ones_like(layout)
    rates, lengths = learning_rates(lengths), lengths.to(torch.int32, copy=True)
    repel_blocks, blocks = triton.cdiv(width, _REPEL_ROWS.value), triton.cdiv(width, _MOVE_ROWS.value)
    shares = layout.new_empty(count, repel_blocks)
    state = lengths, rates, pushes, shares, velocities, gains, *graph
    scalars = float(phase.exaggeration), float(phase.momentum), width, stride, blocks, repel_blocks
    # Triton launches on the current device, whichever holds the tensors. Its interpreter takes CPU tensors.
    with torch.cuda.device(y.device) if y.is_cuda else nullcontext():
        for _ in range(phase.steps):
            repel[(count * repel_blocks,)](
                layout, lengths, pushes, shares, stride, repel_blocks, y.is_cuda, num_warps=1
            )
            attract_and_move[(count * blocks,)](layout, moved, *state, *scalars, y.is_cuda, num_warps=2)
            layout, moved = moved, layout
    return layout[:, :width]
