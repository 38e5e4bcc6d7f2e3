"""Fit a reference once, and compare any number of targets with it."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from csg_torch.corruptions.sources import Corruption, find_corruptions, require_corruptible
from csg_torch.data.form import Form
from csg_torch.data.opening import Target, find_targets, open_photos, open_source
from csg_torch.data.source import Source
from csg_torch.embedding.loader import embed
from csg_torch.engine.classes import require_common_class
from csg_torch.engine.reference import Reference, fit_reference
from csg_torch.engine.run import run_targets
from csg_torch.engine.targets import prepared_targets
from csg_torch.errors import InputError
from csg_torch.report.provenance import describe_run
from csg_torch.report.results import Report
from csg_torch.report.thumbnails import Thumbnails
from csg_torch.runtime.devices import pick_device
from csg_torch.runtime.flags import fixed_flags
from csg_torch.runtime.progress import Callback, Meter, reporting
from csg_torch.settings import Settings


class Detector:
    """Takes the settings of docs/settings.md as keywords."""

    def __init__(self, *, progress: bool | Callback | None = None, **settings: Any) -> None:
        self.settings = Settings.resolve(**settings)
        self.device = pick_device(self.settings.device)
        self.progress = progress
        self._reference: Reference | None = None
        self._source: Source | None = None  # For thumbnails, and for corruptions of the reference itself

    @fixed_flags()
    def fit(self, reference: Any) -> Self:
        """Trains the autoencoder, if there is one, and embeds the reference images that will be scored."""
        source = open_source(reference, "the reference")
        with reporting(self.progress) as callback:
            self._reference, self._source = fit_reference(source, self.settings, self.device, callback), source
        return self

    @fixed_flags()
    def compare(
        self,
        target: Any = None,
        *,
        corrupt: Any = None,
        severities: int | Iterable[int] | None = None,
        frost_photos: Any = None,
    ) -> Report:
        """Scores each class of each target: a source, {name: source} or {name: {severity: source}}.

        `corrupt` adds corrupted versions of the target or, with no target, of the reference.
        """
        corruptions = find_corruptions(corrupt, severities, open_photos(frost_photos))
        return self._run(self._targets(target, corruptions, self._source), corruptions)

    @fixed_flags()
    def embed(self, source: Any) -> Tensor:
        """[N,D]: the features that comparisons use, in the source's order and on the detector's device."""
        opened = self._fitted.form.conform(open_source(source, "the source"), self.device)
        found = embed(opened, np.arange(opened.count), self._fitted.embedding, with_fingerprints=False)
        if opened.unreadable:
            raise InputError(" ".join(opened.unreadable_notes()))
        return found.features

    @property
    def _fitted(self) -> Reference:
        if self._reference is None:
            raise InputError("This detector has no reference yet: call fit first.")
        return self._reference

    def _targets(self, target: Any, corruptions: Sequence[Corruption], reference: Source | None) -> list[Target]:
        if target is not None:
            return find_targets(target)
        if not corruptions or reference is None:
            raise InputError("There is no target to compare. Give one, or corrupt the reference's own images.")
        return find_targets(reference)

    def _run(self, targets: list[Target], corruptions: Sequence[Corruption]) -> Report:
        reference, settings = self._fitted, self.settings
        _check_early(reference.form, reference.labels, targets, corruptions)
        conform = partial(reference.form.conform, device=self.device)
        prepared = prepared_targets(targets, corruptions, conform, settings.pool_severities, settings.seed)
        with reporting(self.progress) as callback:
            meter = Meter(callback, "Comparing", len(prepared))
            finished = run_targets(reference, prepared, settings, meter, may_fail=len(targets) > 1)
            results = {(result.target, result.severity): result for result in finished}
        ordered = [results[target.name, target.severity] for target in prepared]
        if all(result.error for result in ordered):
            raise InputError(ordered[0].error)
        thumbnails = Thumbnails(self._source and conform(self._source), prepared)
        return Report(describe_run(reference.name, reference.notes, settings, self.device), ordered, thumbnails)


@fixed_flags()
def compare(
    reference: Any,
    target: Any = None,
    *,
    corrupt: Any = None,
    severities: int | Iterable[int] | None = None,
    frost_photos: Any = None,
    **settings: Any,
) -> Report:
    """`Detector(**settings).fit(reference).compare(target)`, with the targets checked before any training."""
    detector = Detector(**settings)
    corruptions = find_corruptions(corrupt, severities, open_photos(frost_photos))
    source = open_source(reference, "the reference")
    targets = detector._targets(target, corruptions, source)
    _check_early(Form.of(source), source.labels, targets, corruptions)
    return detector.fit(source)._run(targets, corruptions)


def _check_early(form: Form, labels: Any, targets: Sequence[Target], corruptions: Sequence[Corruption]) -> None:
    """Every target whose fault would stop the run."""
    for target in targets:
        if len(targets) == 1 or not target.on_disk:
            source = form.conform(target.open(), torch.device("cpu"))
            require_common_class(labels, source)
            if corruptions:
                require_corruptible(source)
