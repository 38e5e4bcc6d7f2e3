"""The two suites: which recipes they hold, with which parameters. Lengths are in cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType

from torch import Tensor

from csg_torch.corruptions import blur, colour, edges, geometry, glass, jpeg, noise, spatter, strokes, weather
from csg_torch.corruptions.context import Context
from csg_torch.corruptions.pixels import round_, truncate_

# Images, the context, and the place of the severity among the suite's.
Recipe = Callable[[Tensor, Context, int], Tensor]


@dataclass(frozen=True)
class Suite:
    recipes: Mapping[str, Recipe]
    severities: tuple[int | None, ...]
    side: int  # Of the images that it was published for.
    to_levels: Callable[[Tensor], Tensor]  # How it turns the result into whole grey levels.


def _graded(function: Callable[..., Tensor], *settings: object) -> Recipe:
    """A setting for each severity: one parameter, or a tuple of them."""
    parameters = [setting if isinstance(setting, tuple) else (setting,) for setting in settings]
    return lambda images, context, grade: function(images, context, *parameters[grade])


_WATER = _graded(spatter.water, (0.62, 0.1, 0.7, 0.7, 0.5), (0.65, 0.1, 0.8, 0.7, 0.5), (0.65, 0.3, 1, 0.69, 0.5))
_MUD = _graded(spatter.mud, (0.65, 0.1, 0.7, 0.69, 0.6), (0.65, 0.1, 0.5, 0.68, 0.6))


def _water_then_mud(images: Tensor, context: Context, grade: int) -> Tensor:
    return _WATER(images, context, grade) if grade < 3 else _MUD(images, context, grade - 3)


_CIFAR_C = {
    "gaussian_noise": _graded(noise.gaussian_noise, 0.04, 0.06, 0.08, 0.09, 0.10),
    "shot_noise": _graded(noise.shot_noise, 500, 250, 100, 75, 50),
    "impulse_noise": _graded(noise.impulse_noise, 0.01, 0.02, 0.03, 0.05, 0.07),
    "speckle_noise": _graded(noise.speckle_noise, 0.06, 0.10, 0.12, 0.16, 0.20),
    "gaussian_blur": _graded(blur.gaussian_blur, 0.4, 0.6, 0.7, 0.8, 1),
    "defocus_blur": _graded(blur.defocus_blur, (0.3, 0.4), (0.4, 0.5), (0.5, 0.6), (1, 0.2), (1.5, 0.1)),
    "glass_blur": _graded(glass.copying_glass, (0.05, 1), (0.25, 1), (0.4, 1), (0.25, 2), (0.4, 2)),
    "motion_blur": _graded(blur.motion_blur, (6, 1), (6, 1.5), (6, 2), (8, 2), (9, 2.5)),
    "zoom_blur": _graded(blur.zoom_blur, 6, 11, 15, 20, 25),
    "snow": _graded(
        weather.snow,
        (0.1, 0.2, 1, 0.6, 8, 3, 0.95),
        (0.1, 0.2, 1, 0.5, 10, 4, 0.9),
        (0.15, 0.3, 1.75, 0.55, 10, 4, 0.9),
        (0.25, 0.3, 2.25, 0.6, 12, 6, 0.85),
        (0.3, 0.3, 1.25, 0.65, 14, 12, 0.8),
    ),
    "frost": _graded(weather.frost, (1, 0.2), (1, 0.3), (0.9, 0.4), (0.85, 0.4), (0.75, 0.45)),
    "fog": _graded(weather.fog, (0.2, 3), (0.5, 3), (0.75, 2.5), (1, 2), (1.5, 1.75)),
    "spatter": _water_then_mud,
    "brightness": _graded(colour.brightness, 0.05, 0.1, 0.15, 0.2, 0.3),
    "contrast": _graded(colour.contrast, 0.75, 0.5, 0.4, 0.3, 0.15),
    "saturate": _graded(colour.saturate, (0.3, 0), (0.1, 0), (1.5, 0), (2, 0.1), (2.5, 0.2)),
    "elastic_transform": _graded(
        geometry.elastic_transform,
        (0, 0, 0.08),
        (0.05, 0.2, 0.07),
        (0.08, 0.06, 0.06),
        (0.1, 0.04, 0.05),
        (0.1, 0.03, 0.03),
    ),
    "pixelate": _graded(geometry.pixelate, 0.95, 0.9, 0.85, 0.75, 0.65),
    "jpeg_compression": _graded(jpeg.jpeg_compression, 80, 65, 58, 50, 40),
}

_MNIST_C = {
    "shot_noise": _graded(noise.shot_noise, 3),
    "impulse_noise": _graded(noise.impulse_noise, 0.17),
    "glass_blur": _graded(glass.swapping_glass, (0.7, 2)),
    "motion_blur": _graded(blur.motion_blur, (10, 3)),
    "shear": _graded(geometry.shear, 0.4),
    "scale": _graded(geometry.scale, 0.7),
    "rotate": _graded(geometry.rotate, 0.4),
    "brightness": _graded(colour.brightness, 0.5),
    "translate": _graded(geometry.translate, 3),
    "stripe": _graded(colour.stripe, 7 / 28),
    "fog": _graded(weather.fog, (3, 1.4, 8)),
    "spatter": _graded(spatter.mud, (0.65, 0.3, 1, 0.65, 1.5, (63, 63, 63))),
    "dotted_line": _graded(strokes.dotted_line, 2),
    "zigzag": _graded(strokes.zigzag, (2, 25, 4, 5)),
    "canny_edges": _graded(edges.canny_edges, (1, 0.1, 0.2)),
}

SUITES: Mapping[str, Suite] = MappingProxyType(
    {
        "cifar-c": Suite(MappingProxyType(_CIFAR_C), severities=(1, 2, 3, 4, 5), side=32, to_levels=truncate_),
        "mnist-c": Suite(MappingProxyType(_MNIST_C), severities=(None,), side=28, to_levels=round_),
    }
)
