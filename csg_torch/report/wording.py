"""The answer in plain words, for the page and the terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from operator import itemgetter
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from csg_torch.report.text import shortened
from csg_torch.settings import MOST_UNCHECKED, ONE_CLASS

if TYPE_CHECKING:
    from csg_torch.report.complexity_result import Complexity
    from csg_torch.report.results import Report

Record = dict[str, Any]

SIZES = ((0.4, "very large"), (0.7, "large"), (0.9, "moderate"), (1.0, "slight"))  # Each up to that CSG
_MOST_NAMED = 3
_LONGEST_NAME = 60
_PLACES = {
    "texture": "The change is in texture, as with noise, blur or compression.",
    "content": "The change is in content, as with other subjects, poses or lighting.",
    "both": "The change is in both content and texture.",
}
_CSG, _KEY = itemgetter("csg"), itemgetter("target", "severity")


class Answer(NamedTuple):
    title: str
    details: list[str]
    cautions: list[str]  # What the title does not cover


def target_name(target: str, severity: int | None) -> str:
    return target if severity is None else f"{target} at severity {severity}"


def size_of(csg: float) -> str:
    """By the score as it is printed."""
    return next((word for limit, word in SIZES if round(csg, 2) < limit), SIZES[-1][1])


def worst_first(record: Record) -> tuple[float, int]:
    """A key for sorting. Strong corruptions tie at 0, and the severest is then the one to show."""
    return 2 if record["csg"] is None else record["csg"], -(record.get("severity") or 0)


def listed(names: Sequence[object], most: int = _MOST_NAMED) -> str:
    """Such as "a, b, c and 4 more"."""
    parts = [shortened(name, 2 * _LONGEST_NAME) for name in names[:most]]
    parts += [f"{len(names) - most:,} more"] if len(names) > most else []
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def answer(report: "Report") -> Answer:
    scored = sorted((summary for summary in report.summary_records if summary["csg"] is not None), key=worst_first)
    if not scored:
        return Answer("Nothing could be scored.", [], _cautions(report))
    return Answer(*(_shift if report.shifted else _no_shift)(report, scored), _cautions(report))


def overlapping_pairs(result: "Complexity", most: int) -> list[list[Any]]:
    """Two names and their similarity. Pairs that would be shown as 0 are left out."""
    return [pair for pair in result.confused_pairs(most).to_numpy(object).tolist() if round(pair[2], 3) > 0]


def complexity_answer(result: "Complexity") -> Answer:
    pairs = overlapping_pairs(result, _MOST_NAMED)
    size = f"CSG is {result.csg:.3f}, for {result.counts.sum():,} images in {len(result.classes):,} classes."
    if not pairs:
        return Answer("No two classes overlap.", [size], [])
    names = [" and ".join(shortened(name, _LONGEST_NAME) for name in pair[:2]) for pair in pairs]
    others = "; ".join(f"{name} ({pair[2]:.2f})" for name, pair in zip(names[1:], pairs[1:], strict=True))
    alike = f"Their similarity is {pairs[0][2]:.2f}, where 0 is disjoint and 1 is the same."
    return Answer(f"Classes {names[0]} overlap most.", [alike + (f" Next are {others}." if others else ""), size], [])


def notes(report: "Report") -> list[tuple[str, str]]:
    """Whom each is about, and its text. Targets with the same note share one."""
    shared = _grouped((_name(summary), summary["note"]) for summary in report.summary_records)
    return [("The reference", note) for note in report.run.reference_notes] + shared


def failures(report: "Report") -> list[tuple[str, str]]:
    return _grouped((_name(summary), summary["error"]) for summary in report.summary_records)


def class_notes(rows: Sequence[Record]) -> list[tuple[str, str]]:
    whom = "Note" if unlabelled(rows) else "For {}"
    return [(whom.format(names), note) for names, note in _grouped((row["label"], row["note"]) for row in rows)]


def unlabelled(rows: Iterable[Record]) -> bool:
    return all(row["label"] == ONE_CLASS for row in rows)


def _grouped(pairs: Iterable[tuple[object, str | None]]) -> list[tuple[str, str]]:
    names: dict[str, list[object]] = {}
    for name, text in pairs:
        if text:
            names.setdefault(text, []).append(name)
    return [(listed(whom), text) for text, whom in names.items()]


def _shift(report: "Report", scored: list[Record]) -> tuple[str, list[str]]:
    flagged, count = [summary for summary in scored if summary["shifted"]], len(report.summary_records)
    details = _one_shift(report, flagged[0]) if len(flagged) == 1 else _many_shifts(report, flagged)
    if len(places := {summary["shift_in"] for summary in flagged}) == 1:
        details += [_PLACES[place] for place in places & _PLACES.keys()]
    if steady := [_name(summary) for summary in reversed(scored) if summary["shifted"] is False]:
        details.append(f"No shift was found in {listed(steady)}.")
    if count == 1:
        name = _name(flagged[0])
        return f"{'The target' if name == 'target' else name} has shifted.", details
    if len(flagged) == 1:
        return f"1 of {count:,} targets has shifted: {_name(flagged[0])}.", details
    return f"{len(flagged):,} of {count:,} targets have shifted.", details


def _one_shift(report: "Report", summary: Record) -> list[str]:
    if summary["classes"] == 1:
        return [f"The shift is {size_of(summary['csg'])}: its CSG is {summary['csg']:.2f}."]
    rows = sorted((row for row in report.row_records if row["shifted"] and _KEY(row) == _KEY(summary)), key=_CSG)
    lowest = _with_scores((row["label"], row["csg"]) for row in rows)
    extent = f"{len(rows):,} of {summary['classes']:,} classes"
    if len(rows) == 1:
        found = f"The shift is {size_of(rows[0]['csg'])}, and in {extent}: {lowest}."
    else:
        found = f"The shift is in {extent}, and {size_of(rows[0]['csg'])} in the worst. CSG is lowest in {lowest}."
    return [found, f"The mean CSG of all classes is {summary['csg']:.2f}."]


def _many_shifts(report: "Report", flagged: list[Record]) -> list[str]:
    sizes = Counter(size_of(summary["csg"]) for summary in flagged)
    worst: dict[str, Record] = {}
    for summary in flagged:
        worst.setdefault(summary["target"], summary)
    leaders = list(worst.values()) if len(worst) > 1 else flagged
    amounts = [f"{size} in {count:,}" if len(sizes) > 1 else f"{size} in all" for size, count in sizes.items()]
    details = [
        f"By mean CSG, the shift is {listed([f'{amounts[0]} of them', *amounts[1:]], len(SIZES))}.",
        f"It is largest in {_with_scores((_name(summary), summary['csg']) for summary in leaders)}.",
    ]
    keys, scores = set(map(_KEY, flagged)), defaultdict(list)
    for row in report.row_records:
        if row["csg"] is not None and _KEY(row) in keys:
            scores[row["label"]].append(row["csg"])
    if len(scores) > 1:
        means = sorted(((label, fmean(values)) for label, values in scores.items()), key=itemgetter(1))
        details.append(f"Over the shifted targets, the classes with the lowest CSG are {_with_scores(means)}.")
    return details


def _with_scores(pairs: Iterable[tuple[object, float]]) -> str:
    return listed([f"{shortened(name, 80)} ({csg:.2f})" for name, csg in islice(pairs, _MOST_NAMED)])


def _no_shift(report: "Report", scored: list[Record]) -> tuple[str, list[str]]:
    summaries, lowest = report.summary_records, scored[0]
    score = f"{'mean ' if lowest['classes'] > 1 else ''}CSG is {lowest['csg']:.2f}"
    details = [f"The {score}." if len(summaries) == 1 else f"The lowest {score}, in {_name(lowest)}."]
    if flagged := [_name(summary) for summary in scored if summary["shifted"]]:
        details.append(f"Flagged, as could happen by chance among {len(summaries):,} targets: {listed(flagged)}.")
    missing = sum(summary["shifted"] is None for summary in summaries)
    if not missing:
        return "No shift was found.", details
    whom = _name(lowest) if len(summaries) == 1 else f"{missing:,} of {len(summaries):,} targets"
    return f"There is no verdict for {whom}.", details


def _cautions(report: "Report") -> list[str]:
    summaries = report.summary_records
    kinds = {
        "Failed, and so not checked: {}.": lambda s: s["error"],
        "Over a tenth of the images could not be read or scored in {}.": (
            lambda s: not s["error"] and s["unchecked_share"] > MOST_UNCHECKED
        ),
        "Scored, but with no verdict: {}.": lambda s: report.shifted and s["classes"] and s["shifted"] is None,
        "Class proportions differ from the reference's in {}.": lambda s: s["proportions_changed"],
    }
    found = {text: [_name(summary) for summary in summaries if applies(summary)] for text, applies in kinds.items()}
    cautions = [text.format(listed(names)) for text, names in found.items() if names]
    if unscored := list(dict.fromkeys(row["label"] for row in report.row_records if row["csg"] is None)):
        where = " in one target or more" if len(summaries) > 1 else ""
        cautions.append(f"{counted(len(unscored), 'class')} could not be scored{where}: {listed(unscored)}.")
    return cautions


def _name(summary: Record) -> str:
    return target_name(shortened(summary["target"], _LONGEST_NAME), summary["severity"])
