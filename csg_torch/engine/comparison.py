"""One comparison from start to end: resumed from its folder, scored here or on a cluster, journalled and saved."""

import os
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from csg_torch import __version__
from csg_torch.data.digests import digest_of, file_stamp
from csg_torch.data.form import Form
from csg_torch.data.opening import Target
from csg_torch.data.source import Source
from csg_torch.embedding.base import Embedding
from csg_torch.embedding.choice import choose_embedding
from csg_torch.embedding.network import Network
from csg_torch.engine import saved
from csg_torch.engine.cluster import run_on_cluster
from csg_torch.engine.job import Job
from csg_torch.engine.journal import Journal
from csg_torch.engine.measure import with_search_chosen
from csg_torch.engine.reference import Reference, fit_reference
from csg_torch.engine.run import Finished, run_targets
from csg_torch.errors import InputError
from csg_torch.records import TargetResult
from csg_torch.report.provenance import describe_run
from csg_torch.report.results import SAVED_FILES, Report
from csg_torch.report.thumbnails import Pictures, Thumbnails
from csg_torch.runtime.files import held, write_atomically
from csg_torch.runtime.progress import Callback, Meter
from csg_torch.seeds import host_generator
from csg_torch.settings import EXPORT_SUFFIX, Settings


@dataclass(frozen=True)
class Comparison:
    reference: Reference | Source  # A source is fitted only once the folder is known to be free.
    pictures: Source | Pictures | None  # Of the reference
    job: Job
    settings: Settings
    device: torch.device
    progress: Callback
    cluster: str | None  # Ray's address

    def run(self, out: str | os.PathLike[str] | None, overwrite: bool, page: bool) -> Report:
        if isinstance(self.reference, Reference):
            self.job.require_adapted(self.reference)
        self.job.check(self._form, self.reference.labels)
        targets = self.job.prepared(self._form, self.settings, self.device)
        if out is None:
            return self._report(self._fitted(), targets, None, lambda _: None)
        with held(out) as folder:
            journal = Journal(folder, SAVED_FILES, overwrite)
            earlier = journal.resume(self._identity(), targets, self.progress)
            report = self._reloaded(folder, targets) if journal.was_complete else None
            # Results that were reloaded are saved again for what may be missing, and nothing of them is removed.
            replace_files = report is None
            if report is None:
                report = self._report(self._fitted_once(journal), targets, earlier, journal.add)
            complete = not any(result.error for result in report.results)
            journal.finish(partial(report.save, folder, overwrite=replace_files, page=page), complete)
        return report

    @property
    def _form(self) -> Form:
        return self.reference.form if isinstance(self.reference, Reference) else Form.of(self.reference)

    @cached_property
    def _embedding(self) -> Embedding:
        if isinstance(self.reference, Reference):
            return self.reference.embedding
        return choose_embedding(self._form, self.settings)

    def _identity(self) -> dict[str, Any]:
        """All that rows depend on, but for each target's own data."""
        reference, form, embedding = self.reference, self._form, self._embedding
        if isinstance(reference, Reference):
            digest: str | None = saved.fit_digest(reference, self.settings)
        else:
            content = reference.digest()
            digest = content and digest_of([content, form])
        marks = list(embedding.state().values())  # A network's weights
        if isinstance(embedding, Network) and not isinstance(self.settings.embedding, str):
            # The code of a user's module can change too, and shows in what it makes of fixed noise.
            noise = torch.from_numpy(host_generator(0, "identity").integers(0, 256, (2, *form.shape), np.uint8))
            marks.append(embedding(embedding.views(noise.to(self.device))))
        elif str(self.settings.embedding).endswith(EXPORT_SUFFIX):
            marks.append(torch.tensor(file_stamp(self.settings.embedding) or ()))
        return {
            "version of csg-torch": __version__,
            "settings": saved.lasting_settings(self.settings),
            "embedding": saved.checksum({str(at): mark for at, mark in enumerate(marks)}),
            "reference": digest,
            "corruption": self.job.recipe,
        }

    def _reloaded(self, folder: Path, targets: list[Target]) -> Report | None:
        try:
            report = Report.load(folder)
        except InputError:  # A file was deleted.
            return None
        return Report(report.run, report.results, self._thumbnails(targets))

    def _thumbnails(self, targets: list[Target]) -> Thumbnails:
        pictures = self.pictures
        return Thumbnails(
            self._form.conform(pictures, self.device) if isinstance(pictures, Source) else pictures, targets
        )

    def _fitted(self) -> Reference:
        if isinstance(self.reference, Reference):
            return self.reference
        return fit_reference(self.reference, self.settings, self.device, self.progress, self._embedding)

    def _fitted_once(self, journal: Journal) -> Reference:
        """A resumed run goes on with the fit of its first part, even on another device."""
        path = journal.detector_path
        if path.exists():
            try:
                return saved.restore(saved.checked_tensors(path), self.settings, self.device).reference
            except InputError:
                path.unlink()  # Damaged
        reference = self._fitted()
        # Pixels and features would copy the user's data into the folder, and are the same when read again.
        if journal.can_resume and reference is not self.reference and not saved.holds_the_data(reference):
            write_atomically({path: saved.to_bytes(reference, self.settings)})
        return reference

    def _report(
        self,
        reference: Reference,
        targets: list[Target],
        earlier: list[Finished] | None,
        keep: Callable[[list[Finished]], None],
    ) -> Report:
        """`earlier` is None for a run that has no journal."""
        results = _whole_results(earlier or [])
        due = [at for at, target in enumerate(targets) if (target.name, target.severity) not in results]
        # The target is taken to be as large as the reference. A cluster's workers may not have FAISS.
        largest = int(np.bincount(reference.codes[reference.trained :], minlength=1).max())
        settings = with_search_chosen(self.settings, reference.features, [largest] * 2 if self.cluster is None else [])
        run = describe_run(reference.name, reference.notes, settings, self.device, reference.form.is_features)
        meter = Meter(self.progress, "Comparing", len(targets))
        meter(len(results))
        used = set()
        with closing(replace(self, settings=settings)._scored(reference, targets, due, earlier, meter)) as scored:
            for batch, device in scored:
                keep(batch)
                results |= _whole_results(batch)
                used.add(device)
        if names := sorted(filter(None, used)):
            run = replace(run, device=f"{', '.join(names)}, through Ray")
        ordered = [results[target.name, target.severity] for target in targets]
        if all(result.error for result in ordered):
            raise InputError(ordered[0].error)
        return Report(run, ordered, self._thumbnails(targets))

    def _scored(
        self, reference: Reference, targets: list[Target], due: list[int], earlier: list[Finished] | None, meter: Meter
    ) -> Generator[tuple[list[Finished], str | None], None, None]:
        """With the name of the device, where that is a cluster's."""
        if self.cluster is not None and due:
            yield from run_on_cluster(self.cluster, reference, self.job, due, self.settings, meter, earlier is not None)
            return
        chosen = [targets[at] for at in due]
        for batch in run_targets(reference, chosen, self.settings, meter, self.job.may_fail, earlier):
            yield batch, None


def _whole_results(entries: list[Finished]) -> dict[tuple[str, int | None], TargetResult]:
    return {(entry.result.target, entry.result.severity): entry.result for entry in entries if entry.whole}
