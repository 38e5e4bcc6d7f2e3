"""What a recipe needs beside its images: the unit of length, and random draws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Context:
    generator: torch.Generator
    side: int  # Of the square images that the suite was published for. One of their pixels is a "cell".
    frost_photos: Sequence[Tensor] | None = None

    def scale(self, images: Tensor) -> float:
        """Pixels to a cell. It goes by area, so an image of any shape holds about as many cells."""
        return math.sqrt(images.shape[-2] * images.shape[-1]) / self.side

    def cells(self, images: Tensor) -> tuple[int, int]:
        """Rows and columns of cells. Patterns are drawn at this size, so their statistics hold at any resolution."""
        rows, columns = (min(max(round(size / self.scale(images)), 4), 8 * self.side) for size in images.shape[-2:])
        return rows, columns

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self._empty(shape, torch.float32).uniform_(low, high, generator=self.generator)

    def normal(self, mean: float, sigma: float, *shape: int) -> Tensor:
        return self._empty(shape, torch.float32).normal_(mean, sigma, generator=self.generator)

    def integers(self, low: int, high: int, *shape: int) -> Tensor:
        """From `low` up to, but without, `high`."""
        return self._empty(shape, torch.int64).random_(low, high, generator=self.generator)

    def signs(self, *shape: int) -> Tensor:
        return (2 * self.integers(0, 2, *shape) - 1).float()

    def bits(self, *shape: int) -> Tensor:
        """Uniform over all of int16. The CPU's generator is serial, so each draw is cut into four."""
        count = math.prod(shape)
        words = self._empty((-(-count // 4),), torch.int64).random_(-(2**63), None, generator=self.generator)
        return words.view(torch.int16)[:count].view(shape)

    def _empty(self, shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self.generator.device)
