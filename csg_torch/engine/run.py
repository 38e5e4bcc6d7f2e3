"""Targets in, results out. Small targets wait for others, so that their problems fill a batch."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from csg_torch.data.opening import Target
from csg_torch.data.source import Source
from csg_torch.engine.kinship import Kinship
from csg_torch.engine.plan import Plan, plan_target
from csg_torch.engine.pool import Pool, Shelf
from csg_torch.engine.reference import Reference
from csg_torch.engine.scoring import cost, score_batch
from csg_torch.errors import InputError
from csg_torch.records import Row, TargetResult
from csg_torch.runtime.batching import run_in_batches
from csg_torch.runtime.devices import Budget
from csg_torch.runtime.progress import Meter
from csg_torch.settings import Settings

# A GPU's batch can hold many minutes of reading, which a crash would lose.
_LONGEST_WAIT_SECONDS = 30


class Finished(NamedTuple):
    result: TargetResult
    digest: str | None  # Of the target's data, where the run has a journal and the data can be identified
    whole: bool  # Otherwise `result` holds only the rows that one batch finished.


class _Waiting(NamedTuple):
    plan: Plan
    digest: str | None
    known: dict[int | str, Row]  # By label, from before an interruption


def run_targets(
    reference: Reference,
    targets: Sequence[Target],
    settings: Settings,
    meter: Meter,
    may_fail: bool,
    earlier: Sequence[Finished] | None = None,
) -> Iterator[list[Finished]]:
    """Yields what each batch finishes, in any order. Targets open as conformed sources, and the meter counts them.

    With `may_fail`, a target on disk that turns out to be bad gets a result with its error.
    `earlier` holds rows that need not be scored again. It is None for a run that has no journal.
    """
    known: dict[tuple[object, ...], dict[int | str, Row]] = defaultdict(dict)
    for part in earlier or ():
        known[part.result.target, part.result.severity, part.digest] |= {row.label: row for row in part.result.rows}
    budget = Budget.of(reference.device, settings.max_memory)
    shelf = Shelf(reference)
    kinships: dict[Source, Kinship] = {}
    waiting: list[_Waiting] = []
    waiting_bytes, since = 0, time.monotonic()
    for target in targets:
        result, digest = TargetResult(target.name, target.severity), None
        try:
            source = target.open()
            digest = None if earlier is None else source.digest()
            result.notes += source.notes
            plan = plan_target(result, source, reference, settings, kinships, lambda share: meter(share / 2))
        except InputError as error:
            if not (may_fail and target.on_disk):
                raise
            result, plan = TargetResult(target.name, target.severity, unchecked_share=1.0, error=str(error)), None
            meter(0.5)
        if plan is None or not plan.problems:
            result.unchecked_share = 1.0
            yield [Finished(result, digest, whole=True)]
            meter(0.5)
            continue
        if waiting and _kind(plan) != _kind(waiting[0].plan):
            yield from _score(shelf, waiting, settings, budget, meter)
            waiting = []
        if not waiting:
            waiting_bytes, since = 0, time.monotonic()
        waiting.append(_Waiting(plan, digest, known.pop((target.name, target.severity, digest), {})))
        waiting_bytes += sum(cost(problem, plan.embedded.features, settings) for problem in plan.problems)
        overdue = earlier is not None and time.monotonic() - since > _LONGEST_WAIT_SECONDS
        if waiting_bytes >= budget.batch // 2 or overdue:
            yield from _score(shelf, waiting, settings, budget, meter)
            waiting = []
    if waiting:
        yield from _score(shelf, waiting, settings, budget, meter)


def _kind(plan: Plan) -> tuple[object, ...]:
    """Plans of different kinds take different paths through the stages."""
    return plan.embedded.features.dtype, plan.problems[0].tested is None


def _score(
    shelf: Shelf, waiting: list[_Waiting], settings: Settings, budget: Budget, meter: Meter
) -> Iterator[list[Finished]]:
    pool = Pool(shelf, [entry.plan for entry in waiting], settings.seed)
    owners = [at for at, entry in enumerate(waiting) for _ in entry.plan.problems]
    left = [len(entry.plan.problems) for entry in waiting]

    def enter(positions: list[int], rows: list[Row]) -> list[Finished]:
        touched: dict[int, list[Row]] = defaultdict(list)
        for position, row in zip(positions, rows, strict=True):
            vars(pool.problems[position].row).update(vars(row))
            touched[owners[position]].append(row)
            left[owners[position]] -= 1
        return [_part(waiting[at], rows) if left[at] else _whole(waiting[at]) for at, rows in touched.items()]

    found = [waiting[at].known.get(problem.row.label) for at, problem in zip(owners, pool.problems, strict=True)]
    if known := {position: row for position, row in enumerate(found) if row is not None}:
        yield [finished for finished in enter(list(known), list(known.values())) if finished.whole]
        meter(len(waiting) * len(known) / len(owners) / 2)
    due = [position for position, row in enumerate(found) if row is None]
    costs = [cost(pool.problems[position], pool.features, settings) for position in due]

    def run(batch: list[int], budget: Budget) -> list[Row]:
        return score_batch(pool, [due[at] for at in batch], shelf.reference.embedding.blocks, settings, budget.tile)

    for batch, rows in run_in_batches(costs, budget, run):
        yield enter([due[at] for at in batch], rows)
        meter(len(waiting) * len(batch) / len(owners) / 2)


def _part(entry: _Waiting, rows: list[Row]) -> Finished:
    return Finished(TargetResult(entry.plan.result.target, entry.plan.result.severity, rows), entry.digest, whole=False)


def _whole(entry: _Waiting) -> Finished:
    plan = entry.plan
    scorable = sum(problem.class_size for problem in plan.problems if problem.row.csg is not None)
    given = plan.source.count + plan.source.overlooked
    plan.result.unchecked_share = round(1 - (1 - plan.result.unchecked_share) * scorable / given, 9)
    return Finished(plan.result, entry.digest, whole=True)
