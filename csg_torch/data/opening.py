"""From whatever a user passes to a `Source`, or to the targets that it stands for."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from csg_torch.data.arrays import array_source
from csg_torch.data.numpy_files import open_npy, open_npz
from csg_torch.data.source import Source
from csg_torch.errors import InputError, require_choice
from csg_torch.settings import checked_integer

_MOST_PHOTOS = 32


@dataclass(frozen=True)
class Target:
    """One set to compare. It is opened when its turn comes, so a long suite starts at once and holds one at a time."""

    name: str
    severity: int | None
    open: Callable[[], Source]
    on_disk: bool = False  # A bad file fails alone; a bad array stops the run before it starts.
    adapt_reference: Callable[[Source], Source] | None = None  # What was done to its clean images, such as a crop


def adapted_reference(reference: Source, targets: Sequence[Target]) -> Source:
    """The reference as these targets need it; the same object if they need nothing."""
    adapt = next((target.adapt_reference for target in targets if target.adapt_reference), None)
    return reference if adapt is None else adapt(reference)


def open_source(given: Any, name: str) -> Source:
    """`name` stands in messages for data that has no path."""
    if isinstance(given, Source):
        return given
    if isinstance(given, str | os.PathLike):
        path = _existing(given)
        openers = {".npy": open_npy, ".npz": open_npz}
        require_choice(f"kind of file for {path}:", path.suffix.lower(), openers)
        return openers[path.suffix.lower()](path)
    if isinstance(given, tuple):
        if len(given) not in (2, 3):
            raise InputError(f"{name} must be (images, labels) or (images, labels, groups), not {len(given)} items.")
        return array_source(name, *given)
    return array_source(name, given)


def open_photos(given: Any) -> list[Tensor] | None:
    """A few colour or grey pictures, each uint8 [C,H,W], from any source."""
    if given is None:
        return None
    source = open_source(given, "frost_photos")
    pieces = source.read(np.arange(min(source.count, _MOST_PHOTOS)))
    return [photo.float().round().clamp(0, 255).byte() for piece in pieces for photo in piece.items]


def find_targets(given: Any) -> list[Target]:
    """From a source, {name: source} or {name: {severity: source}}."""
    if not isinstance(given, Mapping):
        given = {Path(given).stem if isinstance(given, str | os.PathLike) else "target": given}
    targets = [target for name, source in given.items() for target in _targets(str(name), source)]
    if len(targets) == 1:  # It is opened early to be checked, and need not be opened again.
        return [replace(targets[0], open=cache(targets[0].open))]
    if not targets:
        raise InputError("There is no target to compare.")
    return targets


def _targets(name: str, given: Any, severity: int | None = None) -> Iterator[Target]:
    if isinstance(given, Mapping) and severity is None:
        for level, source in given.items():
            yield from _targets(name, source, checked_integer(f"Each severity of {name!r}", level))
    elif isinstance(given, str | os.PathLike):
        path = _existing(given)
        yield Target(name, severity, lambda: open_source(path, name), on_disk=True)
    else:
        source = open_source(given, "the target" if name == "target" else f"target {name!r}")
        yield Target(name, severity, lambda: source)


def _existing(given: str | os.PathLike[str]) -> Path:
    path = Path(given).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    return path
