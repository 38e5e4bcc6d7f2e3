"""Users' own functions and torchvision transforms, as corruptions."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from csg_torch.errors import InputError

_LARGEST_MEAN = 4  # Of values that should be in 0–1. Strong noise stays under it, and grey levels do not.
_global_generators = threading.Lock()


@torch.no_grad()
def transformed(name: str, transform: Callable[[Any], Any], images: Tensor, seeds: Iterator[int]) -> Tensor:
    """uint8 [n,C,H,W] image by image, because torchvision gives a whole batch the same random parameters."""
    with _borrowed_generators(images.device) as reseed:
        results = []
        for image, seed in zip(images, seeds, strict=True):
            reseed(seed)
            results.append(_of_one(transform, image))
    if not all(
        isinstance(r, Tensor) and r.ndim == 3 and r.shape == results[0].shape and len(r) in (1, 3) for r in results
    ):
        raise InputError(f"The corruption {name!r} must return a tensor [C,H,W], of one size for images of one size.")
    stacked = torch.stack(results).to(images.device)
    if stacked.dtype == torch.uint8:
        return stacked
    stacked = stacked.float()
    if not stacked.isfinite().all():
        raise InputError(f"The corruption {name!r} returned NaN or infinity.")
    if stacked.abs().mean() > _LARGEST_MEAN:
        raise InputError(f"The corruption {name!r} returned values up to {stacked.max():.3g}. Return 0–1, or uint8.")
    return (stacked * 255).round().clamp_(0, 255).byte()


def _of_one(transform: Callable[[Any], Any], image: Tensor) -> Any:
    """Floats in 0–1, unless torchvision's error asks for bytes, as `JPEG` does, or for PIL, as `ToTensor` does."""
    try:
        result = transform(image / 255)
    except (TypeError, ValueError, RuntimeError) as error:
        if "uint8" in str(error):
            result = transform(image.clone())
        elif "PIL" in str(error):
            result = transform(Image.fromarray(image.permute(1, 2, 0).squeeze(2).cpu().numpy()))
        else:
            raise
    if isinstance(result, Image.Image):
        return torch.from_numpy(np.atleast_3d(np.array(result))).permute(2, 0, 1)
    return result


@contextmanager
def _borrowed_generators(device: torch.device) -> Iterator[Callable[[int], None]]:
    """Transforms draw from the global generators. This gives a way to seed them, and then puts them back."""
    devices = [device] if device.type == "cuda" else []

    def reseed(seed: int) -> None:
        for generator in (torch.default_generator, *(torch.cuda.default_generators[d.index] for d in devices)):
            generator.manual_seed(seed)
        np.random.seed(divmod(seed, 2**32))
        random.seed(seed)

    with _global_generators, torch.random.fork_rng(devices):
        of_numpy, of_python = np.random.get_state(), random.getstate()
        try:
            yield reseed
        finally:
            np.random.set_state(of_numpy)
            random.setstate(of_python)
