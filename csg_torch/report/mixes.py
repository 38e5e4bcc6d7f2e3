"""The changes of class proportions that are worth showing."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from csg_torch.report.wording import target_name

if TYPE_CHECKING:
    from csg_torch.report.results import Report

_MOST_CLASSES = 12


class MixChange(NamedTuple):
    """The classes whose share changed most, in that order."""

    targets: list[str]  # All that have this mix, as the corruptions of one set do
    labels: list[int | str]
    reference: np.ndarray
    target: np.ndarray
    estimated: bool
    moved: float  # The share of the images that would have to change class to undo it

    @property
    def largest(self) -> float:
        return float(max(self.reference.max(), self.target.max()))


def mix_changes(report: "Report") -> list[MixChange]:
    """The significant ones, largest first."""
    changes: dict[tuple[object, ...], MixChange] = {}
    for result, summary in zip(report.results, report.summary_records, strict=True):
        if (mix := result.proportions) is None or not summary["proportions_changed"]:
            continue
        if (key := (mix.estimated, *mix.labels, *mix.target)) not in changes:
            before, after = np.array(mix.reference), np.array(mix.target)
            moves = np.abs(after - before)
            top = np.argsort(-moves, kind="stable")[:_MOST_CLASSES]
            labels = [mix.labels[at] for at in top]
            changes[key] = MixChange([], labels, before[top], after[top], mix.estimated, moves.sum() / 2)
        changes[key].targets.append(target_name(result.target, result.severity))
    return sorted(changes.values(), key=lambda change: -change.moved)
