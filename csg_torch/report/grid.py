"""Scores as a matrix of targets by classes, in the order that charts show them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from csg_torch.report.tables import coded

MOST_TARGETS = 120
MOST_NAMES = 30  # Of targets, once their severities are averaged


def mean_of_scored(csg: np.ndarray, axis: int) -> np.ndarray:
    """`nanmean`, without its warning where nothing was scored."""
    with np.errstate(invalid="ignore"):
        return np.nansum(csg, axis) / np.isfinite(csg).sum(axis)


@dataclass(frozen=True)
class Grid:
    """The most shifted target comes first, with its severities together and rising. Unscored ones come last."""

    targets: list[tuple[str, int | None]]
    labels: list[int | str]
    csg: np.ndarray  # [T,K], NaN where there is no score
    total: int  # Of targets, with those that were too many to show
    averaged: bool = False  # Whether any row is a mean over severities

    @classmethod
    def by_severity(cls, table: pd.DataFrame) -> Self:
        """A row for each target and severity."""
        return cls._of(table, table["severity"].to_numpy(float, na_value=-np.inf), MOST_TARGETS)

    @classmethod
    def by_name(cls, table: pd.DataFrame) -> Self:
        """A row for each target, averaged over its severities."""
        grid = cls._of(table, np.full(len(table), -np.inf), MOST_NAMES)
        return replace(grid, averaged=table["severity"].nunique() > 1)

    @classmethod
    def _of(cls, table: pd.DataFrame, severities: np.ndarray, most: int) -> Self:
        (name_codes, names), (columns, labels) = coded(table["target"]), coded(table["label"])
        level_codes, levels = pd.factorize(severities, sort=True)
        keys, rows = np.unique(name_codes * len(levels) + level_codes, return_inverse=True)
        name_of, level_of = np.divmod(keys, max(len(levels), 1))
        scores = table["csg"].to_numpy(float, na_value=np.nan)

        kept = np.argsort(_means(rows, scores, len(keys)), kind="stable")[:most]
        kept = kept[np.lexsort((keys[kept], _means(name_codes, scores, len(names))[name_of[kept]]))]
        places = np.full(len(keys), -1)
        places[kept] = np.arange(len(kept))
        shown = places[rows] >= 0
        csg = _means((places[rows] * len(labels) + columns)[shown], scores[shown], len(kept) * len(labels))
        targets = [
            (names[name], int(level) if np.isfinite(level) else None)
            for name, level in zip(name_of[kept], levels[level_of[kept]], strict=True)
        ]
        return cls(targets, labels, csg.reshape(len(kept), len(labels)), len(keys))

    @property
    def means(self) -> np.ndarray:
        return mean_of_scored(self.csg, 1)

    def most_shifted_classes_first(self) -> Self:
        order = np.argsort(mean_of_scored(self.csg, 0), kind="stable")
        return replace(self, labels=[self.labels[at] for at in order], csg=self.csg[:, order])

    def remarks(self) -> str:
        """What a reader must know of how the rows were made."""
        averaged = " Severities are averaged." if self.averaged else ""
        if self.total == len(self.targets):
            return averaged
        return f"{averaged} The {len(self.targets)} most shifted of {self.total:,} targets are shown."


def severity_curves(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """`mean`, `min` and `max` by severity, for each target that was scored at several. Most shifted first."""
    table = table[table["severity"].notna() & table["csg"].notna()]
    codes, names = coded(table["target"])
    points = table["csg"].groupby([codes, table["severity"].to_numpy(int)]).agg(["mean", "min", "max"])
    curves = points["mean"].groupby(level=0).agg(["mean", "size"])
    chosen = curves[curves["size"] > 1].sort_values("mean", kind="stable").index[:MOST_NAMES]
    return {names[code]: points.loc[code] for code in chosen}


def _means(groups: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    scored = np.isfinite(scores)
    with np.errstate(invalid="ignore"):
        return np.bincount(groups[scored], scores[scored], count) / np.bincount(groups[scored], minlength=count)
