"""Results as bytes and back, whole and with no pickle: an .npz of every row's images, and JSON for the rest."""

import io
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from csg_torch.records import Images, Proportions, Row, TargetResult
from csg_torch.report.examples import Example
from csg_torch.report.tables import coded
from csg_torch.report.thumbnails import TargetKey, Thumbnails

_ARRAYS = ("is_target", "indices", "scores", "names", "layout")
_PICTURE, _REFERENCE = "picture", -1  # A thumbnail is "picture_<position of its target, or -1>_<index>".


def arrays_to_bytes(arrays: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def arrays_from_bytes(content: bytes) -> dict[str, np.ndarray]:
    with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as archive:
        return dict(archive)


def results_to_bytes(results: Sequence[TargetResult]) -> bytes:
    return report_to_bytes(results, [])


def results_from_bytes(content: bytes) -> list[TargetResult]:
    return report_from_bytes(content)[0]


def report_to_bytes(results: Sequence[TargetResult], examples: Sequence[Example]) -> bytes:
    """The results, and the thumbnails of these examples."""
    arrays = _result_arrays(results)
    positions = {(result.target, result.severity): at for at, result in enumerate(results)}
    for example in examples:
        target = positions[example.record["target"], example.record["severity"]]
        for owner, images in ((target, example.culprits), (_REFERENCE, example.typical)):
            arrays |= {f"{_PICTURE}_{owner}_{i.position}": i.picture for i in images if i.picture is not None}
    return arrays_to_bytes(arrays)


def report_from_bytes(content: bytes) -> tuple[list[TargetResult], Thumbnails]:
    arrays = arrays_from_bytes(content)
    results = _results(arrays)
    pictures: dict[int, dict[int, np.ndarray]] = {}
    for name in arrays:
        if name.startswith(_PICTURE):
            owner, index = map(int, name.split("_")[1:])
            pictures.setdefault(owner, {})[index] = arrays[name]
    reference = pictures.pop(_REFERENCE, None)
    targets: dict[TargetKey, Any] = {(results[at].target, results[at].severity): pictures[at] for at in pictures}
    return results, Thumbnails(reference, targets)


def _result_arrays(results: Sequence[TargetResult]) -> dict[str, Any]:
    parts: dict[str, list[np.ndarray]] = {name: [] for name in _ARRAYS}

    def plain(value: Any) -> dict[str, Any]:
        if not isinstance(value, Images):
            return vars(value)
        present = [name for name in _ARRAYS if getattr(value, name) is not None]
        for name in present:
            parts[name].append(getattr(value, name))
        return {"count": len(value.indices), "arrays": present}

    arrays = {"json": _encoded(json.dumps(list(results), default=plain))}
    arrays |= {name: np.concatenate(parts[name]) for name in _ARRAYS if parts[name]}
    if "names" in arrays:  # A suite has the same file names in every target.
        codes, names = coded(arrays["names"].astype(object))
        arrays |= {"names": codes.astype(np.int32), "distinct_names": _encoded(json.dumps(names))}
    return arrays


def _encoded(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


def _results(arrays: dict[str, np.ndarray]) -> list[TargetResult]:
    if "names" in arrays:  # The code of None is -1.
        names = np.array([*json.loads(arrays["distinct_names"].tobytes()), None], dtype=object)
        arrays["names"] = names[arrays["names"]]

    def images(entry: dict[str, Any] | None) -> Images | None:
        if entry is None:
            return None
        parts: dict[str, Any] = dict.fromkeys(_ARRAYS)
        for name in entry["arrays"]:
            parts[name], arrays[name] = arrays[name][: entry["count"]], arrays[name][entry["count"] :]
        return Images(**parts)

    results = []
    for entry in json.loads(arrays["json"].tobytes()):
        rows = [Row(**row | {key: images(row[key]) for key in ("images", "all_images")}) for row in entry["rows"]]
        proportions = entry["proportions"] and Proportions(**entry["proportions"])
        results.append(TargetResult(**entry | {"rows": rows, "proportions": proportions}))
    return results
