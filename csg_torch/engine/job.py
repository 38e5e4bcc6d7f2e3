"""What one call asks to have compared. It names no device, so it can be sent to another machine."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch

from csg_torch.corruptions.sources import Corruption, find_corruptions, require_corruptible
from csg_torch.data.digests import digest_of
from csg_torch.data.form import Form
from csg_torch.data.labels import Labels
from csg_torch.data.opening import Target, adapted_reference, find_targets, open_photos
from csg_torch.data.source import Source
from csg_torch.engine.classes import require_common_class
from csg_torch.engine.reference import Reference
from csg_torch.engine.targets import prepared_targets
from csg_torch.errors import InputError
from csg_torch.settings import Settings


@dataclass(frozen=True)
class Job:
    targets: list[Target]
    corruptions: list[Corruption]
    recipe: str | None  # Identifies the corruptions. None if one is a user's function, which nothing identifies.

    @classmethod
    def of(
        cls,
        target: Any,
        corrupt: Any,
        severities: int | Iterable[int] | None,
        frost_photos: Any,
        reference: Source | None,
    ) -> Self:
        photos = open_photos(frost_photos)
        corruptions = find_corruptions(corrupt, severities, photos)
        if target is None and corruptions and reference is None:
            raise InputError("A saved detector holds no images to corrupt. Give a target as well.")
        if target is None and not corruptions:
            raise InputError("There is no target to compare. Give one, or corrupt the reference's own images.")
        try:
            recipe = json.dumps([[corrupt] if isinstance(corrupt, str) else corrupt, digest_of(photos or ())])
        except TypeError:
            recipe = None
        return cls(find_targets(reference if target is None else target), corruptions, recipe)

    @property
    def may_fail(self) -> bool:
        return len(self.targets) > 1

    def require_adapted(self, reference: Reference) -> None:
        """A suite such as ImageNet-C needs its crop applied to the reference, which is too late after the fit."""
        form = reference.form
        stand_in = Source(reference.name, reference.count, form.shape, lambda _: iter(()), form.values)
        stand_in.mixed_sizes = form.mixed_sizes
        needed = adapted_reference(stand_in, self.targets)
        if (needed.shape, needed.mixed_sizes) != (form.shape, form.mixed_sizes):
            raise InputError(
                f"These targets were resized and cropped to {needed.shape[2]}×{needed.shape[1]}, and this detector's "
                "reference was not, which would look like shift. Fit it for them: csg fit REFERENCE --for TARGET, "
                "or fit(reference, for_target=target)."
            )

    def check(self, form: Form, labels: Labels | None) -> None:
        """Every target whose fault would stop the run."""
        for target in self.targets:
            if not (self.may_fail and target.on_disk):
                source = form.conform(target.open(), torch.device("cpu"))
                require_common_class(labels, source)
                if self.corruptions:
                    require_corruptible(source)

    def prepared(self, form: Form, settings: Settings, device: torch.device) -> list[Target]:
        conform = partial(form.conform, device=device)
        return prepared_targets(self.targets, self.corruptions, conform, settings.pool_severities, settings.seed)
