"""Gates for a CI job. They pass only on evidence: every target was checked, and none has shifted too far."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from csg_torch.errors import InputError
from csg_torch.settings import MOST_UNCHECKED

if TYPE_CHECKING:
    from csg_torch.report.results import Report


class ShiftFound(Exception):
    """A gate failed."""


@dataclass(frozen=True)
class Gates:
    on_shift: bool = False
    below: float | None = None

    def __post_init__(self) -> None:
        if self.below is not None and not 0 < self.below <= 1:
            raise InputError(f"--fail-below must be above 0 and at most 1, not {self.below}.")

    def apply(self, report: "Report") -> None:
        if not self.on_shift and self.below is None:
            return
        if report.shifted:
            if self.on_shift:
                raise ShiftFound("--fail-on-shift: the data has shifted.")
            worst = min((row for row in report.row_records if row["shifted"]), key=lambda row: row["csg"])
            if worst["csg"] < self.below:
                raise ShiftFound(f"--fail-below {self.below:g}: {_name(worst)} has shifted, to CSG {worst['csg']:.3f}.")
        for summary in report.summary_records:
            if summary["shifted"] is None:
                raise InputError(f"The gate cannot pass: {_name(summary)} has no verdict. {summary['note']}")
            if (share := summary["unchecked_share"]) > MOST_UNCHECKED:
                raise InputError(
                    f"The gate cannot pass: {share:.1%} of the images of {_name(summary)} could not be read or "
                    f"scored, and the limit is {MOST_UNCHECKED:.0%}. {summary['note']}"
                )


def _name(record: dict[str, Any]) -> str:
    from csg_torch.report.wording import target_name

    name = target_name(record["target"], record["severity"])
    return f"class {record['label']} of {name}" if "label" in record else name
