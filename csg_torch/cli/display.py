"""Results in the terminal. Users' text is shown as it is: no markup, and no control characters."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from csg_torch.report import wording
from csg_torch.report.text import printable, shortened
from csg_torch.report.wording import Record

if TYPE_CHECKING:
    from csg_torch.report.complexity_result import Complexity
    from csg_torch.report.results import Report

_MOST_ROWS = 24
_MOST_NOTES = 8
_MOST_PAIRS = 10
_MOST_SEVERITIES = 6
_LONGEST_NAME = 22  # With the other columns, this fills 80.
_RIGHT_ALIGNED = {"Severity", "Images", "CSG", "p", "Similarity", "Classes"}
_SCORE_HEADINGS = ("CSG", "95% interval", "p", "Shifted")


def show_report(report: "Report") -> None:
    """The answer comes last, where it stays in view."""
    summaries = report.summary_records
    levels = sorted({summary["severity"] for summary in summaries} - {None})
    if len(summaries) == 1:
        _show_classes(report.row_records)
    elif len(summaries) > _MOST_ROWS and 1 < len(levels) <= _MOST_SEVERITIES:
        _show_suite(summaries, levels)
    else:
        _show_targets(summaries)
    _show_notes(wording.failures(report))
    _show_notes(wording.notes(report))
    _show_answer(wording.answer(report))
    say("Low CSG means a large shift: 1 is none, 0 is disjoint.")
    say(f"Preset {report.settings['preset']}, on {report.run.device}.")


def show_complexity(result: "Complexity") -> None:
    pairs = wording.overlapping_pairs(result, _MOST_PAIRS)
    show_table(("Most confused", "With", "Similarity"), ((_name(a), _name(b), f"{w:.3f}") for a, b, w in pairs))
    _show_notes([("The set", note) for note in result.run.reference_notes])
    _show_answer(wording.complexity_answer(result))
    say("CSG is 0 when the classes are disjoint, and grows with their overlap.")
    say(f"Preset {result.run.settings['preset']}, on {result.run.device}.")


def show_machine(machine: dict[str, Any]) -> None:
    say(", ".join(f"{name} {version}" for name, version in machine["versions"].items()))
    show_table(("Device", "Name"), machine["devices"].items())
    say(f"auto is {machine['default_device']}; the CPU uses {machine['threads']} threads.")
    cells = (
        (b["name"], "yes" if b["available"] else f"no: {b['reason']}", b["has_run_on"]) for b in machine["back_ends"]
    )
    show_table(("Back end", "Available", "Has run on"), cells)


def show_saved(path: Path) -> None:
    console = Console(stderr=True)
    console.print(_text(f"Saved to {path}", console), soft_wrap=True)


def say(text: str, style: str = "") -> None:
    """A terminal gets it broken between words, and a pipe as one line."""
    console = Console()
    console.print(_text(text, console, style), soft_wrap=not console.is_terminal)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Empty columns are left out."""
    console = Console() if Console().is_terminal else Console(width=200)
    texts = [[_text("" if cell is None else cell, console) for cell in row] for row in rows]
    shown = [at for at in range(len(headings)) if any(row[at] for row in texts)]
    columns = (
        Column(
            _text(headings[at], console), justify="right" if headings[at] in _RIGHT_ALIGNED else "left", overflow="fold"
        )
        for at in shown
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in texts:
        table.add_row(*(row[at] for at in shown))
    console.print(table)


def _show_classes(rows: Sequence[Record]) -> None:
    shown = _most_shifted(rows, "classes")
    cells = ((_name(r["label"]), f"{r['n_reference']} / {r['n_target']}", *_score_cells(r)) for r in shown)
    show_table(("Class", "Images", *_SCORE_HEADINGS), cells)
    _show_notes(wording.class_notes(rows))


def _show_targets(summaries: Sequence[Record]) -> None:
    cells = (
        (_name(s["target"], s["severity"]), *_score_cells(s), f"{s['classes_shifted']} / {s['classes']}")
        for s in _most_shifted(summaries, "targets")
    )
    show_table(("Target", *_SCORE_HEADINGS, "Classes"), cells)


def _show_suite(summaries: Sequence[Record], levels: list[int]) -> None:
    """A line for each target, and a column for each severity."""
    by_name: dict[str, dict[int | None, Record]] = {}
    for summary in summaries:
        by_name.setdefault(summary["target"], {})[summary["severity"]] = summary
    lines = []
    for name, found in by_name.items():
        scores = [summary["csg"] for summary in found.values() if summary["csg"] is not None]
        cells = [_starred(found[level]) if level in found else "" for level in (None, *levels)]
        lines.append({"csg": sum(scores) / len(scores) if scores else None, "cells": [_name(name), *cells]})
    shown = _most_shifted(sorted(lines, key=wording.worst_first), "targets")
    say("Mean CSG by severity. * has shifted, and ? has no verdict.")
    show_table(("Target", "No severity", *map(str, levels)), (line["cells"] for line in shown))


def _most_shifted(records: Sequence[Record], what: str) -> Sequence[Record]:
    if len(records) <= _MOST_ROWS:
        return records
    say(f"The {_MOST_ROWS} most shifted of {len(records):,} {what}:")
    return sorted(records, key=wording.worst_first)[:_MOST_ROWS]


def _starred(summary: Record) -> str:
    if summary["csg"] is None:
        return "failed" if summary["error"] else "-"
    return f"{summary['csg']:.3f}" + {True: "*", False: "", None: "?"}[summary["shifted"]]


def _score_cells(record: Record) -> tuple[str, str, str, str]:
    verdict = {True: "yes", False: "no", None: "failed" if record.get("error") else "-"}[record["shifted"]]
    return (
        "-" if record["csg"] is None else f"{record['csg']:.3f}",
        "" if record["csg_low"] is None else f"{record['csg_low']:.2f} to {record['csg_high']:.2f}",
        "" if record["p_value"] is None else f"{record['p_value']:.2g}",
        f"{verdict}, {record['shift_in']}" if record["shift_in"] else verdict,
    )


def _name(name: object, severity: int | None = None) -> str:
    suffix = "" if severity is None else f" {severity}"
    return shortened(name, _LONGEST_NAME - len(suffix)) + suffix


def _show_notes(notes: Sequence[tuple[str, str]]) -> None:
    for whom, note in notes[:_MOST_NOTES]:
        say(f"{whom}: {note}")
    if len(notes) > _MOST_NOTES:
        say(f"{len(notes) - _MOST_NOTES:,} more like these are in --out and --json.")


def _show_answer(answer: wording.Answer) -> None:
    say("")
    say(answer.title, "bold")
    for line in (*answer.details, *answer.cautions):
        say(line)


def _text(value: object, console: Console, style: str = "") -> Text:
    return Text(printable(value).encode(console.encoding, "backslashreplace").decode(console.encoding), style)
