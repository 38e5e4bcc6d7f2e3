"""Records as pandas tables, with the same column types however many values are missing."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from csg_torch.records import Images, TargetResult

_FORMULA = re.compile(r"[\s\x00-\x1f\ufeff]*[=+@\uff1d\uff0b\uff20\uff0d-]|[\t\r\n]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_SCORES = dict.fromkeys(("csg", "csg_low", "csg_high", "p_value"), "float64") | {"shifted": "boolean"}
_KEYS = {"target": "object", "severity": "Int64"}
ROW_COLUMNS = {
    **_KEYS,
    "label": None,
    "n_reference": "int64",
    "n_target": "int64",
    **_SCORES,
    "note": "object",
    "shift_in": "object",
    "k": "Int64",
}
SUMMARY_COLUMNS = {
    **_KEYS,
    "classes": "int64",
    "classes_shifted": "int64",
    **_SCORES,
    "shift_in": "object",
    "proportions_p_value": "float64",
    "proportions_changed": "boolean",
    "unchecked_share": "float64",
    "error": "object",
    "note": "object",
}
_PROPORTION_COLUMNS = {
    **_KEYS,
    "label": None,
    "reference_share": "float64",
    "target_share": "float64",
    "estimated": "bool",
}


def frame(records: Sequence[dict[str, Any]], columns: dict[str, Any]) -> pd.DataFrame:
    def column(name: str, kind: Any) -> pd.Series:
        values = [record[name] for record in records]
        return label_column(values) if kind is None else pd.Series(values, dtype=kind)

    return pd.DataFrame({name: column(name, kind) for name, kind in columns.items()})


def label_column(labels: list[int | str]) -> pd.Series:
    """Integers if all are. Text stays Python's, since Arrow's refuses a folder name that is not UTF-8."""
    return pd.Series(labels, dtype=object if any(isinstance(label, str) for label in labels) else None)


def coded(values: pd.Series | np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Each value's position among the distinct ones, or -1 for a missing one, and those in order of appearance."""
    if values.dtype.kind != "O" or isinstance(values.dtype, pd.CategoricalDtype):
        codes, distinct = pd.factorize(values)
        return codes, distinct.tolist()
    # Given nothing but strings, pandas compares C strings, and confuses names that hold NUL or are not UTF-8.
    codes, distinct = pd.factorize(np.append(np.asarray(values, object), np.array([None])))
    return codes[:-1], distinct.tolist()


def proportions_table(results: Sequence[TargetResult]) -> pd.DataFrame:
    records = [
        dict(zip(_PROPORTION_COLUMNS, (result.target, result.severity, *shares, mix.estimated), strict=True))
        for result in results
        if (mix := result.proportions)
        for shares in zip(mix.labels, mix.reference, mix.target, strict=True)
    ]
    return frame(records, _PROPORTION_COLUMNS)


def images_in_order(images: Images, top: int | None) -> np.ndarray:
    """Positions of the `top` of the target and then of the reference, furthest from the other side first."""
    ranked, count = np.lexsort((images.indices, -images.scores, ~images.is_target)), np.count_nonzero(images.is_target)
    return np.concatenate([ranked[:count][:top], ranked[count:][:top]])


def culprits_table(results: Sequence[TargetResult], top: int | None) -> pd.DataFrame:
    keys, sides, ids, scores = [], [np.zeros(0, bool)], [np.zeros(0, np.int64)], [np.zeros(0, np.float32)]
    for result in results:
        for row in result.rows:
            if (images := row.all_images or row.images) is None:
                continue
            order = images_in_order(images, top)
            keys.append({"target": result.target, "severity": result.severity, "label": row.label})
            sides.append(images.is_target[order])
            scores.append(images.scores[order])
            indices = images.indices[order]
            names = None if images.names is None else images.names[order]
            ids.append(indices if names is None else np.where(names.astype(bool), names, indices.astype(object)))
    table = frame(keys, {**_KEYS, "label": None})
    table = table.iloc[np.repeat(np.arange(len(keys)), [len(part) for part in sides[1:]])].reset_index(drop=True)
    side = pd.Categorical.from_codes(np.concatenate(sides).astype(np.int8), pd.Index(["reference", "target"]))
    names = np.concatenate(ids)
    return table.assign(side=side, id=pd.Series(names, dtype=names.dtype), score=np.concatenate(scores))


def csv_text(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    columns = [_cells(column) for _, column in table.items()]
    return "\r\n".join([",".join(map(_cell, table.columns)), *map(",".join, zip(*columns, strict=True)), ""])


def _cells(column: pd.Series) -> list[str]:
    """Each distinct value is formatted once, which makes this several times as fast as `to_csv`."""
    if column.dtype == np.float32:  # The scores of images, which are all there and seldom equal
        return ("%.7g " * len(column) % tuple(column.tolist())).split()
    codes, values = coded(column)
    texts = map(_cell if column.dtype.kind == "O" else str, values)
    return np.array([*texts, ""], dtype=object)[codes].tolist()


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return str(value)
    text = f"'{value}" if _FORMULA.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
