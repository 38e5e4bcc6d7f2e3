"""One batch of problems through every stage. Only the finished rows leave the device."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from csg_torch.embedding.fingerprints import are_blank
from csg_torch.engine.chooser import Sides
from csg_torch.engine.measure import bytes_per_point, measure
from csg_torch.engine.plan import LEAST_DISTINCT, TOO_FEW_DISTINCT, Problem
from csg_torch.engine.pool import Pool
from csg_torch.records import Row
from csg_torch.settings import Settings
from csg_torch.stats.culprits import image_scores
from csg_torch.stats.interval import standard_error
from csg_torch.stats.repeats import thin
from csg_torch.stats.sample import Sample
from csg_torch.stats.two_sample import p_values

_TEST_BYTES_PER_POINT = 6000


class _Independent(NamedTuple):
    sample: Sample
    enough: Tensor  # [B]. Where too few images would be left, the sample has them all, only to keep the stages finite.
    counts: Tensor  # [B,5,2] for each side: kept, shared, repeated, seen in training, massed


def cost(problem: Problem, features: Tensor, settings: Settings) -> int:
    """Bytes, at the stage that needs most."""
    each = bytes_per_point(features, settings)
    largest = sum(map(len, problem.everything or problem.scored))
    tested = sum(map(len, problem.tested or ()))
    return max(largest * each, tested * (_TEST_BYTES_PER_POINT + 16 * features.shape[-1]))


def score_batch(
    pool: Pool, batch: Sequence[int], blocks: Mapping[str, slice], settings: Settings, tile_bytes: int
) -> list[Row]:
    """New rows for the problems at these positions. They are all tested or all not."""
    problems = [pool.problems[position] for position in batch]
    sides = [problem.scored for problem in problems]
    scored = pool.sample(batch, sides)
    tested_sides = [problem.tested for problem in problems if problem.tested is not None]
    independent, p = None, None
    if settings.deduplicate:
        independent = _independent(pool, scored, tile_bytes)
        scored = _balanced(independent.sample) if settings.balance else independent.sample
    elif tested_sides:
        independent = _independent(pool, pool.sample(batch, tested_sides), tile_bytes)
    if independent is not None and tested_sides:
        tested = _balanced(independent.sample)
        p = p_values(tested.points(pool.features), tested, blocks.values(), tile_bytes).tolist()

    widths = _widths(sides, settings.samples)
    asked, counts = scored.first(max(widths)), scored.tally()
    measured = measure(
        scored.points(pool.features),
        scored.is_target.long(),
        scored.lengths,
        asked,
        most_queries=sum(widths),
        class_count=2,
        class_sizes=counts.amin(1),
        settings=settings,
        tile_bytes=tile_bytes,
    )
    csg = measured.spectrum.csg.clamp(0, 1)
    errors = standard_error(csg, measured.votes, measured.layout is not None).tolist()
    queries = scored.keep(asked, sum(widths))
    images = pool.images(
        queries, image_scores(queries.points(pool.features), queries, widths, tile_bytes), measured.layout
    )
    everything = [problem.everything for problem in problems if problem.everything is not None]
    all_images = None
    if everything:
        whole = pool.sample(batch, everything)
        all_images = pool.images(
            whole, image_scores(whole.points(pool.features), whole, _widths(everything), tile_bytes)
        )

    enough = [True] * len(batch) if independent is None else independent.enough.tolist()
    thinning = None if independent is None else independent.counts.tolist()
    rows = []
    for at, (problem, sizes, k, score) in enumerate(
        zip(problems, counts.tolist(), measured.k.tolist(), csg.tolist(), strict=True)
    ):
        row = Row(problem.row.label, sizes[0], sizes[1], list(problem.row.notes))
        rows.append(row)
        if thinning is not None:
            row.notes += _thinning_notes(thinning[at], settings.deduplicate)
            if not enough[at]:
                row.notes.append(TOO_FEW_DISTINCT)
                if settings.deduplicate:
                    row.n_reference, row.n_target = thinning[at][0]
                    continue
        # Rounded, because the last bits of an eigenvalue or a sum can depend on the batch.
        row.k, row.csg, row.images = k, round(score, 9), images[at]
        row.all_images = all_images[at] if all_images else None
        if p is not None and enough[at]:
            row.standard_error = round(errors[at], 9)
            row.p_value, *of_blocks = (
                1.0 if problem.identical else float(f"{value ** (1 / problem.inflation):.6g}") for value in p[at]
            )
            row.block_p_values = dict(zip(blocks, of_blocks, strict=True)) if len(blocks) > 1 else {}
    return rows


def _independent(pool: Pool, sample: Sample, tile_bytes: int) -> _Independent:
    prints = sample.points(pool.fingerprints)
    blank = None if pool.fingerprints is pool.features else are_blank(prints)
    kept, shared, massed = thin(prints, sample.points(pool.features), sample, blank, tile_bytes)
    seen = pool.seen(sample) & ~massed
    masks = kept & ~seen, shared, ~kept & ~shared & ~seen, seen, massed
    counts = torch.stack([sample.tally(mask) for mask in masks], 1)
    enough = counts[:, 0].amin(1) >= LEAST_DISTINCT
    return _Independent(sample.keep(torch.where(enough[:, None], masks[0], sample.real)), enough, counts)


def _balanced(sample: Sample) -> Sample:
    return sample.keep(sample.first(sample.tally().amin(1, keepdim=True)))


def _widths(sides: Sequence[Sides], most: int | None = None) -> tuple[int, int]:
    return max(len(part.reference[:most]) for part in sides), max(len(part.target[:most]) for part in sides)


def _thinning_notes(counts: list[list[int]], deduplicate: bool) -> list[str]:
    _, shared, repeated, seen, massed = counts
    left_out = "left out" if deduplicate else "left out of the verdict"
    found = [(shared[1], "target images with a copy or near-copy in the reference, one of each used")]
    for side, name in enumerate(("reference", "target")):
        found += [
            (repeated[side], f"repeats in the {name}, {left_out}"),
            (seen[side], f"{name} copies of training images, {left_out}"),
            (massed[side], f"{name} images that are all alike"),
        ]
    return [f"{what}: {count}" for count, what in found if count]
