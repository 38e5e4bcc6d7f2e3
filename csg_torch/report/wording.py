"""The answer in plain words."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from csg_torch.report.results import Report

_MOST_NAMED = 3


def target_name(target: str, severity: int | None) -> str:
    return target if severity is None else f"{target} at severity {severity}"


def headline(report: "Report") -> str:
    content = report.to_dict()
    summaries = content["summary"]
    flagged = sorted((summary for summary in summaries if summary["shifted"]), key=lambda summary: summary["csg"])
    scored = [summary for summary in summaries if summary["csg"] is not None]
    if not scored:
        return "Nothing could be scored."
    if not report.shifted:
        lowest = min(scored, key=lambda summary: summary["csg"])
        text = f"mean CSG is {lowest['csg']:.2f}"
        text = (
            f"The {text}."
            if len(summaries) == 1
            else f"The lowest {text}, in {target_name(lowest['target'], lowest['severity'])}."
        )
        if missing := sum(summary["shifted"] is None for summary in summaries):
            return f"There is no verdict for {missing} of {len(summaries)} targets. {text}"
        chance = (
            f" {len(flagged)} of {len(summaries)} targets are flagged, as could happen by chance." if flagged else ""
        )
        return f"No shift was found. {text}{chance}"
    worst = flagged[0]
    rows = [
        r
        for r in content["rows"]
        if r["shifted"] and (r["target"], r["severity"]) == (worst["target"], worst["severity"])
    ]
    names = ", ".join(
        f"{row['label']} ({row['csg']:.2f})" for row in sorted(rows, key=lambda row: row["csg"])[:_MOST_NAMED]
    )
    name = target_name(worst["target"], worst["severity"])
    opening = (
        f"{name} has shifted"
        if len(summaries) == 1
        else f"{len(flagged)} of {len(summaries)} targets have shifted, {name} the most"
    )
    place = {None: "", "both": ", in content and texture"}.get(worst["shift_in"], f", in {worst['shift_in']}")
    classes = f" Classes flagged: {len(rows)} of {worst['classes']}, led by {names}." if worst["classes"] > 1 else ""
    return f"{opening}{place}: its mean CSG is {worst['csg']:.2f}.{classes}"
