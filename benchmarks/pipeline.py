"""The default pipeline on a whole MNIST-C suite, training included, against the same autoencoder with peers after it.

The peers, openTSNE and spectral-metric, go pair by pair, and are timed on a sample of the pairs.
"""

import importlib.util
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pkgutil import resolve_name
from unittest.mock import patch

import numpy as np
import torch

import csg_torch as csg
from benchmarks import common
from benchmarks.baseline import baseline_csg, scored_points, sklearn_tsne
from benchmarks.tsne import by_opentsne
from csg_torch.corruptions import SUITES

GOAL = 15
STAGES = {
    "Training and embedding the reference": ["comparison.fit_reference"],
    "Embedding the targets": ["plan.embed"],
    "Finding repeats": ["scoring._independent"],
    "Tests and intervals": ["scoring.p_values", "scoring.standard_error"],
    "t-SNE and CSG": ["scoring.measure"],
    "Culprits": ["scoring.image_scores"],
}


def stage_seconds(job):
    spent = Counter()

    def timed(stage, function, *arguments, **keywords):
        result, seconds, _ = common.timed(partial(function, *arguments, **keywords))
        spent[stage] += seconds
        return result

    with ExitStack() as stack:
        for stage, names in STAGES.items():
            for name in (f"csg_torch.engine.{name}" for name in names):
                stack.enter_context(patch(name, partial(timed, stage, resolve_name(name))))
        total = common.timed(job)[1]
    return {**spent, "The rest": total - spent.total()}


def main():
    options = common.parser(__doc__).parse_args()
    print(common.machine(options.device))
    train, test = (common.load(options.data, "mnist", split) for split in ("train", "test"))
    names = list(SUITES["mnist-c"].recipes)[: 1 if options.quick else None]
    targets = {"clean": test} | {name: (csg.corrupt(test[0], name, suite="mnist-c"), test[1]) for name in names}
    detector = csg.Detector(device=options.device).fit(train)
    pairs = scored_points(detector, train, dict(list(targets.items())[:2]))[::4]
    project = by_opentsne if importlib.util.find_spec("openTSNE") else sklearn_tsne
    project = partial(project, threads=torch.get_num_threads())
    scores, peer, _ = common.timed(lambda: [baseline_csg(x, sides, row.k, q, project) for row, x, sides, q in pairs])
    if (difference := np.abs(np.subtract(scores, [row.csg for row, *_ in pairs])).mean()) > 0.05:
        raise SystemExit(f"The scores differ from the peers' by {difference:.3f} on average.")

    job = partial(csg.compare, train, targets, device=options.device)
    report, seconds, _ = common.timed(job)
    stages = stage_seconds(job)
    total = sum(stages.values())
    seconds, spread = (seconds + total) / 2, abs(seconds - total)
    peer = sum(stages[name] for name in list(STAGES)[:2]) + peer / len(pairs) * len(report.table)
    row = {"rows": len(report.table), "points a row": 2 * report.table.n_target.mean(), "seconds": seconds}
    row |= {"range": spread, "peak MB": common.peak_megabytes(options.device), "difference in CSG": difference}
    common.show("MNIST-C", [row | {f"peers, from {len(pairs)} pairs": peer, "lead": peer / seconds, "goal": GOAL}])
    common.show("Stages", [{"stage": name, "seconds": spent, "share": spent / total} for name, spent in stages.items()])
    verdicts = stages["Tests and intervals"]
    print(f"Tests and intervals add {verdicts / (total - verdicts):.1%} (goal: at most 25%).")


if __name__ == "__main__":
    main()
