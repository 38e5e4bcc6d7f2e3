"""Choosing the images of one class, so that no original and no group is used twice."""

from typing import NamedTuple

import numpy as np

from csg_torch.data.source import Source
from csg_torch.engine import draws
from csg_torch.engine.kinship import reference_origins, target_origins
from csg_torch.engine.reference import Reference
from csg_torch.records import Row
from csg_torch.settings import Settings


class Sides(NamedTuple):
    """Rows of the reference, and images of the target: its indices at first, and rows of `Plan.embedded` in a plan."""

    reference: np.ndarray
    target: np.ndarray

    def head(self, count: int | None, balance: bool = False) -> "Sides":
        ours, theirs = self.reference[:count], self.target[:count]
        return Sides(ours[: len(theirs)], theirs[: len(ours)]) if balance else Sides(ours, theirs)


class Chooser:
    def __init__(
        self, reference: Reference, target: Source, settings: Settings, related: bool, reference_codes: np.ndarray
    ) -> None:
        self._reference, self._target, self._settings = reference, target, settings
        self._origins = reference_origins(reference, target) if related else None
        self._training_codes = reference_codes[: reference.trained]

    def choose(self, row: Row, code: int, sides: Sides, keep_reference: bool) -> tuple[Sides, Sides]:
        """The images to score, and those of them that are independent. `keep_reference` leaves that side uncapped."""
        reference, settings = self._reference, self._settings
        if self._origins is not None:
            theirs = target_origins(reference, self._target, sides.target)
            fresh = ~np.isin(theirs, self._origins[: reference.trained][self._training_codes == code])
            ours = sides.reference[: None if keep_reference else settings.max_per_set]
            kept = draws.one_side_only(self._origins[ours], theirs[fresh])
            if common := int((~kept[0]).sum() + (~kept[1]).sum()):
                row.notes.append(f"{common} images have a version on the other side: one of each was used")
            sides = Sides(ours[kept[0]], sides.target[fresh][kept[1]])
        independent = self._one_per_group(sides)
        if settings.deduplicate:
            if dropped := sum(map(len, sides)) - sum(map(len, independent)):
                row.notes.append(f"{dropped} images left out: one of each group was used")
            sides = independent
        scored = sides.head(settings.max_per_set, settings.balance)
        if keep_reference:
            scored = Sides(sides.reference, scored.target)
        if independent is sides:
            return scored, scored
        return scored, Sides(*(part[np.isin(part, chosen)] for part, chosen in zip(independent, scored, strict=True)))

    def _one_per_group(self, sides: Sides) -> Sides:
        ours, theirs = sides
        our_groups, their_groups = self._reference.groups, self._target.groups
        if our_groups is None and their_groups is None:
            return sides
        if our_groups is not None:
            ours = ours[draws.ranks_within(our_groups[ours]) == 0]
        if their_groups is not None:
            theirs = theirs[draws.ranks_within(their_groups[theirs]) == 0]
        if our_groups is not None and their_groups is not None:
            theirs = theirs[~np.isin(their_groups[theirs], our_groups[: self._reference.trained])]
            kept = draws.one_side_only(our_groups[ours], their_groups[theirs])
            ours, theirs = ours[kept[0]], theirs[kept[1]]
        return Sides(ours, theirs)
