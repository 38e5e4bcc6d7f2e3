"""The range that a source's pixel values are in, decided once, and their conversion to grey levels of 255."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from csg_torch.errors import InputError

_LARGEST = 1e18  # Its square still fits float32.
_SAMPLE = 100_000


@dataclass(frozen=True)
class Values:
    """Times `scale`, the values are grey levels. With no scale (normalised or physical values) they are kept."""

    scale: float | None = 1.0
    low: float = 0.0
    high: float = 255.0
    whole: bool = True  # Every level is an integer from 0 to 255.

    @property
    def level(self) -> float:
        """The size of one grey level in what `convert` returns."""
        return 1.0 if self.scale is not None else (self.high - self.low) / 255 or 1.0

    def convert(self, pixels: Tensor) -> Tensor:
        """uint8 wherever that loses nothing, so that the same pictures take the same path. Otherwise float32."""
        if self.scale is None:
            return pixels.float()
        if pixels.dtype == torch.uint8 and self.scale == 1:
            return pixels
        levels = pixels.float() * self.scale
        return levels.round_().to(torch.uint8) if self.whole else levels

    def __str__(self) -> str:
        if self.scale is None:
            return f"values from {self.low:.3g} to {self.high:.3g}"
        return f"values in 0–{255 / self.scale:.0f}"


def as_bytes(images: Tensor) -> Tensor:
    """Of images in grey levels."""
    return images if images.dtype == torch.uint8 else images.round().clamp_(0, 255).byte()


def as_features(items: Tensor) -> Tensor:
    """In a type that the stages take, and that loses nothing."""
    if items.dtype in (torch.uint8, torch.float32):
        return items
    return items.float() if items.element_size() < 4 else items.double()


def finite_range(what: str, piece: Tensor) -> tuple[float, float]:
    low, high = (float(bound) for bound in (piece.byte() if piece.dtype == torch.bool else piece).aminmax())
    if not (math.isfinite(low) and math.isfinite(high)):
        raise InputError(f"{what} holds {'NaN' if math.isnan(high) else 'infinity'}.")
    if max(-low, high) > _LARGEST:
        raise InputError(f"{what} holds values up to {max(-low, high):.3g}; the limit is {_LARGEST:.0e}.")
    return low, high


def scan_values(what: str, pieces: Iterable[Tensor], sixteen_bit: bool = False, declared: bool = False) -> Values:
    """Reads pixels of any type but uint8 once: NaN and infinity are errors.

    16-bit values that all fit a byte are taken for bytes, unless a file has `declared` their depth.
    """
    low, high, samples = math.inf, -math.inf, []
    whole_at = {1.0, 255.0, 1 / 257}
    for piece in pieces:
        least, most = finite_range(what, piece)
        low, high = min(low, least), max(high, most)
        # Half precision holds no more than the nearest of 256 levels.
        slack = 0.51 if piece.dtype in (torch.float16, torch.bfloat16) else 2e-3
        flat = piece.flatten().float()
        samples.append(flat[:: len(flat) // _SAMPLE | 1][:_SAMPLE].clone())
        whole_at = {s for s in whole_at if _is_whole(samples[-1], s, slack) and _is_whole(flat, s, slack)}
    sample = torch.cat(samples)
    sample = sample[:: len(sample) // _SAMPLE | 1]
    fifth, ninety_fifth = sample.quantile(sample.new_tensor([0.05, 0.95])).tolist()

    def fits(top: float) -> bool:
        """Within 0 to `top`, or past it only as far as unclipped noise goes."""
        spills = fifth >= -0.4 * top and ninety_fifth <= 1.4 * top and high <= 4 * top and sample.mean() >= 0.05 * top
        return (low >= 0 and high <= top) or bool(spills and piece.is_floating_point())

    scale: float | None = None
    if sixteen_bit and (declared or high > 255):
        scale = 1 / 257
    elif fits(1) and (piece.is_floating_point() or piece.dtype == torch.bool):
        scale = 255.0
    elif fits(255) and (high > 8 or 1.0 in whole_at):
        scale = 1.0
    return Values(scale, low, high, scale in whole_at and low >= 0 and high * (scale or 1) < 255.5)


def _is_whole(values: Tensor, scale: float, slack: float) -> bool:
    levels = values * scale
    return bool(levels.sub_(levels.round()).abs_().max() <= slack)
