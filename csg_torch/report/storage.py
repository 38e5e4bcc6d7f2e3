"""Results as bytes and back, whole and with no pickle: an .npz of every row's images, and JSON for the rest."""

import io
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from csg_torch.records import Images, Proportions, Row, TargetResult

_ARRAYS = ("is_target", "indices", "scores", "layout")


def results_to_bytes(results: Sequence[TargetResult]) -> bytes:
    arrays: dict[str, list[np.ndarray]] = {name: [] for name in _ARRAYS}

    def plain(value: Any) -> dict[str, Any]:
        if not isinstance(value, Images):
            return vars(value)
        for name in _ARRAYS:
            if (array := getattr(value, name)) is not None:
                arrays[name].append(array)
        names = None if value.names is None else value.names.tolist()
        return {"count": len(value.indices), "names": names, "has_layout": value.layout is not None}

    text = np.frombuffer(json.dumps(list(results), default=plain).encode(), np.uint8)
    joined: dict[str, Any] = {name: np.concatenate(parts) for name, parts in arrays.items() if parts}
    buffer = io.BytesIO()
    np.savez(buffer, json=text, **joined)
    return buffer.getvalue()


def results_from_bytes(content: bytes) -> list[TargetResult]:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        arrays = dict(archive)

    def next_part(name: str, count: int) -> np.ndarray:
        part, arrays[name] = arrays[name][:count], arrays[name][count:]
        return part

    def images(entry: dict[str, Any] | None) -> Images | None:
        if entry is None:
            return None
        is_target, indices, scores = (next_part(name, entry["count"]) for name in _ARRAYS[:3])
        names = None if entry["names"] is None else np.array(entry["names"], dtype=object)
        layout = next_part("layout", entry["count"]) if entry["has_layout"] else None
        return Images(is_target, indices, names, scores, layout)

    results = []
    for entry in json.loads(arrays["json"].tobytes()):
        rows = [Row(**row | {key: images(row[key]) for key in ("images", "all_images")}) for row in entry["rows"]]
        proportions = entry["proportions"] and Proportions(**entry["proportions"])
        results.append(TargetResult(**entry | {"rows": rows, "proportions": proportions}))
    return results
