"""The numbers of a table, as features."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from csg_torch.errors import InputError

Place = Callable[[int], str]
"""Where a row is, for messages, from its position."""

_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
_NUMBER_LIKE = re.compile(r"\W{0,3}\d[\d.,'\s]*(?:[eE][-+]?\d+)?\W{0,3}")  # Also 1'000, 5% and (3)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def feature_matrix(frame: pd.DataFrame, place: Place) -> tuple[np.ndarray, list[str]]:
    """[N,D], and the names of the columns that hold it. Columns of text are left out."""
    cells = {name: frame[name].to_numpy() for name in frame.columns if not pd.api.types.is_numeric_dtype(frame[name])}
    texts = [name for name, column in cells.items() if _is_text(column)]
    written = {name: column for name, column in cells.items() if name not in texts and not _holds_vectors(column)}
    decimal_comma = _has_decimal_commas(frame, written, place)
    names, parts = [name for name in frame.columns if name not in texts], []
    for name in names:
        if name in written:
            part = np.array([_number(cell, decimal_comma) for cell in cells[name]])
        elif name in cells:
            part = _vectors(name, cells[name], place)
        else:
            part = frame[name].to_numpy()
            part = frame[name].to_numpy(np.float64, na_value=np.nan) if part.dtype == object else part
        parts.append(part.reshape(len(frame), -1))
        if len(bad := np.flatnonzero(~np.isfinite(parts[-1]).all(1))):
            cell = frame[name].iloc[bad[0]]
            problem = "is empty" if isinstance(cell, str) and not cell else f"holds {str(cell)[:40]!r}"
            raise InputError(f"{place(bad[0])}: column {name!r} {problem}, where a plain number is needed.")
    return np.concatenate(parts, 1) if parts else np.empty((len(frame), 0)), names


def _holds_vectors(column: np.ndarray) -> bool:
    return any(isinstance(cell, np.ndarray | list) for cell in column[:16])


def _is_text(column: np.ndarray) -> bool:
    """A column with a few words among its numbers is damaged, and must not be dropped as text."""
    if column.dtype != object:
        return True  # Dates
    sample = column[:: len(column) // 200 + 1]
    if _holds_vectors(column):
        return not all(np.asarray(cell).dtype.kind in "biuf" for cell in sample if cell is not None)
    filled = [str(cell) for cell in sample if cell is not None and str(cell)]
    return 2 * sum(bool(_NUMBER_LIKE.fullmatch(cell)) for cell in filled) <= len(filled)


def _has_decimal_commas(frame: pd.DataFrame, written: dict[str, np.ndarray], place: Place) -> bool:
    """Only where nothing else could be meant: a comma can also set off thousands."""
    commas = (
        (at, name, cell)
        for name, column in written.items()
        for at, cell in enumerate(column)
        if isinstance(cell, str) and _DECIMAL_COMMA.fullmatch(cell)
    )
    if (first := next(commas, None)) is None:
        return False
    plain = (frame[name].abs() for name in frame.columns if frame[name].dtype == float)
    has_points = any(((column > 1) & (column % 1 > 0)).any() for column in plain) or any(
        "." in str(cell).removesuffix(".0") for column in written.values() for cell in column
    )
    where = f"{place(first[0])}: the comma of {first[2]!r} in column {first[1]!r}"
    advice = "Write numbers with one kind of decimal mark, and no other separator."
    if has_points:
        raise InputError(f"{where} is at odds with the points in other numbers. {advice}")
    if all(_MAYBE_THOUSANDS.fullmatch(cell) for _, _, cell in (first, *commas)):
        raise InputError(f"{where} could be a decimal mark or set off thousands. {advice}")
    return True


def _number(cell: object, decimal_comma: bool) -> float:
    text = str(cell).replace("−", "-")
    try:
        return float(text.replace(",", ".") if decimal_comma else text)
    except ValueError:
        return np.nan


def _vectors(name: str, column: np.ndarray, place: Place) -> np.ndarray:
    shapes = [np.shape(cell) for cell in column]
    for at, shape in enumerate(shapes):
        if shape != shapes[0] or len(shape) != 1:
            raise InputError(f"{place(at)}: column {name!r} must hold flat lists of numbers, all of one length.")
    return np.stack(list(column))
