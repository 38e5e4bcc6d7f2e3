"""Corruptions as users name them, and as wrappers of a source: its images are corrupted as they are read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from csg_torch.corruptions.apply import apply_corruption
from csg_torch.corruptions.suites import SUITES
from csg_torch.corruptions.transforms import transformed
from csg_torch.data.source import Piece, Source
from csg_torch.data.values import as_bytes
from csg_torch.errors import InputError, require_choice
from csg_torch.seeds import device_generator, stable_seed
from csg_torch.settings import checked_integer

_RECIPES = {recipe: None for suite in SUITES.values() for recipe in suite.recipes}


@dataclass(frozen=True)
class Corruption:
    name: str
    severity: int | None
    apply: Callable[[Tensor, Iterator[int]], Tensor]  # uint8 [n,C,H,W] and a seed for each image -> uint8

    def wrap(self, source: Source, seed: int) -> Source:
        require_corruptible(source)

        def change(piece: Piece) -> Tensor:
            images = as_bytes(piece.items)
            key = seed, "corruption", self.name, self.severity
            return self.apply(images, (stable_seed(*key, index) for index in piece.indices.tolist()))

        return source.mapped(change, clean=source)


def require_corruptible(source: Source) -> None:
    if source.is_features or source.shape[0] not in (1, 3):
        raise InputError(f"Corruptions need grey or colour images, which {source.name} does not hold.")
    if source.values.scale is None:
        raise InputError(f"Corruptions need pixels in 0–255 or 0–1, but {source.name} has {source.values}.")


def find_corruptions(
    given: Any, severities: int | Iterable[int] | None = None, frost_photos: Sequence[Tensor] | None = None
) -> list[Corruption]:
    """From a suite, a name, "suite/name" or a function; a list of those; or {name: function}."""
    if given is None:
        if severities is not None:
            raise InputError("severities chooses among the corruptions of corrupt, which is not set.")
        return []
    levels = None
    if severities is not None:
        levels = [
            checked_integer("severities", s) for s in (severities if isinstance(severities, Iterable) else [severities])
        ]
    items: Iterable[tuple[Any, Any]]
    if isinstance(given, Mapping):
        items = given.items()
    else:
        items = ((None, item) for item in (given if isinstance(given, list | tuple) else [given]))
    found: list[Corruption] = []
    for name, item in items:
        if callable(item):
            name = str(name or getattr(item, "__name__", type(item).__name__)).strip("<>")
            found.append(Corruption(name, None, partial(transformed, name, item)))
        else:
            recipes = _recipes(item)
            for suite, recipe in recipes:
                shown = f"{name}/{recipe}" if name and len(recipes) > 1 else name or recipe
                found += _graded(shown, recipe, suite, levels, frost_photos)
    if not found:
        raise InputError("corrupt and severities leave no corruption to apply.")
    return found


def built_in(name: str, severity: int | None, suite: str, frost_photos: Sequence[Tensor] | None) -> Corruption:
    def apply(images: Tensor, seeds: Iterator[int]) -> Tensor:
        # A recipe draws for a whole batch at once, so only the first seed is used.
        generator = device_generator(images.device, next(seeds))
        return apply_corruption(images, name, severity, suite, generator, frost_photos)

    return Corruption(name, severity, apply)


def suite_and_recipe(name: Any) -> tuple[str, str]:
    """From "suite/recipe", or a recipe alone: CIFAR-C's version, where both suites have one."""
    suite, _, recipe = str(name).rpartition("/")
    if not suite:
        require_choice("corruption", recipe, _RECIPES)
        suite = "cifar-c" if recipe in SUITES["cifar-c"].recipes else "mnist-c"
    require_choice("suite", suite, SUITES)
    require_choice(f"{suite} corruption", recipe, SUITES[suite].recipes)
    return suite, recipe


def _recipes(item: Any) -> list[tuple[str, str]]:
    if isinstance(item, str) and item in SUITES:
        return [(item, recipe) for recipe in SUITES[item].recipes]
    if "/" not in str(item)[1:]:
        require_choice("corruption or suite", item, {**SUITES, **_RECIPES})
    return [suite_and_recipe(item)]


def _graded(
    name: str, recipe: str, suite: str, levels: list[int] | None, frost_photos: Sequence[Tensor] | None
) -> list[Corruption]:
    known: Sequence[int | None] = SUITES[suite].severities
    if levels is not None and known != (None,):
        if not set(levels) <= set(known):
            raise InputError(f"severities must be from 1 to {known[-1]}, not {levels}.")
        known = sorted(set(levels))
    return [Corruption(name, level, built_in(recipe, level, suite, frost_photos).apply) for level in known]
