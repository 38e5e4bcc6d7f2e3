"""What `compare` returns."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from csg_torch.records import Run, TargetResult
from csg_torch.report import tables, verdicts
from csg_torch.report.thumbnails import Thumbnails
from csg_torch.runtime.files import write_results
from csg_torch.settings import checked_integer

FORMAT_VERSION = 1


class Report:
    """CSG is 1 where the two sides cannot be told apart and 0 where they are disjoint: low means a large shift."""

    def __init__(self, run: Run, results: Sequence[TargetResult], thumbnails: Thumbnails | None = None) -> None:
        self.run, self.results, self.thumbnails = run, list(results), thumbnails
        alpha = run.settings["alpha"]
        rows = [verdicts.row_records(result, alpha) for result in results]
        self._rows = [row for of_target in rows for row in of_target]
        self._summaries = [verdicts.summary_record(*pair, alpha) for pair in zip(results, rows, strict=True)]
        self.shifted = verdicts.run_verdict(self._summaries, alpha)
        """Whether anything has shifted. None if no shift was found but some target has no verdict."""

    @property
    def settings(self) -> dict[str, Any]:
        return self.run.settings

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each target, severity and class."""
        return tables.frame(self._rows, tables.ROW_COLUMNS).assign(preset=self.settings["preset"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each target and severity."""
        return tables.frame(self._summaries, tables.SUMMARY_COLUMNS).assign(preset=self.settings["preset"])

    @cached_property
    def proportions(self) -> pd.DataFrame:
        """Each class's share of the reference and of each target."""
        return tables.proportions_table(self.results)

    def culprits(self, top: int | None = None) -> pd.DataFrame:
        """One row an image, or the `top` of each side of each class, furthest from the other side first."""
        return tables.culprits_table(self.results, None if top is None else checked_integer("top", top, least=1))

    def to_dict(self) -> dict[str, Any]:
        """The content of results.json."""
        return {
            "format": "csg-torch comparison",
            "format_version": FORMAT_VERSION,
            **asdict(self.run),
            "shifted": self.shifted,
            "summary": self._summaries,
            "rows": self._rows,
        }

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Writes results.json, results.csv, summary.csv and culprits.csv."""
        texts = {
            "results.json": json.dumps(self.to_dict(), allow_nan=False),
            "results.csv": tables.csv_text(self.table),
            "summary.csv": tables.csv_text(self.summary),
            "culprits.csv": tables.csv_text(self.culprits(top=None if self.settings["score_all"] else 10)),
        }
        return write_results(
            folder, {name: text.encode(errors="backslashreplace") for name, text in texts.items()}, overwrite
        )

    def __repr__(self) -> str:
        columns = ["target", "severity", "classes", "classes_shifted", "csg", "p_value", "shifted"]
        return f"Report(shifted={self.shifted}, preset={self.settings['preset']!r})\n{self.summary[columns]}"
