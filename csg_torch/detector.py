"""Fit a reference once, and compare any number of targets with it."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
from torch import Tensor

from csg_torch.data.opening import adapted_reference, find_targets, open_source
from csg_torch.data.source import Source
from csg_torch.embedding.loader import embed
from csg_torch.engine import draws, saved
from csg_torch.engine.comparison import Comparison
from csg_torch.engine.job import Job
from csg_torch.engine.reference import Reference, fit_reference
from csg_torch.errors import InputError
from csg_torch.report.provenance import describe_run
from csg_torch.report.results import Report
from csg_torch.report.thumbnails import Pictures, read_thumbnails
from csg_torch.runtime.devices import pick_device
from csg_torch.runtime.files import writable_file, write_atomically
from csg_torch.runtime.flags import fixed_flags
from csg_torch.runtime.progress import Callback, reporting
from csg_torch.runtime.ray_connection import checked_address
from csg_torch.settings import Settings

_THUMBNAILS, _LEAST_A_CLASS, _MOST_A_CLASS = 2000, 4, 32


class Detector:
    """Takes the settings of docs/settings.md as keywords."""

    def __init__(self, *, progress: bool | Callback | None = None, **settings: Any) -> None:
        self.settings = Settings.resolve(**settings)
        self.device = pick_device(self.settings.device)
        self.progress = progress
        self._fit: tuple[Reference, Source | Pictures | None] | None = None  # With the source, or saved thumbnails

    @fixed_flags()
    def fit(self, reference: Any, *, for_target: Any = None) -> Self:
        """Trains the autoencoder, if there is one, and embeds the reference images that will be scored.

        `for_target` is a suite, such as ImageNet-C, whose resize and crop the reference should be given.
        """
        source = open_source(reference, "the reference")
        if for_target is not None:
            source = adapted_reference(source, find_targets(for_target))
        with reporting(self.progress) as callback:
            self._fit = fit_reference(source, self.settings, self.device, callback), source
        return self

    @fixed_flags()
    def compare(
        self,
        target: Any = None,
        *,
        corrupt: Any = None,
        severities: int | Iterable[int] | None = None,
        frost_photos: Any = None,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
        page: bool = True,
        ray: bool | str | None = None,
    ) -> Report:
        """Scores each class of each target: a source, {name: source} or {name: {severity: source}}.

        `corrupt` adds corrupted versions of the target or, with no target, of the reference.
        With `out`, rows are journalled and the report is saved there, and the same call resumes after an interruption.
        `ray` is True for a local Ray cluster, or the address of one.
        """
        reference, pictures = self._fitted
        job = Job.of(target, corrupt, severities, frost_photos, pictures if isinstance(pictures, Source) else None)
        return self._run(reference, pictures, job, out, overwrite, page, ray)

    @fixed_flags()
    def embed(self, source: Any) -> Tensor:
        """[N,D]: the features that comparisons use, in the source's order and on the detector's device."""
        reference, _ = self._fitted
        opened = reference.form.conform(open_source(source, "the source"), self.device)
        found = embed(opened, np.arange(opened.count), reference.embedding, with_fingerprints=False)
        if opened.unreadable:
            raise InputError(" ".join(opened.unreadable_notes()))
        return found.features

    @fixed_flags()
    def save(self, path: str | os.PathLike[str], *, thumbnails: bool = False, overwrite: bool = False) -> Path:
        """One file, which needs none of the reference's images. With `thumbnails`, it holds a few for the report."""
        reference, _ = self._fitted
        file = writable_file(path, overwrite)
        write_atomically({file: saved.to_bytes(reference, self.settings, self._thumbnails() if thumbnails else None)})
        if saved.holds_the_data(reference) and not reference.form.is_features:
            message = f"{file} holds the reference images themselves, since its embedding is pixels."
            warnings.warn(message, stacklevel=3)
        return file

    @classmethod
    @fixed_flags()
    def load(cls, path: str | os.PathLike[str], *, progress: bool | Callback | None = None, **settings: Any) -> Self:
        """Settings that the fit does not depend on may be changed. A user's module is passed again, as `embedding`."""
        chosen, tensors = saved.read(Path(path).expanduser(), settings)
        detector = cls(progress=progress, **vars(chosen))
        detector._fit = saved.restore(tensors, detector.settings, detector.device)
        return detector

    def to_dict(self) -> dict[str, Any]:
        """What was fitted, and with what settings, as JSON."""
        reference, _ = self._fitted
        return {
            **asdict(
                describe_run(reference.name, reference.notes, self.settings, self.device, reference.form.is_features)
            ),
            "count": reference.count,
            "shape": list(reference.form.shape),
            "classes": [] if reference.labels is None else list(reference.labels.classes),
        }

    @property
    def _fitted(self) -> tuple[Reference, Source | Pictures | None]:
        if self._fit is None:
            raise InputError("This detector has no reference yet: call fit first.")
        return self._fit

    def _thumbnails(self) -> Pictures | None:
        """Of the first images of each class, which every comparison uses."""
        reference, pictures = self._fitted
        if pictures is None:
            raise InputError("This detector was loaded from a file with no thumbnails, so it has none to save.")
        if not isinstance(pictures, Source):
            return pictures
        each = min(max(_THUMBNAILS // len(reference.class_counts), _LEAST_A_CLASS), _MOST_A_CLASS)
        rows = draws.capped(reference.scored_rows, reference.codes, each)
        return read_thumbnails(reference.form.conform(pictures, self.device), np.sort(reference.indices[rows]))

    def _run(
        self,
        reference: Reference | Source,
        pictures: Source | Pictures | None,
        job: Job,
        out: str | os.PathLike[str] | None,
        overwrite: bool,
        page: bool,
        ray: bool | str | None,
    ) -> Report:
        address = checked_address(ray)
        with reporting(self.progress) as callback:
            comparison = Comparison(reference, pictures, job, self.settings, self.device, callback, address)
            return comparison.run(out, overwrite, page)


@fixed_flags()
def compare(
    reference: Any,
    target: Any = None,
    *,
    corrupt: Any = None,
    severities: int | Iterable[int] | None = None,
    frost_photos: Any = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    page: bool = True,
    ray: bool | str | None = None,
    **settings: Any,
) -> Report:
    """`Detector(**settings).fit(reference).compare(target)`, with the targets and `out` checked before any training.

    `reference` may also be the path of a saved detector.
    """
    if saved.is_detector(reference):
        detector = Detector.load(reference, **settings)
        job = Job.of(target, corrupt, severities, frost_photos, None)
        return detector._run(*detector._fitted, job, out, overwrite, page, ray)
    detector = Detector(**settings)
    source = open_source(reference, "the reference")
    job = Job.of(target, corrupt, severities, frost_photos, source)
    source = adapted_reference(source, job.targets)
    return detector._run(source, source, job, out, overwrite, page, ray)
