"""Cutting work into batches that fit a memory budget."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

from csg_torch.runtime.devices import Budget

Result = TypeVar("Result")

_SMALLEST_TILE_BYTES = 1 << 20


def run_in_batches(
    costs: Sequence[int], budget: Budget, run: Callable[[list[int], Budget], Result]
) -> Iterator[tuple[list[int], Result]]:
    """Call `run` on the positions of problems of like size, largest first, with smaller batches if memory runs out.

    `costs` are bytes. A batch is padded to its largest problem, and a problem over the budget runs alone.
    """
    waiting = sorted(range(len(costs)), key=lambda position: -costs[position])
    while waiting:
        largest = max(costs[waiting[0]], 1)
        batch = [position for position in waiting[: max(1, budget.batch // largest)] if 2 * costs[position] >= largest]
        try:
            result = run(batch, budget)
        except (RuntimeError, MemoryError) as error:
            if not _is_out_of_memory(error) or (len(batch) == 1 and budget.tile <= _SMALLEST_TILE_BYTES):
                raise
            budget = Budget(largest * len(batch) // 2, budget.tile // 2)
            continue
        del waiting[: len(batch)]
        yield batch, result


def _is_out_of_memory(error: Exception) -> bool:
    # PyTorch's CPU allocator raises a plain RuntimeError.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "DefaultCPUAllocator" in str(error)


def slices(count: int, bytes_each: int, tile_bytes: int) -> Iterator[slice]:
    """Consecutive slices of `count` items, each within `tile_bytes` or else of one item."""
    step = max(1, tile_bytes // max(bytes_each, 1))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
