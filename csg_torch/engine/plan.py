"""From one target to its problems: the images of each class that are used, embedded once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from csg_torch.data.source import Source
from csg_torch.embedding.loader import Embedded, embed
from csg_torch.engine import draws
from csg_torch.engine.chooser import Chooser, Sides
from csg_torch.engine.classes import common_classes, counted_proportions, match_mix, same_scene_on_either_side
from csg_torch.engine.kinship import Kinship, find_kinship
from csg_torch.engine.measure import require_within_limit
from csg_torch.engine.reference import Reference
from csg_torch.records import Row, TargetResult
from csg_torch.settings import LEAST_IMAGES, Settings

LEAST_DISTINCT = 4  # A side, once repeats are left out
TOO_FEW_DISTINCT = f"too few distinct images: {LEAST_DISTINCT} a side are needed"
_MOST_TESTED = 1000  # A side, where the score itself uses every image


@dataclass
class Problem:
    row: Row
    scored: Sides
    tested: Sides | None  # With `deduplicate`, the same as `scored`
    everything: Sides | None  # With `score_all`
    identical: bool  # The target is the reference itself.
    class_size: int
    inflation: float  # Its p-values are taken to the power of one over this.


@dataclass
class Plan:
    result: TargetResult
    problems: list[Problem]
    source: Source
    embedded: Embedded


def plan_target(
    result: TargetResult,
    source: Source,
    reference: Reference,
    settings: Settings,
    kinships: dict[Source, Kinship],
    advance: Callable[[float], None],
) -> Plan | None:
    """Adds a row a class to the result. None if there is nothing to score. `advance` is given shares of the work."""
    classes = common_classes(reference, source)
    original = source.clean or source
    if original not in kinships:
        kinships.clear()
        kinships[original] = find_kinship(reference, original, (classes.reference_codes, classes.target_codes))
    kinship = kinships[original]
    identical = kinship is Kinship.SAME and source.clean is None
    if kinship is not Kinship.UNRELATED:
        result.notes.append(
            "It is the same set as the reference."
            if identical
            else "It is made from the reference's own images, so each original is used on one side only."
        )
    if (reference.labels is None) != (source.labels is None):
        result.notes.append(
            f"The {'target' if source.labels is None else 'reference'} has no labels, so all is one class."
        )
    matches_mix = source.labels is None and len(reference.class_counts) > 1 and settings.balance

    order = draws.random_order(source, settings.seed, reverse=True)
    theirs = draws.by_class(order, classes.target_codes[order], len(classes.labels))
    ours = draws.by_class(reference.scored_rows, classes.reference_codes[reference.scored_rows], len(classes.labels))
    chooser = Chooser(reference, source, settings, kinship is not Kinship.UNRELATED, classes.reference_codes)
    drafts = []
    for code, (label, sides) in enumerate(zip(classes.labels, map(Sides, ours, theirs), strict=True)):
        row = Row(label, len(sides.reference), len(sides.target))
        result.rows.append(row)
        if _is_large_enough(row):
            scored, independent = chooser.choose(row, code, sides, matches_mix)
            size = sum(map(len, scored.head(settings.max_per_set)))
            require_within_limit(f"Class {label!r}", size, settings.projection)
            drafts.append((row, sides, scored, independent))
    wanted = [(sides if settings.score_all else scored).target for _, sides, scored, _ in drafts]
    if not (total := sum(map(len, wanted))):
        result.proportions, result.unchecked_share = counted_proportions(classes, settings.seed), 1.0
        advance(1)
        return None

    is_tested = source.period is None
    indices = np.sort(np.concatenate(wanted))
    embedded = embed(
        source, indices, reference.embedding, lambda n: advance(n / total), is_tested or settings.deduplicate
    )
    same_scene = partial(same_scene_on_either_side, reference, source, embedded, classes)
    result.proportions = counted_proportions(classes, settings.seed, same_scene)
    row_of = np.full(source.count, -1)
    row_of[embedded.indices] = np.arange(len(embedded.indices))

    def in_rows(sides: Sides) -> Sides:
        rows = row_of[sides.target]
        return Sides(sides.reference, rows[rows >= 0])

    problems, inflation = [], 1.0
    for row, sides, scored, independent in drafts:
        if skipped := int((row_of[scored.target] < 0).sum()):
            row.notes.append(f"{skipped} unreadable images skipped")
            row.n_target -= skipped
        scored, independent = in_rows(scored), in_rows(independent)
        if not _is_large_enough(row):
            continue
        if matches_mix and min(map(len, scored)) >= LEAST_IMAGES:
            rows, result.proportions, inflation = match_mix(
                reference, scored.reference, embedded.features, settings.seed, same_scene
            )
            if len(rows) < min(map(len, scored)):
                row.notes.append(f"the reference has too few images of the target's mix of classes: {len(rows)} used")
            scored = Sides(rows, scored.target)
            independent = Sides(rows[np.isin(rows, independent.reference)], independent.target)
        scored = scored.head(settings.max_per_set, settings.balance)
        if min(map(len, scored)) < LEAST_DISTINCT:
            row.n_reference, row.n_target = map(len, scored)
            row.notes.append(TOO_FEW_DISTINCT)
            continue
        tested = scored if settings.deduplicate else independent.head(settings.samples or _MOST_TESTED, balance=True)
        if not is_tested:
            row.notes.append("no verdict: pooled severities are versions of the same images")
        elif min(map(len, tested)) == 0:
            tested = scored.head(1)  # Too few for a verdict, as its row will say
        everything = in_rows(sides) if settings.score_all else None
        problems.append(
            Problem(row, scored, tested if is_tested else None, everything, identical, len(sides.target), inflation)
        )
    result.notes += source.reading_notes()
    result.unchecked_share = 1 - len(embedded.indices) / total
    return Plan(result, problems, source, embedded)


def _is_large_enough(row: Row) -> bool:
    if row.n_reference == 0 or row.n_target == 0:
        row.notes.append(f"only in the {'target' if row.n_reference == 0 else 'reference'}")
    elif min(row.n_reference, row.n_target) < LEAST_IMAGES:
        row.notes.append(f"too few images: a score needs {LEAST_IMAGES} a side")
    return min(row.n_reference, row.n_target) >= LEAST_IMAGES
