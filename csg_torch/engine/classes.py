"""The classes of a comparison: which correspond, and how their proportions differ."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from csg_torch.data.labels import Label, Labels, match_classes
from csg_torch.data.source import Source
from csg_torch.embedding.loader import Embedded
from csg_torch.engine import draws
from csg_torch.engine.reference import Reference
from csg_torch.engine.scenes import same_scene_chance
from csg_torch.errors import InputError
from csg_torch.records import Proportions
from csg_torch.settings import ONE_CLASS
from csg_torch.stats.proportions import estimate_mix, proportions_p

# Matching a mix that has not changed only costs power, but a change too small to prove can still read as shift.
_MATCH_BELOW_P = 0.3
_CHANGED_BELOW_P = 0.05
_LEAST_MATCHED = 30


class Classes(NamedTuple):
    """The reference's classes, then those that only the target has."""

    labels: list[Label]
    reference_codes: np.ndarray  # For each of its rows
    target_codes: np.ndarray
    counts: np.ndarray | None  # [2,K] of the whole reference and the whole target, where both have labels


class Match(NamedTuple):
    rows: np.ndarray
    proportions: Proportions
    inflation: float  # Of a test's statistic by the error in the mix, which grows as classes are harder to tell apart


def require_common_class(reference: Labels | None, target: Source) -> None:
    if reference is not None and target.labels is not None and (match_classes(reference, target.labels) < 0).all():
        ours, theirs = (", ".join(map(repr, labels.classes[:5])) for labels in (reference, target.labels))
        raise InputError(f"{target.name} has no class in common with the reference: {theirs} against {ours}.")


def common_classes(reference: Reference, target: Source) -> Classes:
    """If either side has no labels, each is one class."""
    if reference.labels is None or target.labels is None:
        return Classes([ONE_CLASS], np.zeros_like(reference.codes), np.zeros(target.count, np.int64), None)
    ours = reference.labels
    require_common_class(ours, target)
    positions = match_classes(ours, target.labels)
    extra = np.flatnonzero(positions < 0)
    positions[extra] = len(ours.classes) + np.arange(len(extra))
    labels = [*ours.classes, *(target.labels.classes[position] for position in extra)]
    counts = np.zeros((2, len(labels)), np.int64)
    counts[0, : len(ours.classes)] = reference.class_counts
    counts[1, positions] = draws.independent_counts(target)
    return Classes(labels, reference.codes, positions[target.labels.codes], counts)


def counted_proportions(
    classes: Classes, seed: int, same_scene: Callable[[], float] = lambda: 0.0
) -> Proportions | None:
    if classes.counts is None:
        return None
    ours, theirs = (classes.counts / classes.counts.sum(1, keepdims=True)).tolist()
    return Proportions(classes.labels, ours, theirs, _p_value(classes.counts, seed, same_scene), estimated=False)


def same_scene_on_either_side(reference: Reference, target: Source, embedded: Embedded, classes: Classes) -> float:
    """Groups that the user has named, and pooled severities, were counted once already."""
    if target.groups is not None or target.period is not None:
        return reference.same_scene_chance
    codes, counts = classes.target_codes[embedded.indices], np.bincount(classes.target_codes)
    return reference.same_scene_chance + same_scene_chance(embedded.fingerprints, target.is_features, codes, counts)


def _p_value(counts: np.ndarray, seed: int, same_scene: Callable[[], float]) -> float:
    """Repeats can only raise it, so they are looked for only where it is low."""
    plain = proportions_p(counts[0], counts[1], seed)
    return plain if plain >= _MATCH_BELOW_P else proportions_p(counts[0], counts[1], seed, same_scene())


def match_mix(
    reference: Reference, rows: np.ndarray, features: Tensor, seed: int, same_scene: Callable[[], float]
) -> Match:
    """For a target without labels: those of the reference's `rows` that make up its estimated mix of classes."""
    assert reference.labels is not None
    codes, class_count = reference.codes[rows], len(reference.labels.classes)
    available = np.bincount(codes, minlength=class_count)
    # Rows are in the reference's own proportions until a class that was cut short runs out.
    ends = np.flatnonzero((draws.ranks_within(codes) == available[codes] - 1) & (available[codes] == available.max()))
    typical = max(int(ends[0]) + 1, min(len(rows), len(features)))
    points, on_device = reference.features[torch.from_numpy(rows)], torch.from_numpy(codes).to(features.device)
    shares, counts, error_rate = estimate_mix(points, on_device, class_count, typical, features, seed)
    p_value = _p_value(counts, seed, same_scene)
    own = (reference.class_counts / reference.class_counts.sum()).tolist()
    proportions = Proportions(reference.labels.classes, own, shares.tolist(), p_value, estimated=True)
    if p_value >= _MATCH_BELOW_P:
        return Match(rows[:typical], proportions, 1.0)
    # Row number i of a class is due when the draw reaches (i + 1/2) / share, so every head has the mix.
    due = (draws.ranks_within(codes) + 0.5) / (shares[codes] + 1e-9)
    chosen = np.argsort(due, kind="stable")[: _matchable(shares, available, len(features))]
    return Match(rows[chosen], proportions, 1 + error_rate * (p_value <= _CHANGED_BELOW_P))


def _matchable(shares: np.ndarray, available: np.ndarray, wanted: int) -> int:
    """The largest draw in which the classes that run out lack fewer images than chance would move."""
    sizes = np.unique(np.geomspace(1, wanted, 200).round())
    lacking = (sizes[:, None] * shares - available).clip(min=0).sum(1)
    largest = int(sizes[lacking <= np.sqrt(sizes) / 2].max(initial=0))
    # A target full of what the reference hardly has is a shift, which a few matched images would miss.
    return largest if largest >= _LEAST_MATCHED else wanted
