"""Check a request, and run its recipe in chunks."""

from collections.abc import Sequence
from numbers import Integral

import torch
from torch import Tensor

from csg_torch.corruptions.context import Context
from csg_torch.corruptions.suites import SUITES
from csg_torch.errors import InputError, require_choice

# Pixels in a chunk: few enough for a CPU's cache, or enough to fill a GPU. Fixed, because the draws depend on them.
_CPU_PIXELS, _GPU_PIXELS = 2**18, 2**24


@torch.no_grad()
def apply_corruption(
    images: Tensor,
    name: str,
    severity: int | None,
    suite: str,
    generator: torch.Generator,
    frost_photos: Sequence[Tensor] | None = None,
) -> Tensor:
    """Corrupt uint8 images [N, C, H, W], grey or RGB, into a new tensor of the same kind on the same device.

    `generator` is on that device and supplies every draw. `frost_photos` are uint8 [C, H, W], of any sizes.
    """
    require_choice("suite", suite, SUITES)
    chosen = SUITES[suite]
    require_choice(f"{suite} corruption", name, chosen.recipes)
    grade = _grade(severity, suite)
    _require_images("images", images, "NCHW")
    if generator.device.type != images.device.type:
        raise InputError(f"The generator is on {generator.device}, but the images are on {images.device}.")
    if frost_photos is not None:
        if len(frost_photos) == 0:
            raise InputError("frost_photos is empty. Pass photographs, or None for the built-in texture.")
        for number, photo in enumerate(frost_photos):
            _require_images(f"frost_photos[{number}]", photo, "CHW")

    context = Context(generator, chosen.side, frost_photos)
    budget = _CPU_PIXELS if images.device.type == "cpu" else _GPU_PIXELS
    count = max(budget // max(images.shape[2] * images.shape[3], chosen.side**2), 1)
    result = torch.empty(images.shape, dtype=torch.uint8, device=images.device)
    with torch.autocast(images.device.type, enabled=False):  # Half precision cannot hold fractions of a grey level.
        for start in range(0, len(images), count):
            levels = images[start : start + count].contiguous().float()
            result[start : start + count] = chosen.to_levels(chosen.recipes[name](levels, context, grade))
    return result


def _grade(severity: int | None, suite: str) -> int:
    severities = SUITES[suite].severities
    if isinstance(severity, Integral | None) and not isinstance(severity, bool) and severity in severities:
        return severities.index(severity)
    if severities == (None,):
        raise InputError(f"{suite} has no severities, so severity must be None, not {severity!r}.")
    raise InputError(f"The severity of {suite} is a whole number from 1 to {severities[-1]}, not {severity!r}.")


def _require_images(what: str, images: Tensor, axes: str) -> None:
    expected = f"{what} must be a uint8 tensor [{', '.join(axes)}] with 1 or 3 channels and at least one pixel"
    if not isinstance(images, Tensor):
        raise InputError(f"{expected}, not {type(images).__name__}.")
    if (
        images.dtype != torch.uint8
        or images.ndim != len(axes)
        or images.shape[-3] not in (1, 3)
        or 0 in images.shape[-2:]
    ):
        raise InputError(f"{expected}, not {images.dtype} {list(images.shape)}.")
