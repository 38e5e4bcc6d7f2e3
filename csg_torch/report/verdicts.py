"""From p-values and standard errors to verdicts and intervals, as plain records."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from csg_torch.records import Row, TargetResult

_Z_95 = 1.959964
_MOST_NAMED = 5


def adjusted(p_values: Sequence[float]) -> np.ndarray:
    """Benjamini and Hochberg's. The least is Simes's p-value for there being no shift at all."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)[::-1]
    result = np.empty_like(p)
    result[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return result


def row_records(result: TargetResult, alpha: float) -> list[dict[str, Any]]:
    flags = iter(adjusted([row.p_value for row in result.rows if row.p_value is not None]) <= alpha)
    records = []
    for row in result.rows:
        shifted = None if row.p_value is None else bool(next(flags))
        records.append(
            {
                "target": result.target,
                "severity": result.severity,
                "label": row.label,
                "n_reference": row.n_reference,
                "n_target": row.n_target,
                **_with_interval(row.csg, row.standard_error),
                "p_value": row.p_value,
                "shifted": shifted,
                "note": "; ".join(row.notes),
                "shift_in": _shift_in(row, alpha) if shifted else None,
                "k": row.k,
            }
        )
    return records


def summary_record(result: TargetResult, rows: Sequence[dict[str, Any]], alpha: float) -> dict[str, Any]:
    scores = [row.csg for row in result.rows if row.csg is not None]
    errors = [row.standard_error for row in result.rows if row.standard_error is not None]
    p_values = [row.p_value for row in result.rows if row.p_value is not None]
    p_value = float(adjusted(p_values).min()) if p_values else None
    error = math.hypot(*errors) / len(errors) if errors and len(errors) == len(scores) else None
    notes = [*result.notes]
    if unscored := [str(row.label) for row in result.rows if row.csg is None]:
        names = ", ".join(unscored[:_MOST_NAMED]) + (", …" if len(unscored) > _MOST_NAMED else "")
        notes.append(f"Classes that could not be scored: {len(unscored)} ({names}).")
    if scores and not p_values:
        notes.append("There is no verdict; each row's note says why.")
    mix = result.proportions
    mix_changed = None if mix is None else mix.p_value <= alpha
    if mix is not None and mix_changed:
        at = int(np.argmax(np.abs(np.subtract(mix.target, mix.reference))))
        notes.append(
            f"Class proportions {'appear to differ' if mix.estimated else 'differ'}: {mix.labels[at]} went from "
            f"{mix.reference[at]:.0%} to {mix.target[at]:.0%}."
        )
    places = [row["shift_in"] for row in rows if row["shift_in"]]
    return {
        "target": result.target,
        "severity": result.severity,
        "classes": len(scores),
        "classes_shifted": sum(bool(row["shifted"]) for row in rows),
        **_with_interval(float(np.mean(scores)) if scores else None, error),
        "p_value": p_value,
        "shifted": None if p_value is None else p_value <= alpha,
        "shift_in": max(sorted(set(places)), key=places.count) if places else None,
        "proportions_p_value": None if mix is None else mix.p_value,
        "proportions_changed": mix_changed,
        "unchecked_share": result.unchecked_share,
        "error": result.error,
        "note": " ".join(notes),
    }


def run_verdict(summaries: Sequence[dict[str, Any]], alpha: float) -> bool | None:
    """None where no shift is found, but some target has no verdict."""
    p_values = [summary["p_value"] for summary in summaries if summary["p_value"] is not None]
    if p_values and adjusted(p_values).min() <= alpha:
        return True
    return False if len(p_values) == len(summaries) else None


def _with_interval(csg: float | None, error: float | None) -> dict[str, float | None]:
    if csg is None or error is None:
        return {"csg": csg, "csg_low": None, "csg_high": None}
    low, high = (round(min(max(csg + sign * _Z_95 * error, 0.0), 1.0), 9) for sign in (-1, 1))
    return {"csg": csg, "csg_low": low, "csg_high": high}


def _shift_in(row: Row, alpha: float) -> str | None:
    if not row.block_p_values:
        return None
    least = min(row.block_p_values.values())
    places = [name for name, p in row.block_p_values.items() if p <= max(alpha / len(row.block_p_values), least)]
    return places[0] if len(places) == 1 else "both"
