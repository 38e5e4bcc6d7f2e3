"""From whatever a user passes to a `Source`, or to the targets that it stands for."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from csg_torch.data.in_memory import is_one_dataset, object_layout
from csg_torch.data.layouts import path_layout, split_path
from csg_torch.data.parts import REFERENCE_SPLITS, TARGET_SPLITS, Opener, Target
from csg_torch.data.pictures import is_image_name
from csg_torch.data.source import Source
from csg_torch.data.values import as_bytes
from csg_torch.errors import InputError
from csg_torch.settings import checked_integer

__all__ = ["Target", "adapted_reference", "find_targets", "open_photos", "open_source"]

_MOST_PHOTOS = 32


def adapted_reference(reference: Source, targets: Sequence[Target]) -> Source:
    """The reference as these targets need it; the same object if they need nothing."""
    for target in targets:
        if target.adapt_reference:
            try:
                return target.adapt_reference(reference)
            except InputError:  # It fails alone when its turn comes, and the next can tell.
                continue
    return reference


def open_source(given: Any, name: str) -> Source:
    """Of a dataset with splits, the training split. `name` stands in messages for data that has no path."""
    if isinstance(given, Source):
        return given
    if isinstance(given, str | os.PathLike):
        path, part = split_path(given)
        return path_layout(path, part, as_target=False).one(path, REFERENCE_SPLITS).open()
    return object_layout(name, given).one(name, REFERENCE_SPLITS).open()


def open_photos(given: Any) -> list[Tensor] | None:
    """A few colour or grey pictures, each uint8 [C,H,W], from any source."""
    if given is None:
        return None
    source = open_source(given, "frost_photos")
    pieces = source.read(np.arange(min(source.count, _MOST_PHOTOS)))
    return [as_bytes(photo) for piece in pieces for photo in piece.items]


def find_targets(given: Any) -> list[Target]:
    """From a source, a suite, a list of paths, {name: source or suite} or {name: {severity: source}}."""
    if isinstance(given, list) and given and all(_is_set_path(item) for item in given):
        given = _by_name(given)
    if isinstance(given, Mapping) and not is_one_dataset(given):
        targets = [target.under(str(name)) for name, source in given.items() for target in _targets(str(name), source)]
    else:
        name = _path_name(given) if isinstance(given, str | os.PathLike) else "target"
        targets = [replace(target, name=target.name or name) for target in _targets(name, given)]
    if len(targets) == 1:  # It is opened early to be checked, and need not be opened again.
        return [replace(targets[0], open=_Once(targets[0].open))]
    if not targets:
        raise InputError("There is no target to compare.")
    return targets


def _path_name(given: str | os.PathLike[str]) -> str:
    """What a target is called after its path."""
    path, part = split_path(given)
    name = Path(os.path.abspath(path)).name if path.is_dir() else path.stem  # noqa: PTH100 (links keep their name)
    return name if part in (None, "flat", "classes", "sets") or "=" in str(part) else f"{name}/{part}"


def _targets(name: str, given: Any, severity: int | None = None) -> list[Target]:
    """Named within `name`."""
    if isinstance(given, Mapping) and severity is None and not is_one_dataset(given):
        levels = [checked_integer(f"Each severity of {name!r}", level) for level in given]
        return [t for level, source in zip(levels, given.values(), strict=True) for t in _targets(name, source, level)]
    if isinstance(given, str | os.PathLike):
        return _path_targets(given, severity)
    if isinstance(given, Source):
        return [Target("", severity, lambda: given)]
    called = "the target" if name == "target" else f"target {name!r}"
    layout = object_layout(called, given)
    parts = layout.parts if layout.is_suite and severity is None else [layout.one(called, TARGET_SPLITS)]
    return [target.under(part.name) for part in parts for target in _targets(name, part.open(), severity)]


def _is_set_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) and not is_image_name(os.fspath(item))


def _by_name(paths: list[Any]) -> Any:
    """By the whole path where names repeat. One path is left alone, so that a suite's sets keep their own names."""
    names = [_path_name(path) for path in paths]
    repeats = Counter(names)
    found = {name if repeats[name] == 1 else str(path): path for name, path in zip(names, paths, strict=True)}
    return paths[0] if len(paths) == 1 else found


def _path_targets(given: str | os.PathLike[str], severity: int | None) -> list[Target]:
    path, part = split_path(given)
    path = path.absolute()  # It is opened later, maybe in another process.
    try:
        layout = path_layout(path, part, as_target=True)
        if layout.is_suite and severity is None:
            return layout.parts
        return [replace(layout.one(path, TARGET_SPLITS), severity=severity)]
    except InputError as error:
        reason = str(error)

    def fail() -> Source:
        raise InputError(reason)

    return [Target("", severity, fail, on_disk=True)]


class _Once:
    """Like `functools.cache`, which cannot be sent to another process."""

    def __init__(self, opener: Opener) -> None:
        self._opener = opener
        self._source: Source | None = None

    def __call__(self) -> Source:
        self._source = self._source or self._opener()
        return self._source
