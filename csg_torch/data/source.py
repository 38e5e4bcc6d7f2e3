"""What the engine knows of any data: labels, names, and how to read chosen images."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from torch import Tensor

from csg_torch.data.digests import Digest, digest_of
from csg_torch.data.labels import Labels, parse_labels
from csg_torch.data.values import Values
from csg_torch.errors import InputError

MAX_COUNT = 50_000_000
MAX_PIXELS = 80_000_000
PIECE_VALUES = 1 << 23
_MOST_NAMED = 100


class Piece(NamedTuple):
    """Consecutive items of one shape: images [n,C,H,W] as `Values.convert` gives them, or features [n,D]."""

    indices: np.ndarray
    items: Tensor


Reader = Callable[[np.ndarray], Iterator[Piece]]


@dataclass(eq=False)
class Source:
    name: str  # For messages
    count: int
    shape: tuple[int, ...]  # (C, H, W) of a typical image, or (D,)
    read: Reader
    """Yields the items asked for with their indices, on any device, in pieces of bounded size that depend on the
    indices alone. It leaves out an item that cannot be read, and enters the reason in `unreadable`."""
    values: Values = field(default_factory=Values)
    labels: Labels | None = None
    groups: np.ndarray | None = None  # Text. Images of one group (a scene, a patient) are not independent.
    names: np.ndarray | None = None  # Objects: each file's path within the source. Without them, an id is an index.
    columns: list[str] | None = None  # For features from a table, the name of each
    mixed_sizes: bool = False
    file_format: str | None = None  # The usual one, such as "JPEG"
    period: int | None = None  # For pooled severities: image i is a version of image i % period.
    clean: "Source | None" = None  # What a corrupted source is made from
    notes: tuple[str, ...] = ()  # What was done to read it, for the summary
    overlooked: int = 0  # Images that lie with it, but in no class
    unreadable: dict[int, str] = field(default_factory=dict)
    oddities: dict[int, str] = field(default_factory=dict)  # How an image that was read differed from the rest
    content_digest: Digest = lambda: None

    def digest(self) -> str | None:
        """Changes whenever the content, names, labels or groups do. None if the content cannot be known."""
        if (content := self.content_digest()) is None:
            return None
        labels = () if self.labels is None else vars(self.labels).values()
        return digest_of(
            [content, self.count, self.overlooked, self.shape, self.columns, self.names, self.groups, *labels]
        )

    @property
    def is_features(self) -> bool:
        return len(self.shape) == 1

    def unreadable_notes(self) -> list[str]:
        reasons = [self.unreadable[index] for index in sorted(self.unreadable)]
        return [f"Unreadable images skipped: {len(reasons):,}.", *reasons[:_MOST_NAMED]] if reasons else []

    def reading_notes(self) -> list[str]:
        """On the images read so far."""
        counts = sorted(Counter(self.oddities.values()).items())
        return [*(f"{oddity}: {count:,}." for oddity, count in counts), *self.unreadable_notes()]

    def noted(self, *notes: str) -> "Source":
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    def mapped(self, change: Callable[[Piece], Tensor], **fields: object) -> "Source":
        """The same source with each piece changed as it is read, and with other `fields`."""
        result = copy.copy(self)
        result.read = lambda indices: (Piece(piece.indices, change(piece)) for piece in self.read(indices))
        vars(result).update(fields)
        return result


def require_count(name: str, count: int) -> None:
    if count == 0:
        raise InputError(f"{name} is empty.")
    if count > MAX_COUNT:
        raise InputError(f"{name} holds more than {MAX_COUNT:,} items, which is the limit. Pass a random part of it.")


def require_pixels(name: str, pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(
            f"{name} has {pixels:,} pixels an image, and the limit is {MAX_PIXELS:,}. Cut them into tiles."
        )


def origins(names: np.ndarray | None, period: int | None, indices: np.ndarray) -> np.ndarray:
    """What an image would share with its altered copy in another source: its file's stem, or else its position."""
    if names is not None:
        return np.array([PurePosixPath(name).stem for name in names[indices]], dtype=str)
    return indices % period if period else indices


def pooled(name: str, parts: Sequence[Source]) -> Source:
    """Severities as one source. They must hold versions of the same images, or at least the same kind of data."""
    first = parts[0]
    if len({(part.shape, part.values.scale is None, part.labels is None, part.names is None) for part in parts}) > 1:
        raise InputError(f"The severities of {name} cannot be pooled: they differ in shape, range or labelling.")
    bounds = np.cumsum([0, *(part.count for part in parts)])

    def read(indices: np.ndarray) -> Iterator[Piece]:
        owners = np.searchsorted(bounds, indices, side="right") - 1
        for owner, (part, start) in enumerate(zip(parts, bounds, strict=False)):
            yield from (
                Piece(piece.indices + start, piece.items) for piece in part.read(indices[owners == owner] - start)
            )
            result.unreadable.update({int(index + start): reason for index, reason in part.unreadable.items()})
            result.oddities.update({int(index + start): oddity for index, oddity in part.oddities.items()})

    def content_digest() -> str | None:
        digests = [part.digest() for part in parts]
        return None if None in digests else digest_of(digests)

    result = copy.copy(first)
    result.name, result.count, result.period = name, int(bounds[-1]), first.count
    result.read, result.content_digest, result.unreadable, result.oddities = read, content_digest, {}, {}
    result.labels = _joined_labels(name, [part.labels for part in parts if part.labels is not None])
    for attribute in ("groups", "names"):
        arrays = [getattr(part, attribute) for part in parts]
        setattr(result, attribute, None if any(array is None for array in arrays) else np.concatenate(arrays))
    return result


def _joined_labels(name: str, parts: list[Labels]) -> Labels | None:
    if not parts:
        return None
    if all(part.classes == parts[0].classes for part in parts):
        return replace(parts[0], codes=np.concatenate([part.codes for part in parts]))
    texts = np.concatenate([np.array(part.classes, dtype=str)[part.codes] for part in parts])
    return parse_labels(f"The labels of {name}", texts, len(texts))
