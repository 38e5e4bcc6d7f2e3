"""Labels as users hold them, and how the classes of two sources correspond."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch

from csg_torch.errors import InputError
from csg_torch.runtime.tensors import as_tensor

Label = int | str


@dataclass(frozen=True)
class Labels:
    codes: np.ndarray  # Each image's position in `classes`
    classes: list[Label]  # Those that have an image, in order
    numbers: list[int] | None = None  # For named classes, the source's own integer for each
    name_count: int | None = None  # Of the names that it numbers, with or without images

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.classes))


def parse_labels(what: str, values: Any, count: int, names: Sequence[Any] | None = None) -> Labels:
    """From integers or strings, flat or as a column, or from one-hot rows. `names[i]` names the integer i."""
    array = _as_array(what, values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    elif array.ndim == 2 and array.dtype.kind in "biuf":
        if not (np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all()):
            raise InputError(f"{what} have {array.shape[1]} columns but are not one-hot. Give one class an image.")
        array = array.argmax(1)
    if array.shape != (count,):
        raise InputError(f"{what} have shape {list(array.shape)}, but there are {count:,} images.")
    if array.dtype.kind == "O":
        array = np.array([_label_text(what, value) for value in array])
    distinct, codes = np.unique(array, return_inverse=True)
    classes: list[Any] = [_label_text(what, value) for value in distinct.tolist()]
    if not all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in classes):
        return Labels(codes, classes)
    order = sorted(range(len(classes)), key=lambda position: int(classes[position]))
    codes, numbers = np.argsort(order)[codes], [int(classes[position]) for position in order]
    if names is None:
        return Labels(codes, list(numbers))
    if numbers[0] < 0 or numbers[-1] >= len(names):
        raise InputError(f"{what} run from {numbers[0]} to {numbers[-1]}, but there are {len(names)} class names.")
    texts = [_label_text(what, names[number]) for number in numbers]
    # ImageNet has two classes called "crane".
    repeated = {text for text, times in zip(*np.unique(texts, return_counts=True), strict=True) if times > 1}
    texts = [f"{text} ({number})" if text in repeated else text for text, number in zip(texts, numbers, strict=True)]
    if all(re.fullmatch(r"0|-?[1-9][0-9]*", text) for text in texts):
        return parse_labels(what, np.array(texts)[codes], count)
    return Labels(codes, list(texts), numbers, len(names))


def parse_groups(what: str, values: Any, count: int) -> np.ndarray:
    """Each image's group, as text, so that 3 and "3" are one group."""
    groups = parse_labels(what, values, count)
    return np.array([str(name) for name in groups.classes])[groups.codes]


def match_classes(reference: Labels, target: Labels) -> np.ndarray:
    """For each class of the target, its position among the reference's, or -1."""
    ours, theirs = _keys(reference, target), _keys(target, reference)
    positions = {key: position for position, key in enumerate(ours)}
    return np.array([positions.get(key, -1) for key in theirs])


def _keys(labels: Labels, other: Labels) -> list[str]:
    """Names, or the source's own numbers where the other side has bare integers and no name in common."""
    names = _spellings(labels)
    if labels.numbers is not None and isinstance(other.classes[0], int) and not set(names) & set(_spellings(other)):
        if labels.name_count is not None and int(other.classes[-1]) >= labels.name_count:
            raise InputError(
                f"One side has {labels.name_count} named classes ({', '.join(names[:5])}) and the other bare integers "
                f"up to {other.classes[-1]}, so there is no telling which is which. Name the integers with a `classes` "
                "array, or give the folder a subfolder for every class, even an empty one."
            )
        return [str(number) for number in labels.numbers]
    return names


def _spellings(labels: Labels) -> list[str]:
    """The folder 007 is the class 7, and macOS spells é in file names as two characters."""
    names = [str(name) for name in labels.classes]
    plain = [re.sub(r"^0+(?=[0-9]+$)", "", unicodedata.normalize("NFC", name)) for name in names]
    return plain if len(set(plain)) == len(names) else names


def _as_array(what: str, values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        return values.detach().cpu().to(torch.float64 if values.is_floating_point() else values.dtype).numpy()
    if hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray):
        return _as_array(what, as_tensor(what, values))
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be integers or strings, one an image ({error}).") from error
    # NumPy would turn a NaN among strings into the text "nan".
    return np.asarray(values, dtype=object) if isinstance(values, list | tuple) and array.dtype.kind == "U" else array


def _label_text(what: str, value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Real | np.bool_) and float(value).is_integer():
        return str(int(value))  # type: ignore[arg-type]
    raise InputError(f"{what} must be integers or strings, but one is {value!r}.")
