"""What the engine yields. Tables, files and pages are all made from these."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Images:
    """Images of one row, from both sides."""

    is_target: np.ndarray
    indices: np.ndarray  # In each one's source
    names: np.ndarray | None  # File names, where either source has them; None for an image that has none
    scores: np.ndarray  # Mean distance to the 5 nearest images of the other side
    layout: np.ndarray | None  # [n,2], where there is a projection


@dataclass
class Row:
    """One class of one target. What could not be measured is None, and `notes` say why."""

    label: int | str
    n_reference: int
    n_target: int
    notes: list[str] = field(default_factory=list)
    k: int | None = None
    csg: float | None = None
    standard_error: float | None = None
    p_value: float | None = None
    block_p_values: dict[str, float] = field(default_factory=dict)  # "content" and "texture"
    images: Images | None = None  # The scored ones
    all_images: Images | None = None  # With `score_all`


@dataclass(frozen=True)
class Proportions:
    labels: list[int | str]
    reference: list[float]
    target: list[float]
    p_value: float
    estimated: bool  # From the images of a target that has no labels


@dataclass
class TargetResult:
    target: str
    severity: int | None
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    proportions: Proportions | None = None
    unchecked_share: float = 0.0  # Of its images: unreadable, or in a class that could not be scored
    error: str | None = None  # Why the whole target failed


@dataclass(frozen=True)
class Run:
    """What all the results of a report have in common."""

    reference: str
    reference_notes: list[str]
    settings: dict[str, Any]
    device: str
    versions: dict[str, str]
