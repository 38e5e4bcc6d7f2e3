"""What `compare` returns."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from csg_torch.errors import InputError, require_choice
from csg_torch.records import Run, TargetResult
from csg_torch.report import folders, storage, tables, verdicts
from csg_torch.report.examples import MOST_EXAMPLES, Example, choose_examples
from csg_torch.report.figures import report_drawings
from csg_torch.report.text import printable
from csg_torch.report.thumbnails import Thumbnails
from csg_torch.settings import checked_integer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT, FORMAT_VERSION = "csg-torch comparison", 1
_RESULTS, _RECORDS, _PAGE = "results.json", "records.npz", "report.html"
_TABLES = ("results.csv", "summary.csv", "proportions.csv", "culprits.csv")
_MAPS = tuple(f"map_{at + 1}" for at in range(MOST_EXAMPLES))
_FIGURES = ("heat_map", "severity", "spread", "classes", "proportions", *_MAPS)
SAVED_FILES = (_RESULTS, _RECORDS, *_TABLES, _PAGE, *folders.figure_paths(_FIGURES))
"""The paths, within the folder, of all that `Report.save` may write."""
_SCORE_OF = itemgetter("target", "severity", "label", "csg")


class Report:
    """CSG is 1 where the two sides cannot be told apart and 0 where they are disjoint: low means a large shift."""

    def __init__(self, run: Run, results: Sequence[TargetResult], thumbnails: Thumbnails | None = None) -> None:
        self.run, self.results, self.thumbnails = run, list(results), thumbnails
        alpha = run.settings["alpha"]
        rows = [verdicts.row_records(result, alpha) for result in results]
        self.row_records = [row for of_target in rows for row in of_target]
        self.summary_records = [verdicts.summary_record(*pair, alpha) for pair in zip(results, rows, strict=True)]
        self.shifted = verdicts.run_verdict(self.summary_records, alpha)
        """Whether anything has shifted. None if no shift was found but some target has no verdict."""

    @property
    def settings(self) -> dict[str, Any]:
        return self.run.settings

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each target, severity and class."""
        return tables.frame(self.row_records, tables.ROW_COLUMNS).assign(preset=self.settings["preset"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each target and severity."""
        return tables.frame(self.summary_records, tables.SUMMARY_COLUMNS).assign(preset=self.settings["preset"])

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
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            **asdict(self.run),
            "shifted": self.shifted,
            "summary": list(map(dict, self.summary_records)),
            "rows": list(map(dict, self.row_records)),
        }

    @staticmethod
    def json_schema() -> dict[str, Any]:
        """The JSON Schema of `to_dict`, results.json and `csg compare --json`."""
        return folders.schema("results")

    @cached_property
    def examples(self) -> list[Example]:
        """The few most shifted rows, with their thumbnails."""
        return choose_examples(self.results, self.row_records, self.thumbnails)

    def figures(self) -> dict[str, "Figure"]:
        """New matplotlib figures, by name: those of the page that these results have the data for."""
        return folders.figure_objects(report_drawings(self))

    def to_html(self) -> str:
        """The page, as one file that needs no other."""
        from csg_torch.report.page import report_page

        return report_page(self)

    def save(
        self, folder: str | os.PathLike[str], *, overwrite: bool = False, page: bool = True, figure_format: str = "svg"
    ) -> Path:
        """Writes the files of docs/results.md. With `page=False`, all but report.html and the figures."""
        require_choice("figure_format", figure_format, folders.FIGURE_FORMATS)
        files: dict[str, str | bytes] = {
            _RESULTS: json.dumps(self.to_dict(), allow_nan=False),
            _RECORDS: storage.report_to_bytes(self.results, self.examples),
            "results.csv": tables.csv_text(self.table),
            "summary.csv": tables.csv_text(self.summary),
            "proportions.csv": tables.csv_text(self.proportions),
            "culprits.csv": tables.csv_text(self.culprits(top=None if self.settings["score_all"] else 10)),
        }
        if page:
            drawn = folders.figure_files(report_drawings(self), figure_format)
            files |= {_PAGE: self.to_html(), **folders.in_folder(drawn, figure_format)}
        return folders.save(folder, files, overwrite, _PAGE, _FIGURES)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """The report that `save` wrote there."""
        path = Path(folder).expanduser()
        content, run = folders.read_results(path / _RESULTS, FORMAT, FORMAT_VERSION)
        with folders.reading(path / _RESULTS):
            scores = list(map(_SCORE_OF, content["rows"]))
        with folders.reading(path / _RECORDS):
            results, thumbnails = storage.report_from_bytes((path / _RECORDS).read_bytes())
        with folders.reading(path / _RESULTS):
            report = cls(run, results, thumbnails)
        if scores != list(map(_SCORE_OF, report.row_records)):
            raise InputError(f"{path / _RESULTS} and {_RECORDS} hold different results. Was one edited or replaced?")
        return report

    def _repr_html_(self) -> str:
        from csg_torch.report.page import framed

        return framed(self.to_html())

    def __repr__(self) -> str:
        columns = ["target", "severity", "classes", "classes_shifted", "csg", "p_value", "shifted"]
        summary = self.summary[columns].assign(target=[printable(result.target) for result in self.results])
        return f"Report(shifted={self.shifted}, preset={self.settings['preset']!r})\n{summary}"
