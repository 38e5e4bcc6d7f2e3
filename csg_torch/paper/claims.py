"""What the paper says of its results, each as a check of a table of scores."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from csg_torch.engine.targets import CLEAN

TOLERANCE = 0.05
_LOW = 0.1  # The paper's own bound for a low score
_BLURS = ("gaussian_blur", "defocus_blur", "glass_blur", "motion_blur", "zoom_blur")
_NOISES = ("gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise")
_DIGITAL = ("elastic_transform", "pixelate", "jpeg_compression")
_MIDDLING = ("spatter", "contrast", "saturate", "fog")
_WORST = ("frost", "brightness", "snow")
_MNIST_UNHARMED = ("impulse_noise", "shot_noise", "spatter", "dotted_line")
_MNIST_SPREADS = {"zigzag": (0, 1, 0.54), "rotate": (0, 7, 0.35), "shear": (4, 3, 0.25), "canny_edges": (5, 1, 0.34)}
_CIFAR100_VALLEYS = {"pear": 57, "pickup_truck": 58}


class Claim(NamedTuple):
    claim: str
    paper: str
    found: str
    gap: float  # How far the scores are from meeting it: 0 if they do, and NaN if one is missing


def claims_table(claims: Sequence[Claim]) -> pd.DataFrame:
    """`holds` is null where a score is missing."""
    table = pd.DataFrame(claims).round({"gap": 4})
    return table.assign(holds=(table.gap <= TOLERANCE).astype("boolean").mask(table.gap.isna()))


def suite_claims(dataset: str, scores: pd.DataFrame) -> pd.DataFrame:
    """From scores [class, corruption]."""
    return claims_table(list(_CLAIMS[dataset](scores.drop(columns=CLEAN).rename(index=_class_key))))


def about(claim: str, stated: float, found: float) -> Claim:
    return Claim(claim, f"{stated:.2f}", f"{found:.2f}", abs(found - stated))


def in_order(claim: str, scores: pd.Series, *groups: Sequence[int | str]) -> Claim:
    """That `groups` have the highest scores, in this order. The gap is the largest lead of one that should trail."""
    stated = [name for group in groups for name in group]
    later, gaps = scores.reindex(scores.index.union(pd.Index(stated), sort=False)), [0.0]
    for group in groups:
        these, later = later[list(group)], later.drop(list(group))
        gaps += [later.max(skipna=False) - these.min(skipna=False)] if len(later) else []
    found = scores.nlargest(len(stated)).index
    return Claim(claim, ", ".join(map(str, stated)), ", ".join(map(str, found)), float(np.max(gaps)))


def _at_least(claim: str, bound: float, found: float) -> Claim:
    return Claim(claim, f"≥ {bound:.2f}", f"{found:.2f}", float(np.maximum(bound - found, 0)))


def _at_most(claim: str, bound: float, found: float) -> Claim:
    return Claim(claim, f"≤ {bound:.2f}", f"{found:.2f}", float(np.maximum(found - bound, 0)))


def _of_means(
    check: Callable[[str, float, float], Claim], scores: pd.DataFrame, value: float, *names: str
) -> Iterator[Claim]:
    return (check(f"{name}: mean", value, scores[name].mean()) for name in names)


def _mnist(scores: pd.DataFrame) -> Iterator[Claim]:
    yield from (_at_least(f"{name}: lowest class", 0.9, scores[name].min()) for name in _MNIST_UNHARMED)
    yield in_order("Highest after those four", scores.mean().drop(list(_MNIST_UNHARMED)), ["zigzag"])
    yield from _of_means(about, scores, 0.5, "shear", "rotate")
    yield from _of_means(_at_most, scores, _LOW, "brightness", "stripe", "fog", "scale", "translate")
    yield from _of_means(_at_most, scores, _LOW, "glass_blur", "motion_blur")
    for name, (highest, lowest, spread) in _MNIST_SPREADS.items():
        yield in_order(f"{name}: highest class", scores[name], [highest])
        yield in_order(f"{name}: lowest class", -scores[name], [lowest])
        yield about(f"{name}: spread between classes", spread, scores[name].max() - scores[name].min())


def _kinds_in_order(scores: pd.DataFrame) -> Claim:
    kinds = {"blur": _BLURS, "digital": _DIGITAL, "noise": _NOISES, "spatter to fog": _MIDDLING}
    means = pd.Series({kind: scores[list(names)].mean().mean() for kind, names in kinds.items()})
    return in_order("Kinds, highest first", means, *([kind] for kind in kinds))


def _cifar10(scores: pd.DataFrame) -> Iterator[Claim]:
    yield from _of_means(_at_least, scores, 0.89, *_BLURS)
    # The paper gives these no number, but ranks them above noise.
    yield from _of_means(_at_least, scores, 0.85, *_DIGITAL)
    yield from _of_means(about, scores, 0.85, *_NOISES)
    yield from _of_means(_at_least, scores, 0.8, *_MIDDLING)
    yield _kinds_in_order(scores)
    yield in_order("Lowest three", -scores.mean(), _WORST)
    yield in_order("Lowest", -scores.mean(), ["frost"])
    yield _at_least("Lowest score of any class", 0.4, scores.min().min())
    yield _at_most("Largest spread between classes", 0.15, (scores.max() - scores.min()).max())


def _cifar100(scores: pd.DataFrame) -> Iterator[Claim]:
    yield from _of_means(_at_least, scores, 0.89, *_BLURS)
    for name, mean in (("snow", 0.72), ("brightness", 0.70), ("frost", 0.57)):
        yield from _of_means(about, scores, mean, name)
    yield _kinds_in_order(scores)
    yield in_order("Lowest three", -scores.mean(), _WORST)
    shares = (scores / scores.mean()).median(axis=1)
    for name, number in _CIFAR100_VALLEYS.items():
        yield about(f"{name}: share of the mean", 0.5, shares.get(name, shares.get(number, np.nan)))


def _class_key(label: int | str) -> int | str:
    """torchvision calls MNIST's classes "0 - zero" and so on, and some copies of CIFAR-100 have "pickup truck"."""
    first = str(label).partition(" - ")[0]
    return int(first) if first.isdecimal() else first.lower().replace(" ", "_")


_CLAIMS = {"mnist": _mnist, "cifar10": _cifar10, "cifar100": _cifar100}
