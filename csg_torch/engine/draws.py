"""Which images are used. Every draw is the head of one random order of a source, whatever the labels are called."""

import numpy as np

from csg_torch.data.source import Source
from csg_torch.seeds import host_generator

_MOST_TRAINING = 1000
_LEAST_TRAINING = 32
_KEPT_FOR_SCORING = 20  # Of each class


def class_codes(source: Source) -> np.ndarray:
    return np.zeros(source.count, np.int64) if source.labels is None else source.labels.codes


def random_order(source: Source, seed: int, reverse: bool = False) -> np.ndarray:
    """With groups, one image of every group and class comes before a second of any.

    Targets take the reverse of the reference's order, so that the two meet as late as they can in the same images.
    """
    order = host_generator(seed, "order").permutation(source.count)[:: -1 if reverse else 1]
    if source.groups is None:
        return order
    return order[np.argsort(ranks_within(group_codes(source)[order]), kind="stable")]


def group_codes(source: Source) -> np.ndarray:
    """Equal for images of one group and class."""
    assert source.groups is not None
    return np.unique(source.groups, return_inverse=True)[1] * source.count + class_codes(source)


def independent_counts(source: Source) -> np.ndarray:
    """The size of each class, where a group or the severities of an image count once."""
    assert source.labels is not None
    codes = source.labels.codes
    once = codes[: source.period] if source.groups is None else codes[ranks_within(group_codes(source)) == 0]
    return np.bincount(once, minlength=len(source.labels.classes))


def ranks_within(keys: np.ndarray) -> np.ndarray:
    """How many equal keys come before each."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


def by_class(items: np.ndarray, codes: np.ndarray, class_count: int) -> list[np.ndarray]:
    """The items of each class, in their order."""
    return np.split(items[np.argsort(codes, kind="stable")], np.bincount(codes, minlength=class_count).cumsum()[:-1])


def capped(order: np.ndarray, codes: np.ndarray, most: int | None) -> np.ndarray:
    """The first `most` of each class."""
    return order if most is None else order[ranks_within(codes[order]) < most]


def training_head(order: np.ndarray) -> np.ndarray:
    return order[:_MOST_TRAINING]


def split_for_training(source: Source, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Images to train on and images to score. An autoencoder's lower error on what it has seen would read as shift.

    Training takes up to a quarter of the images, or of the groups, and nothing from a reference too small to spare it.
    """
    codes = class_codes(source)
    units = np.arange(source.count) if source.groups is None else np.unique(source.groups, return_inverse=True)[1]
    leaders = order if source.groups is None else order[ranks_within(group_codes(source)[order]) == 0]
    needed = leaders[ranks_within(codes[leaders][::-1])[::-1] < _KEPT_FOR_SCORING]
    spare = units[order[(ranks_within(units[order]) == 0) & ~np.isin(units[order], units[needed])]]
    trains = np.isin(units[order], spare[: min(len(np.unique(units[order])) // 4, _MOST_TRAINING)])
    if trains.sum() < _LEAST_TRAINING:
        return order[:0], order
    return training_head(order[trains]), order[~trains]


def one_side_only(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks that give each key on both sides to one of them, leaving the sides as equal as they can be."""
    common = ours[np.isin(ours, theirs) & (ranks_within(ours) == 0)]
    given = np.clip((len(np.unique(theirs)) - len(np.unique(ours)) + len(common)) // 2, 0, len(common))
    return ~np.isin(ours, common[given:]), ~np.isin(theirs, common[:given])
