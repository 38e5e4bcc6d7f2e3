"""What a run has finished, kept in its output folder, and whose results lie there.

<out>/.journal/run.json              what is being compared, and the digests of the result files that this run wrote
<out>/.journal/detector.safetensors  the fit, until the run is complete
<out>/.journal/<key>.rows            one batch's rows, until the run is complete: a line of JSON, then an .npz
"""

import hashlib
import json
import secrets
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from csg_torch.data.opening import Target
from csg_torch.engine.run import Finished
from csg_torch.errors import InputError
from csg_torch.report.storage import results_from_bytes, results_to_bytes
from csg_torch.runtime.files import JOURNAL, other_results, write_atomically
from csg_torch.runtime.progress import Callback, Meter

_SAVING = "saving"  # In place of the digests of the result files: if saving is cut short, all are this run's own.


class Journal:
    """For a folder that the caller holds."""

    def __init__(self, folder: Path, result_files: Sequence[str], overwrite: bool) -> None:
        self._folder, self._result_files, self._overwrite = folder, result_files, overwrite
        self._home = folder / JOURNAL
        self.detector_path = self._home / "detector.safetensors"
        self.was_complete = False  # This very run, and its results are in the folder
        self._identity: dict[str, Any] = {}
        self._written: dict[str, str] | str = {}
        self._positions: dict[tuple[str, int | None], int] = {}
        self._digests: dict[int, str | None] = {}

    @property
    def can_resume(self) -> bool:
        return None not in self._identity.values()

    def resume(self, identity: dict[str, Any], targets: Sequence[Target], progress: Callback) -> list[Finished]:
        """What this very run has finished before. A part of `identity` that cannot be known is None."""
        self._positions = {(target.name, target.severity): position for position, target in enumerate(targets)}
        self._identity = json.loads(json.dumps(identity | {"list of targets": list(self._positions)}))
        earlier = self._earlier()
        self._written = earlier.get("written", {})
        results = self._results()
        if not self._overwrite:
            self._require_own(results)
        complete = earlier.get("digests") if results else None
        paths, entries = list(self._home.glob("*.rows")), []
        if (difference := self._difference(earlier.get("identity"))) is None:
            entries = [] if complete else [entry for path in paths for entry in _read(path)]
            digests = enumerate(complete) if complete else ((self._position(e), e.digest) for e in entries)
            self._digests = dict(digests)
            difference = self._changed_target(targets, progress)
        if difference and (paths or results) and not self._overwrite:
            raise other_results(self._folder, difference)
        self.was_complete = bool(complete) and not self._overwrite
        if difference or (complete and self._overwrite):
            self._clear()  # Before the new identity is written, so that old rows never stand under it
            entries, self._digests = [], {}
        if not self.was_complete:
            self._record(results)
        return entries

    def add(self, batch: Sequence[Finished]) -> None:
        """A target that failed is not kept, so that the next run tries it again."""
        self._digests |= {self._position(entry): entry.digest for entry in batch if not entry.result.error}
        if self.can_resume and (kept := [entry for entry in batch if entry.digest and not entry.result.error]):
            marks = json.dumps([(entry.digest, entry.whole) for entry in kept]).encode()
            content = marks + b"\n" + results_to_bytes([entry.result for entry in kept])
            # Waiting for the disk would stall a GPU, and damage shows in the archive's checksums.
            write_atomically({self._home / f"{secrets.token_hex(8)}.rows": content}, sync=False)

    def finish(self, save: Callable[[], object], complete: bool) -> None:
        if not self._overwrite:
            self._require_own(self._results())
        self._record(_SAVING, self.was_complete)
        save()
        self._record(self._results(), complete)
        if complete:
            self._clear()

    def _position(self, entry: Finished) -> int:
        return self._positions[entry.result.target, entry.result.severity]

    def _earlier(self) -> dict[str, Any]:
        try:
            return json.loads((self._home / "run.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    def _difference(self, earlier: dict[str, Any] | None) -> str | None:
        if earlier is None:
            return "its journal does not say of what"
        for part, value in self._identity.items():
            before = earlier.get(part)
            if value is None or before is None:
                return f"there is no telling whether the {part} is the same"
            if isinstance(value, dict) and value != before:
                name = next(name for name in (*value, *before) if value.get(name, ...) != before.get(name, ...))
                return f"{name} was {before.get(name)!r}, and is now {value.get(name)!r}"
            if value != before:
                return f"the {part} has changed"
        return None

    def _changed_target(self, targets: Sequence[Target], progress: Callback) -> str | None:
        if not self._digests:
            return None
        meter = Meter(progress, "Resuming", len(self._digests))
        for position, digest in sorted(self._digests.items()):
            target = targets[position]
            if digest is None:
                return f"there is no telling whether the target {target.name!r} is the same"
            try:
                if target.open().digest() != digest:
                    return f"the target {target.name!r} has changed"
            except InputError as error:
                return f"the target {target.name!r} can no longer be read ({error})"
            meter(1)
        return None

    def _results(self) -> dict[str, str]:
        found = {}
        for name in self._result_files:
            if (path := self._folder / name).is_file():
                with path.open("rb") as file:
                    found[name] = hashlib.file_digest(file, "sha256").hexdigest()
        return found

    def _require_own(self, results: dict[str, str]) -> None:
        if isinstance(self._written, dict):
            for name, digest in results.items():
                if self._written.get(name) != digest:
                    raise other_results(self._folder, f"this run did not write the {name} that is there")

    def _record(self, written: dict[str, str] | str, complete: bool = False) -> None:
        self._written = written
        digests = [self._digests[position] for position in self._positions.values()] if complete else None
        content = json.dumps({"identity": self._identity, "written": written, "digests": digests})
        write_atomically({self._home / "run.json": content.encode()})

    def _clear(self) -> None:
        for path in (*self._home.glob("*.rows"), self.detector_path):
            path.unlink(missing_ok=True)


def _read(path: Path) -> list[Finished]:
    """Nothing from a damaged file, whose rows are then made again."""
    marks, _, content = path.read_bytes().partition(b"\n")
    try:
        pairs = zip(results_from_bytes(content), json.loads(marks), strict=True)
        return [Finished(result, digest, whole) for result, (digest, whole) in pairs]
    except (zipfile.BadZipFile, ValueError, EOFError, LookupError, TypeError, RuntimeError):
        return []
