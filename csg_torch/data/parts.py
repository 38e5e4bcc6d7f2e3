"""What a path holds: one set, the splits of a dataset, or a suite of sets. Nothing is read until a part is opened."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from csg_torch.data.source import Source
from csg_torch.errors import InputError, require_choice

Opener = Callable[[], Source]

REFERENCE_SPLITS = ("train",)
TARGET_SPLITS = ("test", "val")
_SPLIT_WORDS = {
    "train": ("train", "training"),
    "test": ("test", "testing"),
    "val": ("val", "valid", "validation", "dev", "eval"),
}


@dataclass(frozen=True)
class Target:
    """One set to compare. It is opened when its turn comes, so a long suite starts at once and holds one at a time."""

    name: str
    severity: int | None
    open: Opener
    on_disk: bool = False  # A bad file fails alone; a bad array stops the run before it starts.
    adapt_reference: Callable[[Source], Source] | None = None  # What was done to its clean images, such as a crop

    def under(self, outer: str) -> "Target":
        return replace(self, name="/".join(filter(None, (outer, self.name))))


@dataclass(frozen=True)
class Layout:
    parts: list[Target]  # Named within the path; the only one of a plain source has no name.
    are_splits: bool = False

    @classmethod
    def single(cls, opener: Opener) -> "Layout":
        return cls.named({"": opener})

    @classmethod
    def named(cls, openers: Mapping[str, Opener]) -> "Layout":
        return cls([Target(name, None, opener, True) for name, opener in openers.items()], are_splits(openers))

    @property
    def is_suite(self) -> bool:
        return not self.are_splits and (len(self.parts) > 1 or self.parts[0].severity is not None)

    def chosen(self, path: object, name: str) -> "Layout":
        """A set by its name, or one severity of it by "name/severity"."""
        keys = [(part.name, f"{part.name}/{part.severity}".lstrip("/")) for part in self.parts]
        if parts := [replace(part, name="") for part, key in zip(self.parts, keys, strict=True) if name == key[0]]:
            return Layout(parts)
        for part, key in zip(self.parts, keys, strict=True):
            if name == key[1]:
                return Layout([replace(part, name="", severity=None)])
        if len(self.parts) == 1 and not self.parts[0].name:
            raise InputError(f"{path} holds one set, so it has no part {name!r}.")
        require_choice(f"part of {path}:", name, list(dict.fromkeys(key[0] or key[1] for key in keys)))
        raise AssertionError

    def one(self, path: object, kinds: tuple[str, ...]) -> Target:
        """The only set, or the first of these kinds of split that is there, with a note that says so."""
        if self.is_suite and len(self.parts) > 1:
            raise self._ambiguity(path)
        for kind in kinds:
            found = [part for part in self.parts if split_kind(part.name) == kind]
            if len(found) == 1:
                return self._noted(path, found[0])
            if found:
                break
        if len(self.parts) == 1:
            return self._noted(path, self.parts[0])
        raise self._ambiguity(path)

    def _ambiguity(self, path: object) -> InputError:
        names = [f"{p.name}/{p.severity}".lstrip("/") if p.severity is not None else p.name for p in self.parts]
        listed = ", ".join(names[:6]) + ", …" * (len(names) > 6)
        advice = f"Choose: {path}#{names[0]}" if isinstance(path, Path) else "Pass one of them."
        if isinstance(path, Path) and (path / self.parts[0].name).is_dir() and self.parts[0].severity is None:
            advice += f", or {path}#classes if they are classes"
        return InputError(f"{path} holds {len(names)} sets ({listed}), where one is needed. {advice}")

    def _noted(self, path: object, part: Target) -> Target:
        advice = "; choose another with #name after the path" * isinstance(path, Path)
        notes = [f"Its {part.name} split was used{advice}."] * (len(self.parts) > 1)
        return replace(part, name="", open=lambda: part.open().noted(*notes))


def split_kind(name: str) -> str | None:
    """For names such as "Training", "seg_test" and "val2017"."""
    words = set(re.findall("[a-z]+", name.lower()))
    return next((kind for kind, spellings in _SPLIT_WORDS.items() if words.intersection(spellings)), None)


def are_splits(names: Collection[str]) -> bool:
    """A class may be called "train", and a suite's sets "test_fog" and "test_snow"."""
    kinds = [split_kind(name) for name in names]
    return (kinds.count("train") == 1 and len(set(kinds) - {None}) > 1) or (
        None not in kinds and len(set(kinds)) == len(kinds) > 0
    )
