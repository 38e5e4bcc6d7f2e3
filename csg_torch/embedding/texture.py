"""Texture: the log power of what the autoencoder misses, in bands of frequency, and the grid that JPEG leaves."""

from functools import cache

import torch
from torch import Tensor

from csg_torch.data.form import LUMA

_LUMA_BANDS = [(band, band + 1) for band in range(1, 10)]  # In sixteenths of a cycle a pixel
# JPEG halves the resolution of colour even at its best quality, so fine colour is one band, and middling colour none.
_CHROMA_BANDS = [(1, 2), (2, 3), (6, 10)]
# Power, in squared grey levels, under which a change is as harmless as rounding.
_LUMA_FLOOR, _CHROMA_FLOOR = 4.0, 16.0
BLOCK = 8  # Pixels, in JPEG
_BLOCKINESS_SCALE = 10  # It then varies between photographs about as much as a band's log power.
_YCBCR = (LUMA, (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312))


def band_powers(residual: Tensor) -> Tensor:
    """[n,C,H,W] in grey levels -> [n,bands], each over its floor. The mean, at frequency 0, is in no band."""
    count, channels, height, width = residual.shape
    mixing, luma, chroma = _tables(channels, height, width, residual.device)
    planes = (mixing @ residual.reshape(count, channels, -1)).view(residual.shape)
    waves = torch.fft.rfft2(planes, norm="ortho").flatten(2)
    power = torch.addcmul(waves.real.square(), waves.imag, waves.imag)
    if channels == 1:
        return power[:, 0] @ luma
    return torch.cat([power[:, 0] @ luma, power[:, 1:].mean(1) @ chroma], 1)


def blockiness(crops: Tensor) -> Tensor:
    """[n,V,C,32,32] in grey levels, whole blocks apart -> [n,1]: how far the steps at one place in eight stand out."""
    mixing = _tables(*crops.shape[2:], crops.device)[0]
    luma = (crops * mixing[0, :, None, None]).sum(2)
    steps = torch.stack([luma, luma.mT], 1).diff(dim=4).abs_().log1p_().mean((2, 3))
    peaks = steps[..., 3:27] - (steps[..., 2:26] + steps[..., 3:27] + steps[..., 4:28]) / 3
    # At any of the eight, since a picture may have been cropped or turned after it was compressed.
    return _BLOCKINESS_SCALE * peaks.unflatten(2, (-1, BLOCK)).mean(2).amax(2).mean(1, keepdim=True)


@cache
def _tables(channels: int, height: int, width: int, device: torch.device) -> tuple[Tensor, ...]:
    """The mixing of channels into luma and chroma, and for each a matrix that averages frequencies into bands."""
    mixing = torch.eye(channels, dtype=torch.float32) - 1 / channels
    mixing[0] = 1 / channels
    if channels == 3:
        mixing = torch.tensor(_YCBCR, dtype=torch.float32)
    rows, columns = torch.fft.fftfreq(height, dtype=torch.float64), torch.fft.rfftfreq(width, dtype=torch.float64)
    radius = torch.hypot(rows[:, None], columns).flatten()
    band = (16 * radius).round().clamp(1, 9) * (radius > 0)

    def averaging(bands: list[tuple[int, int]], floor: float) -> Tensor:
        members = torch.stack([(band >= low) & (band < high) for low, high in bands], 1).float()
        return members / (members.sum(0).clamp_min(1) * floor)

    tables = mixing, averaging(_LUMA_BANDS, _LUMA_FLOOR), averaging(_CHROMA_BANDS, _CHROMA_FLOOR)
    return tuple(table.to(device) for table in tables)
