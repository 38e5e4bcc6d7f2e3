"""Targets in, results out. Small targets wait for others, so that their problems fill a batch."""

from collections.abc import Iterator, Sequence

from csg_torch.data.opening import Target
from csg_torch.data.source import Source
from csg_torch.engine.kinship import Kinship
from csg_torch.engine.plan import Plan, plan_target
from csg_torch.engine.pool import Pool
from csg_torch.engine.reference import Reference
from csg_torch.engine.scoring import cost, score_batch
from csg_torch.errors import InputError
from csg_torch.records import Row, TargetResult
from csg_torch.runtime.batching import run_in_batches
from csg_torch.runtime.devices import Budget
from csg_torch.runtime.progress import Meter
from csg_torch.settings import Settings


def run_targets(
    reference: Reference, targets: Sequence[Target], settings: Settings, meter: Meter, may_fail: bool
) -> Iterator[TargetResult]:
    """Yields each result when it is finished, in any order. Targets open as conformed sources.

    With `may_fail`, a target on disk that turns out to be bad gets a result with its error. The meter counts targets.
    """
    budget = Budget.of(reference.device, settings.max_memory)
    kinships: dict[Source, Kinship] = {}
    waiting: list[Plan] = []
    waiting_bytes = 0
    for target in targets:
        result = TargetResult(target.name, target.severity)
        try:
            source = target.open()
            result.notes += source.notes
            plan = plan_target(result, source, reference, settings, kinships, lambda share: meter(share / 2))
        except InputError as error:
            if not (may_fail and target.on_disk):
                raise
            result, plan = TargetResult(target.name, target.severity, unchecked_share=1.0, error=str(error)), None
            meter(0.5)
        if plan is None or not plan.problems:
            result.unchecked_share = 1.0
            meter(0.5)
            yield result
            continue
        if waiting and _kind(plan) != _kind(waiting[0]):
            yield from _score(reference, waiting, settings, budget, meter)
            waiting, waiting_bytes = [], 0
        waiting.append(plan)
        waiting_bytes += sum(cost(problem, plan.embedded.features, settings) for problem in plan.problems)
        if waiting_bytes >= budget.batch // 2:
            yield from _score(reference, waiting, settings, budget, meter)
            waiting, waiting_bytes = [], 0
    if waiting:
        yield from _score(reference, waiting, settings, budget, meter)


def _kind(plan: Plan) -> tuple[object, ...]:
    """Plans of different kinds take different paths through the stages."""
    return plan.embedded.features.dtype, plan.problems[0].tested is None


def _score(
    reference: Reference, plans: list[Plan], settings: Settings, budget: Budget, meter: Meter
) -> Iterator[TargetResult]:
    pool = Pool(reference, plans, settings.seed)
    costs = [cost(problem, pool.features, settings) for problem in pool.problems]

    def run(batch: list[int], budget: Budget) -> list[Row]:
        return score_batch(pool, batch, reference.embedding.blocks, settings, budget.tile)

    for batch, rows in run_in_batches(costs, budget, run):
        for position, row in zip(batch, rows, strict=True):
            vars(pool.problems[position].row).update(vars(row))
        meter(len(plans) * len(batch) / len(costs) / 2)
    for plan in plans:
        scorable = sum(problem.class_size for problem in plan.problems if problem.row.csg is not None)
        plan.result.unchecked_share = round(1 - (1 - plan.result.unchecked_share) * scorable / plan.source.count, 9)
        yield plan.result
