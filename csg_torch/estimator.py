"""`spectral-metric`'s estimator, with its arguments and attributes, on this package's stages."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from csg_torch.data.labels import Label, Labels, parse_labels
from csg_torch.engine.draws import by_class
from csg_torch.errors import InputError, require_choice
from csg_torch.metric.overlap import Votes, gather_votes, overlap_matrix
from csg_torch.metric.spectrum import MAX_CLASSES, Spectrum, laplacian, spectrum_of
from csg_torch.neighbors.choice import built_in_search
from csg_torch.neighbors.points import centred, power_of_two_above
from csg_torch.neighbors.search import MAX_POINTS
from csg_torch.runtime.batching import run_in_batches
from csg_torch.runtime.devices import Budget, pick_device
from csg_torch.runtime.flags import fixed_flags
from csg_torch.runtime.tensors import as_tensor
from csg_torch.seeds import host_generator
from csg_torch.settings import checked_integer

_DISTANCES = ("euclidean", "l2", "sqeuclidean", "cosine")  # The first three have the same neighbours.


@dataclass
class SimilarityArrays:
    sample_probability: np.ndarray  # [n_class], the share of a sample's neighbours in each class
    sample_probability_norm: np.ndarray  # The same, over the volume of the box around them


class CumulativeGradientEstimator:
    """The CSG of labelled features. docs/estimator.md describes the attributes that `fit` sets.

    `M_sample` is the number of samples a class or, at 1 and below, their share. With no seed, each fit draws anew.
    """

    def __init__(
        self,
        M_sample: float = 250,
        k_nearest: int = 3,
        distance: str = "euclidean",
        *,
        seed: int | None = None,
        device: str | torch.device = "auto",
    ) -> None:
        self.M_sample, self.k_nearest, self.distance = M_sample, k_nearest, distance
        self.seed, self.device = seed, device
        self._check_arguments()

    def fit(self, data: Any, target: Any) -> Self:
        """From features [N,D], or images that are flattened, and N labels."""
        self._estimate(data, target, None)
        return self

    def compute(self, data: Any, target: Any, class_samples: Mapping[Label, Any]) -> None:
        """As `fit`, with the samples that are in `class_indices`. `class_samples` holds their rows of `data`."""
        self._estimate(data, target, class_samples)

    @fixed_flags()
    def _estimate(self, data: Any, target: Any, class_samples: Mapping[Label, Any] | None) -> None:
        self._check_arguments()  # Programs also set them as attributes.
        points = _checked_points(data, self.device)
        labels = parse_labels("target's labels", target, len(points))
        present, rows = _classes_and_rows(labels, as_text=isinstance(next(iter(target)), str | bytes))
        samples = self._draw(labels) if class_samples is None else self._chosen(points, labels, present, class_samples)
        spectrum, votes = _measure(points, labels, np.concatenate(samples), int(self.k_nearest), self.distance)

        self.n_class = int(rows[-1]) + 1
        self.classes: list[Label] = present if len(present) == self.n_class else list(range(self.n_class))
        self.class_indices: dict[Label, np.ndarray] = dict(zip(present, samples, strict=True))
        self._set_matrices(spectrum, rows)
        self._samples, self._k = dict(self.class_indices), self.k_nearest
        self._votes = rows[votes.neighbor_labels[0].cpu().numpy()], votes.log_volumes[0].cpu().numpy()
        vars(self).pop("similarity_arrays", None)

    @cached_property
    def similarity_arrays(self) -> dict[Label, dict[int, SimilarityArrays]]:
        """By label, then by the sample's index in the data. Made on first use: for 1,000 classes it takes 4 GB."""
        neighbor_rows, log_volumes = self._votes
        shares = np.zeros((len(neighbor_rows), self.n_class))
        np.add.at(shares, (np.arange(len(shares))[:, None], neighbor_rows), 1)
        shares /= self._k
        arrays = map(SimilarityArrays, shares, shares * np.exp(-log_volumes)[:, None])
        return {label: {at: next(arrays) for at in drawn.tolist()} for label, drawn in self._samples.items()}

    def _check_arguments(self) -> None:
        count = float(self.M_sample) if isinstance(self.M_sample, Real) and self.M_sample is not True else 0.0
        if not (0 < count <= 1 or (count > 1 and count.is_integer())):
            raise InputError(f"M_sample must be a whole number, or a share above 0 and up to 1, not {self.M_sample!r}.")
        checked_integer("k_nearest", self.k_nearest, least=1)
        require_choice("distance", self.distance, _DISTANCES)
        if self.seed is not None:
            checked_integer("seed", self.seed)
        pick_device(self.device)

    def _draw(self, labels: Labels) -> list[np.ndarray]:
        seed = secrets.randbits(63) if self.seed is None else int(self.seed)
        members = by_class(np.arange(len(labels.codes)), labels.codes, len(labels.classes))
        samples = []
        for label, indices in zip(labels.classes, members, strict=True):
            count = self.M_sample if self.M_sample > 1 else max(self.M_sample * len(indices), 1)
            samples.append(host_generator(seed, "estimator", label).permutation(indices)[: int(count)])
        return samples

    def _chosen(
        self, points: Tensor, labels: Labels, present: list[Label], class_samples: Mapping[Label, Any]
    ) -> list[np.ndarray]:
        samples = [np.asarray(self.class_indices.get(label, ()), np.int64) for label in present]
        for code, (label, drawn) in enumerate(zip(present, samples, strict=True)):
            if not len(drawn) or not np.isin(drawn, np.flatnonzero(labels.codes == code)).all():
                raise InputError(f"class_indices[{label!r}] must index one or more samples of that class.")
            given = as_tensor("class_samples", class_samples.get(label, ())).to(points)
            if not torch.equal(given.flatten(), points[drawn].flatten()):
                raise InputError(f"class_samples[{label!r}] must be the rows of data at class_indices[{label!r}].")
        return samples

    def _set_matrices(self, spectrum: Spectrum, rows: np.ndarray) -> None:
        """A label that no sample has is a class apart from all others, which `csg` does not count."""
        size, cells = self.n_class, np.ix_(rows, rows)
        self.csg: np.ndarray = spectrum.csg.cpu().numpy()  # [1], as the original's is
        self.S, self.W, self.L_mat = np.zeros((size, size)), np.eye(size), np.zeros((size, size))
        self.S[cells], self.W[cells], self.L_mat[cells] = (
            matrix[0].cpu().numpy()
            for matrix in (spectrum.overlap, spectrum.similarity, laplacian(spectrum.similarity))
        )
        self.difference = 1 - self.W
        absent = np.setdiff1d(np.arange(size), rows)
        self.evals, self.evecs = np.zeros(size), np.zeros((size, size))
        self.evecs[absent, np.arange(len(absent))] = 1
        values, self.evecs[rows, len(absent) :] = np.linalg.eigh(self.L_mat[cells])
        self.evals[len(absent) :] = values.clip(min=0)


def _checked_points(data: Any, device: str | torch.device) -> Tensor:
    points = as_tensor("data", data)
    if points.ndim < 2 or not 2 <= len(points) <= MAX_POINTS or not points.numel():
        raise InputError(
            f"data must be [samples, features], with 2 to {MAX_POINTS:,} samples; its shape is {list(points.shape)}."
        )
    points = points.to(pick_device(points.device if device == "auto" and points.is_cuda else device)).flatten(1)
    if points.is_floating_point() and not all(abs(float(end)) < 1e150 for end in points.aminmax()):
        raise InputError("data holds NaN, infinity, or a value too large to square.")
    return points


def _classes_and_rows(labels: Labels, as_text: bool) -> tuple[list[Label], np.ndarray]:
    """The labels that are present, and the row of each in the matrices."""
    present: list[Any] = [str(label) for label in labels.classes] if as_text else labels.classes
    if len(present) > MAX_CLASSES:
        raise InputError(f"target has {len(present):,} classes; the most is {MAX_CLASSES:,}.")
    if isinstance(present[0], str) or present[0] < 0:
        return present, np.arange(len(present))
    if present[-1] >= MAX_CLASSES:
        raise InputError(
            f"target has the label {present[-1]}, but integer labels index rows, of which {MAX_CLASSES:,} is the most. "
            "Renumber them, or give them as strings."
        )
    return present, np.array(present)


def _measure(points: Tensor, labels: Labels, samples: np.ndarray, k: int, distance: str) -> tuple[Spectrum, Votes]:
    codes, queries, lengths = (
        torch.from_numpy(part).to(points.device)[None] for part in (labels.codes, samples, np.array(len(points)))
    )

    def run(_: list[int], budget: Budget) -> tuple[Spectrum, Votes]:
        searched = centred((_directions(points) if distance == "cosine" else points)[None], lengths)
        if searched.is_floating_point():
            searched /= power_of_two_above(torch.maximum(searched.max(), -searched.min()))  # Into float32's range
        found = built_in_search(searched, lengths, min(k, len(points) - 1), budget.tile, queries)
        # Volumes are of the features as given, whichever distance found the neighbours.
        votes = gather_votes(points[None], codes, queries, found.indices, found.distances.isfinite(), True, budget.tile)
        return spectrum_of(overlap_matrix(votes, len(labels.classes))), votes

    ((_, result),) = run_in_batches([1], Budget.of(points.device), run)
    return result


def _directions(points: Tensor) -> Tensor:
    """Unit vectors, whose Euclidean order is that of the cosine. Rows of zeros get an axis at right angles to all."""
    points = points.double()
    norms = points.norm(dim=1, keepdim=True)
    blank = norms == 0
    directions = points / norms.masked_fill(blank, 1)
    return torch.cat([directions, blank], 1) if blank.any() else directions
