"""Results in the terminal. Users' text is shown as it is: no markup, and no control characters."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from csg_torch.report.complexity_result import Complexity
    from csg_torch.report.results import Report

_MOST_ROWS = 20
_MOST_NOTES = 12
_RIGHT_ALIGNED = {"Severity", "Images", "CSG", "p", "Similarity", "Shifted classes"}


def printable(value: object) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))


def show_report(report: "Report") -> None:
    from csg_torch.report.wording import headline, target_name

    content = report.to_dict()
    summaries = content["summary"]
    if len(summaries) == 1:
        rows = content["rows"]
        if len(rows) > _MOST_ROWS:
            _say(f"The {_MOST_ROWS} most shifted of {len(rows):,} classes:")
            rows = sorted(rows, key=lambda row: 2 if row["csg"] is None else row["csg"])[:_MOST_ROWS]
        cells = ((r["label"], f"{r['n_reference']} / {r['n_target']}", *_score_cells(r), r["note"]) for r in rows)
        _table(("Class", "Images", "CSG", "95% interval", "p", "Shifted", "Note"), cells)
    else:
        totals = (
            (s["target"], s["severity"], *_score_cells(s), f"{s['classes_shifted']} / {s['classes']}")
            for s in summaries
        )
        _table(("Target", "Severity", "CSG", "95% interval", "p", "Shifted", "Shifted classes"), totals)
    notes: dict[str, list[str]] = {note: ["the reference"] for note in report.run.reference_notes}
    for summary in summaries:
        if note := summary["error"] or summary["note"]:
            notes.setdefault(note, []).append(target_name(summary["target"], summary["severity"]))
    for note, names in list(notes.items())[:_MOST_NOTES]:
        _say(f"{names[0]}{f' and {len(names) - 1} more' if len(names) > 1 else ''}: {note}")
    if len(notes) > _MOST_NOTES:
        _say(f"{len(notes) - _MOST_NOTES} more notes are in the saved results.")
    _say(headline(report), style="bold")
    _say("Low CSG means a large shift: 1 is none, 0 is disjoint.")
    _say(f"Preset {report.settings['preset']}, on {report.run.device}.")


def show_complexity(result: "Complexity") -> None:
    pairs = result.confused_pairs().itertuples(index=False)
    _table(("Most confused", "With", "Similarity"), ((first, second, f"{w:.3f}") for first, second, w in pairs))
    for note in result.run.reference_notes[:_MOST_NOTES]:
        _say(note)
    _say(f"CSG {result.csg:.3f}, for {len(result.classes):,} classes of {result.counts.sum():,} images in all.", "bold")
    _say(f"0 means that the classes are disjoint. Preset {result.run.settings['preset']}, on {result.run.device}.")


def show_machine(machine: dict[str, Any]) -> None:
    _say(", ".join(f"{name} {version}" for name, version in machine["versions"].items()))
    _table(("Device", "Name"), machine["devices"].items())
    _say(f"auto is {machine['default_device']}; the CPU uses {machine['threads']} threads.")
    cells = (
        (b["name"], "yes" if b["available"] else f"no: {b['reason']}", b["has_run_on"]) for b in machine["back_ends"]
    )
    _table(("Back end", "Available", "Has run on"), cells)


def show_saved(path: Path) -> None:
    Console(stderr=True).print(Text(f"Saved to {printable(path)}"), soft_wrap=True)


def _score_cells(record: dict[str, Any]) -> tuple[str, str, str, str]:
    verdict = {True: "yes", False: "no", None: "–"}[record["shifted"]]
    return (
        "–" if record["csg"] is None else f"{record['csg']:.3f}",
        "" if record["csg_low"] is None else f"{record['csg_low']:.2f} – {record['csg_high']:.2f}",
        "" if record["p_value"] is None else f"{record['p_value']:.2g}",
        f"{verdict}, {record['shift_in']}" if record["shift_in"] else verdict,
    )


def _say(text: str, style: str = "") -> None:
    Console().print(Text(printable(text), style), soft_wrap=True)


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Empty columns are left out."""
    texts = [["" if cell is None else printable(cell) for cell in row] for row in rows]
    shown = [at for at in range(len(headings)) if any(row[at] for row in texts)]
    columns = (
        Column(headings[at], justify="right" if headings[at] in _RIGHT_ALIGNED else "left", overflow="fold")
        for at in shown
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in texts:
        table.add_row(*(Text(row[at]) for at in shown))
    console = Console()
    console.print(table) if console.is_terminal else Console(width=200).print(table)
