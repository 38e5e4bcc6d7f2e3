"""The default embedding: the autoencoder's code for content, and its residual spectrum for texture."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from csg_torch.data.form import Form, resized
from csg_torch.embedding import autoencoder
from csg_torch.embedding.base import Embedding
from csg_torch.embedding.texture import BLOCK, band_powers, blockiness
from csg_torch.seeds import host_generator

_WHOLE_SIDE = 64  # Larger images become a thumbnail and crops.
_SIDE = 32
_CROP_CENTRES = ((0.3, 0.3), (0.3, 0.7), (0.7, 0.3), (0.7, 0.7))
_CHUNK_PIXELS = {"cpu": 1 << 18, "cuda": 1 << 22}
_LEAST_TRAINING = 256  # Random fields make up the number.
_RIDGE = 0.4  # Whitening stops here, in squared log power, so that it does not blow up what hardly varies.


class Learned(Embedding):
    def __init__(self, form: Form, residual: bool, state: dict[str, Tensor] | None = None) -> None:
        """`state` is that of a fitted one. Without it, call `fit`."""
        self.residual, self.level, self.weights = residual, form.values.level, state or {}
        large = max(form.shape[1:]) > _WHOLE_SIDE
        self.size = (_SIDE, _SIDE) if large else (form.shape[1], form.shape[2])
        # Shrinking erases noise, blur and compression, so those are read from crops at full resolution.
        self.crops = _CROP_CENTRES if large and residual else ()
        if residual:
            self.blocks = {"content": slice(autoencoder.CODE_SIZE), "texture": slice(autoencoder.CODE_SIZE, None)}

    def chunk_size(self, device_type: str) -> int:
        return _CHUNK_PIXELS[device_type] // (max(math.prod(self.size), _SIDE**2) * (1 + len(self.crops)))

    def views(self, images: Tensor) -> Tensor:
        whole = resized(images, *self.size)
        if not self.crops:
            return whole[:, None]
        images = resized(images, max(images.shape[2], _SIDE), max(images.shape[3], _SIDE))
        views = [whole]
        for centre in self.crops:
            top, left = (
                int(at * (size - _SIDE)) // BLOCK * BLOCK for at, size in zip(centre, images.shape[2:], strict=True)
            )
            views.append(images[..., top : top + _SIDE, left : left + _SIDE])
        return torch.stack(views, 1)

    def __call__(self, views: Tensor) -> Tensor:
        return self._raw(views) @ self.weights["mixing"]

    def state(self) -> dict[str, Tensor]:
        return self.weights

    def fit(self, views: Tensor, may_train: bool, seed: int, advance: Callable[[int], None]) -> None:
        """Learns from the views, or, if they may not be trained on, from random fields of their mean and contrast."""
        pictures = views[:, 0].float()
        spread, mean = torch.std_mean(pictures, correction=0)
        span = pictures.max() - pictures.min()
        # Data that uses a part of the range, such as 12 bits of 16, has finer levels.
        level = torch.where(span > 0, span / 255, self.level)
        self.weights = {"mean": mean, "spread": torch.maximum(spread, level), "level": level}
        count = max(_LEAST_TRAINING - len(views) * may_train, 0)
        fields = _random_fields(count, pictures.shape[1:], seed).to(views.device)
        training = torch.cat([self._standardised(pictures), fields]) if may_train else fields
        self.weights |= autoencoder.train(training, seed, advance)
        if not may_train:
            views = (fields * self.weights["spread"] + mean)[:, None].expand(-1, views.shape[1], -1, -1, -1)
        raw = torch.cat([self._raw(chunk) for chunk in views.split(self.chunk_size(views.device.type))])
        self.weights["mixing"] = self._mixing(raw.double()).float()

    def _standardised(self, images: Tensor) -> Tensor:
        return (images.float() - self.weights["mean"]).div_(self.weights["spread"])

    def _raw(self, views: Tensor) -> Tensor:
        images = self._standardised(views.flatten(0, 1))
        codes = autoencoder.encode(self.weights, images)
        if not self.residual:
            return codes
        residual = images.sub_(autoencoder.decode(self.weights, codes, *self.size))
        powers = band_powers(residual.mul_(self.weights["spread"] / self.weights["level"]))
        spectra = powers.log1p_().unflatten(0, views.shape[:2])
        parts = [codes.unflatten(0, views.shape[:2])[:, 0], spectra[:, 0]]
        if self.crops:
            parts += [spectra[:, 1:].mean(1), blockiness(views[:, 1:] / self.weights["level"])]
        return torch.cat(parts, 1)

    def _mixing(self, raw: Tensor) -> Tensor:
        """The matrix that whitens the spectrum, and gives it and the code a total variance of 1 each."""
        covariance, size = raw.T.cov(correction=0), autoencoder.CODE_SIZE
        code = (
            torch.eye(size, dtype=raw.dtype, device=raw.device)
            / covariance[:size, :size].trace().clamp_min(1e-2).sqrt()
        )
        if not self.residual:
            return code
        variances, axes = torch.linalg.eigh(covariance[size:, size:])
        total = (variances / (variances + _RIDGE)).sum().clamp_min(1e-2)
        return torch.block_diag(code, axes / ((variances + _RIDGE) * total).sqrt())


def _random_fields(count: int, shape: torch.Size, seed: int) -> Tensor:
    """[count,C,H,W] of variance near 1, with power falling with frequency as in photographs, at various rates."""
    rng = host_generator(seed, "random fields")
    channels, height, width = shape
    radius = torch.hypot(
        *torch.meshgrid(*(torch.fft.fftfreq(n, dtype=torch.float64) for n in shape[1:]), indexing="ij")
    )
    amplitude = (radius + 1 / max(height, width)) ** -torch.from_numpy(rng.uniform(1, 2, (count, 1, 1, 1)))
    amplitude /= amplitude.square().mean((2, 3), keepdim=True).sqrt()
    noise = rng.normal(size=(count, 1, height, width)) + 0.3 * rng.normal(size=(count, channels, height, width))
    noise *= rng.lognormal(-0.1, 0.3, (count, 1, 1, 1))
    if count == 0:
        return torch.from_numpy(noise).float()
    return torch.fft.ifft2(torch.fft.fft2(torch.from_numpy(noise)) * amplitude).real.float()
