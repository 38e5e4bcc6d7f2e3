"""What each part of a comparison's page shows, as plain values for its template."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from csg_torch.report import palette
from csg_torch.report.grid import Grid
from csg_torch.report.tables import coded
from csg_torch.report.text import printable
from csg_torch.report.wording import unlabelled

if TYPE_CHECKING:
    from csg_torch.report.results import Report

_MOST_CELLS = 24  # In a row of the heat map. More classes make a strip, of a pixel each.
_MOST_CLASS_SCORES = 30


class HeatRow(NamedTuple):
    summary: dict[str, Any]
    cells: list[dict[str, Any] | None]  # The rows of its classes, if they are few
    strip: np.ndarray | None  # [1,K,3] if they are many


class Heat(NamedTuple):
    grid: Grid
    rows: list[HeatRow]
    as_strips: bool


class SpreadRow(NamedTuple):
    name: str
    dots: list[float]  # Ascending, without those that another would hide
    mean: float
    lowest: int | str
    lowest_csg: float


def totals(report: "Report") -> dict[str, Any]:
    table, summary = report.table, report.summary
    return {
        "targets": len(summary),
        "targets_shifted": int(summary["shifted"].sum()),
        "targets_tested": int(summary["shifted"].notna().sum()),
        "rows": len(table),
        "has_classes": not unlabelled(report.row_records),
        "rows_shifted": int(table["shifted"].sum()),
        "rows_tested": int(table["shifted"].notna().sum()),
        "lowest": float(table["csg"].min()) if table["csg"].notna().any() else None,
        "images": int(table["n_target"][table["csg"].notna()].sum()),
    }


def heat(report: "Report") -> Heat:
    grid = Grid.by_severity(report.table)
    summaries = {(summary["target"], summary["severity"]): summary for summary in report.summary_records}
    if len(grid.labels) > _MOST_CELLS:
        grid = grid.most_shifted_classes_first()
        strips = zip(grid.targets, palette.shades(grid.csg), strict=True)
        return Heat(grid, [HeatRow(summaries[key], [], strip[None]) for key, strip in strips], as_strips=True)
    cells = {(row["target"], row["severity"], row["label"]): row for row in report.row_records}
    rows = [HeatRow(summaries[key], [cells.get((*key, label)) for label in grid.labels], None) for key in grid.targets]
    return Heat(grid, rows, as_strips=False)


def spread(report: "Report") -> tuple[list[SpreadRow], str]:
    """For a report of several targets with several classes; and what to say of the rows."""
    if len(report.results) == 1 or not (report.summary["classes"] > 1).any():
        return [], ""
    grid = Grid.by_name(report.table)
    rows = []
    for (name, _), csg, mean in zip(grid.targets, grid.csg, grid.means, strict=True):
        if np.isfinite(mean):
            dots = np.unique((csg[np.isfinite(csg)] * 250).round()) / 250
            rows.append(SpreadRow(name, dots.tolist(), mean, grid.labels[np.nanargmin(csg)], np.nanmin(csg)))
    return rows, grid.remarks()


def class_scores(report: "Report") -> list[dict[str, Any]]:
    """For a report of one target with several classes: its lowest rows."""
    scored = [row for row in report.row_records if row["csg"] is not None]
    if len(report.results) > 1 or len(scored) < 2:
        return []
    return sorted(scored, key=lambda row: row["csg"])[:_MOST_CLASS_SCORES]


def table_columns(report: "Report", heat: Heat) -> dict[str, Any]:
    """Every row, for table.js. A column is its distinct values and each row's place among them, or -1 for none."""
    table = report.table.round(dict.fromkeys(("csg", "csg_low", "csg_high"), 3))
    table["p_value"] = [float(f"{p:.1e}") for p in table["p_value"].tolist()]
    columns = {}
    for name, column in table.drop(columns=["k", "preset"]).items():
        codes, values = coded(column)
        columns[name] = {"codes": codes.tolist(), "values": list(map(_for_script, values))}
    return {"columns": columns, "stripLabels": list(map(printable, heat.grid.labels)) if heat.as_strips else []}


def _for_script(value: Any) -> Any:
    """JavaScript would round a label as large as a hash."""
    return printable(value) if isinstance(value, str) or abs(value) > 2**53 else value
