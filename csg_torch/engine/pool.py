"""The embedded images of the reference and of several targets, in one place that problems point into."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from csg_torch.embedding.fingerprints import copies_among
from csg_torch.engine.chooser import Sides
from csg_torch.engine.plan import Plan
from csg_torch.engine.reference import Reference
from csg_torch.records import Images
from csg_torch.runtime.tensors import empty_rows
from csg_torch.seeds import host_generator
from csg_torch.stats.sample import Sample


class Shelf:
    """Memory that one pool after another uses, so that the reference is copied into it once."""

    def __init__(self, reference: Reference) -> None:
        self.reference, self._features = reference, reference.features[:0]

    def holding(self, targets: list[Tensor]) -> Tensor:
        """The reference's features and then these, which are of one type. It is valid until the next call.

        Bytes are `centred` here, and not again in each problem.
        """
        head, parts = self.reference.features, targets
        end, kind = len(head) + sum(map(len, targets)), torch.promote_types(head.dtype, targets[0].dtype)
        if len(self._features) < end or self._features.dtype != kind:
            self._features = head  # Frees the old one first
            self._features, parts = empty_rows(end, head, kind), [head, *targets]
        room = self._features[end - sum(map(len, parts)) : end]
        for part, place in zip(parts, room.split([len(part) for part in parts]), strict=True):
            if kind == torch.uint8:
                torch.bitwise_xor(part, 128, out=place)
            else:
                place.copy_(part)
        return self._features[:end].view(torch.int8 if kind == torch.uint8 else kind)


class Pool:
    def __init__(self, shelf: Shelf, plans: Sequence[Plan], seed: int) -> None:
        reference = shelf.reference
        self._reference, self._plans, self._seed = reference, plans, seed
        sizes = [len(reference.indices), *(len(plan.embedded.indices) for plan in plans)]
        starts = np.cumsum(sizes)[:-1]
        self.problems = [problem for plan in plans for problem in plan.problems]
        self._starts = [start for plan, start in zip(plans, starts, strict=True) for _ in plan.problems]
        self.features = shelf.holding([plan.embedded.features for plan in plans])
        self._indices = np.concatenate([reference.indices, *(plan.embedded.indices for plan in plans)])
        names = [reference.names, *(_chosen(plan.source.names, plan.embedded.indices) for plan in plans)]
        self._names = np.concatenate(
            [np.full(n, None) if part is None else part for part, n in zip(names, sizes, strict=True)]
        )
        self._shuffles: dict[int, np.ndarray] = {}

    @cached_property
    def fingerprints(self) -> Tensor:
        if self._reference.form.is_features:
            return self.features
        return torch.cat([self._reference.fingerprints, *(plan.embedded.fingerprints for plan in self._plans)])

    def seen(self, sample: Sample) -> Tensor:
        """[B,N], true for copies of the images that the autoencoder was trained on."""
        return self._seen[sample.rows] & sample.real

    @cached_property
    def _seen(self) -> Tensor:
        targets, training = (
            self.fingerprints[len(self._reference.indices) :],
            self.fingerprints[: self._reference.trained],
        )
        return torch.cat([self._reference.seen, copies_among(targets, training)])

    def sample(self, batch: Sequence[int], sides: Sequence[Sides]) -> Sample:
        """For the problems at these positions."""
        lengths = [len(ours) + len(theirs) for ours, theirs in sides]
        rows = np.zeros((len(batch), max(lengths)), np.int64)
        for at, (position, (ours, theirs), length) in enumerate(zip(batch, sides, lengths, strict=True)):
            if length not in self._shuffles:
                self._shuffles[length] = host_generator(self._seed, "shuffle", length).permutation(length)
            rows[at, :length] = np.concatenate([ours, theirs + self._starts[position]])[self._shuffles[length]]
        on_device = torch.from_numpy(rows).to(self.features.device)
        return Sample(
            on_device, on_device >= len(self._reference.indices), torch.tensor(lengths, device=on_device.device)
        )

    def images(self, sample: Sample, scores: Tensor, layouts: Tensor | None = None) -> list[Images]:
        """Each problem's record, copied so that it does not keep the batch alive."""
        all_rows, all_scores = sample.rows.cpu().numpy(), scores.cpu().numpy()
        all_layouts = None if layouts is None else layouts.cpu().numpy()
        records = []
        for at, length in enumerate(sample.lengths.tolist()):
            rows = all_rows[at, :length]
            names = self._names[rows]
            records.append(
                Images(
                    is_target=rows >= len(self._reference.indices),
                    indices=self._indices[rows].astype(np.int32),
                    names=names if names.any() else None,
                    scores=all_scores[at, :length].copy(),
                    layout=None if all_layouts is None else all_layouts[at, :length].copy(),
                )
            )
        return records


def _chosen(names: np.ndarray | None, indices: np.ndarray) -> np.ndarray | None:
    return None if names is None else names[indices]
