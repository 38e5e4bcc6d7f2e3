"""Whether a target is made from the reference's own images."""

from enum import Enum

import numpy as np
import torch
from torch import Tensor

from csg_torch.data.source import Source, origins
from csg_torch.embedding.fingerprints import distances_to_nearest
from csg_torch.embedding.loader import embed
from csg_torch.engine import draws
from csg_torch.engine.reference import Reference
from csg_torch.errors import InputError
from csg_torch.seeds import host_generator

_PROBE, _PROBED_CLASSES = 96, 16
_ROUNDING = 4  # Of a fingerprint, on another device


class Kinship(Enum):
    UNRELATED = "unrelated"
    ALTERED = "altered"  # An image of the same name, or in the same place, is a version of the reference's.
    SAME = "same"


def reference_origins(reference: Reference, target: Source) -> np.ndarray:
    """[R], to compare with `target_origins`: file stems if both sides have them, or else positions."""
    if reference.names is None or target.names is None:
        return reference.indices
    return origins(reference.names, None, np.arange(len(reference.names)))


def target_origins(reference: Reference, target: Source, indices: np.ndarray) -> np.ndarray:
    return origins(None if reference.names is None else target.names, target.period, indices)


def find_kinship(reference: Reference, target: Source, codes: tuple[np.ndarray, np.ndarray]) -> Kinship:
    """`codes` are the classes of the reference's rows and of the target's images, in one numbering."""
    rows, indices = _namesakes(reference, target, codes)
    same_size = target.count == reference.count
    if len(rows) < 4 and not (same_size and len(reference.indices) == target.count):
        return Kinship.UNRELATED
    probed = _probed(rows, codes[0])
    try:
        probe = embed(
            target, np.sort(indices[probed]) if len(probed) else np.arange(min(8, target.count)), reference.embedding
        )
    except InputError:
        return Kinship.UNRELATED
    if same_size and (distances_to_nearest(probe.fingerprints, reference.fingerprints) <= _ROUNDING).all():
        everything = np.arange(target.count) if len(reference.indices) == target.count else indices
        found = embed(target, everything, reference.embedding, with_fingerprints=False)
        if _same_points(reference.features, codes[0], found.features, codes[1][found.indices]):
            return Kinship.SAME
    probed = probed[np.isin(indices[probed], probe.indices)]
    if len(probed) < 4:
        return Kinship.UNRELATED
    # Each image against its namesake, and against the namesake of another image of its class.
    classes = draws.by_class(rows[probed], codes[0][rows[probed]], 1)
    others = np.concatenate([np.roll(members, 1) for members in classes])
    own, other = (reference.fingerprints[part.tolist()].double() for part in (rows[probed], others))
    theirs = probe.fingerprints[np.searchsorted(probe.indices, indices[probed]).tolist()].double()
    gain = (theirs - other).square().sum(1) - (theirs - own).square().sum(1)
    return Kinship.ALTERED if gain.mean() > 4 * gain.std() / len(gain) ** 0.5 else Kinship.UNRELATED


def _probed(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Positions among the rows, class by class: several random ones of each of a few classes."""
    order = np.argsort(rows)
    classes = [members for members in draws.by_class(order, codes[rows[order]], 1) if len(members) > 1]
    classes = classes[:: max(1, len(classes) // _PROBED_CLASSES)][:_PROBED_CLASSES]
    return np.concatenate([order[:0], *(members[: _PROBE // len(classes)] for members in classes)])


def _namesakes(reference: Reference, target: Source, codes: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, ...]:
    """Rows of the reference and indices of the target with the same origin and class."""
    indices = np.arange(target.period or target.count)
    ours, theirs = reference_origins(reference, target), target_origins(reference, target, indices)
    if ours.dtype.kind == "i":
        rows = np.flatnonzero(ours < len(indices))
        rows = rows if np.array_equal(codes[0][rows], codes[1][ours[rows]]) else rows[:0]
        return rows, ours[rows]
    keys = [
        np.char.add(np.char.add(code.astype(str), "/"), names)
        for code, names in ((codes[0], ours), (codes[1][indices], theirs))
    ]
    return np.intersect1d(keys[0], keys[1], return_indices=True)[1:]


def _same_points(ours: Tensor, our_codes: np.ndarray, theirs: Tensor, their_codes: np.ndarray) -> bool:
    """In any order, class by class, and to the rounding of another device."""
    if not np.array_equal(np.sort(our_codes), np.sort(their_codes)):
        return False
    direction = torch.from_numpy(host_generator(0, "same points").standard_normal(ours.shape[1])).to(ours.device)
    sums = []
    for features, codes in ((ours, our_codes), (theirs, their_codes)):
        along = torch.cat([part.double() @ direction for part in features.split(1024)]).cpu().numpy()
        sums.append(np.concatenate([np.sort(part) for part in draws.by_class(along, codes, 1)]))
    return bool(np.abs(sums[0] - sums[1]).max() <= 1e-4 * sums[0].std())
