"""What `reproduce` returns, and the files that it adds to a report's."""

import json
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from csg_torch.paper.claims import TOLERANCE
from csg_torch.paper.datasets import DATASETS
from csg_torch.report import folders
from csg_torch.report.drawing import Drawing
from csg_torch.report.results import Report
from csg_torch.report.tables import csv_text
from csg_torch.runtime.files import make_folder, write_results

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT, FORMAT_VERSION = "csg-torch reproduction", 1
FOLDER = "paper"


@dataclass(frozen=True)
class Reproduction:
    dataset: str
    report: Report  # One row a validation
    table: pd.DataFrame  # One row a corruption, or the paper's Table 1
    claims: pd.DataFrame
    notes: list[str]  # How this run differs from the paper's

    @property
    def headline(self) -> str:
        holds = self.claims.holds
        unchecked = f", and {missing} lack a score" if (missing := holds.isna().sum()) else ""
        return (
            f"{self.report.table.csg.count():,} validations. "
            f"{holds.sum()} of {len(holds)} claims hold within {TOLERANCE}{unchecked}."
        )

    def figures(self) -> dict[str, "Figure"]:
        """New matplotlib figures, named by the paper's numbers. It has none of MetaShift."""
        return folders.figure_objects(self.drawings())

    def drawings(self) -> dict[str, Drawing]:
        if self.dataset not in DATASETS:
            return {}
        from csg_torch.report.figures import class_spread, scores_by_class

        by_class, spread = DATASETS[self.dataset].figures
        return {by_class: scores_by_class(self.report.table), spread: class_spread(self.report.table)}

    def to_dict(self) -> dict[str, Any]:
        """The content of paper.json."""
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "dataset": self.dataset,
            "settings": self.report.settings,
            "validations": int(self.report.table.csg.count()),
            "notes": self.notes,
            "table": json.loads(self.table.to_json(orient="records")),
            "claims": json.loads(self.claims.to_json(orient="records")),
        }


def save(result: Reproduction, out: str | os.PathLike[str], overwrite: bool) -> None:
    """Into a folder of its own in `out`, which holds the report."""
    # The claims come first because they identify the results: the table can hold times.
    texts = {
        "claims.csv": csv_text(result.claims),
        "table.csv": csv_text(result.table),
        "paper.json": json.dumps(result.to_dict()),
    }
    files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    files |= {f"{name}.svg": content for name, content in folders.figure_files(result.drawings(), "svg").items()}
    folder = write_results(make_folder(out) / FOLDER, files, overwrite)
    if overwrite:
        for name in {f"{figure}.svg" for dataset in DATASETS.values() for figure in dataset.figures} - set(files):
            (folder / name).unlink(missing_ok=True)
