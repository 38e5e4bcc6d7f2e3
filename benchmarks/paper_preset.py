"""The `paper` preset against spectral-metric on pixels: parity on the same queries first, then times.

    python -m benchmarks.paper_preset --data DIR

Both sides get the same corrupted images, made beforehand. Exits with 1 if a score differs.
"""

import sys
from functools import partial

import numpy as np

import csg_torch as csg
from benchmarks import common
from benchmarks.baseline import spectral_metric
from csg_torch.corruptions import SUITES

GOAL = 8
SAMPLES, K = 250, 20
# A neighbour at a tie, which the peer breaks by rounding, moves a score by 1 / (250 × 20).
TOLERANCE = 0.002


def corrupted(test, suite, count):
    """{name: {severity: (images, labels)}}, for `count` corruptions spread over the suite."""
    names = list(SUITES[suite].recipes)
    return {
        name: {
            severity or 1: (csg.corrupt(test[0], name, severity=severity, suite=suite, seed=0), test[1])
            for severity in SUITES[suite].severities
        }
        for name in (names[at] for at in np.linspace(0, len(names) - 1, min(count, len(names)), dtype=int))
    }


def validations(train, targets):
    """For each target and class: the bytes of both sides, the side of each image, and its index on that side."""
    for name, severities in targets.items():
        pooled = [np.concatenate(parts) for parts in zip(*severities.values(), strict=True)]
        for label in np.unique(train[1]):
            ours, theirs = np.flatnonzero(train[1] == label), np.flatnonzero(pooled[1] == label)
            points = np.concatenate([train[0].numpy()[ours], pooled[0][theirs]]).reshape(len(ours) + len(theirs), -1)
            yield (name, label), points, np.repeat([0, 1], [len(ours), len(theirs)]), np.concatenate([ours, theirs])


def largest_difference(report, train, targets):
    """The peer gets bytes, on which its volumes are all equal, as the preset's are."""
    scores, asked = report.table.set_index(["target", "label"]).csg, report.culprits().groupby(["target", "label"])
    differences = []
    for key, points, sides, indices in validations(train, targets):
        images = asked.get_group(key)
        queries = np.isin(2 * indices + sides, 2 * images.id + (images.side == "target"))
        differences.append(abs(spectral_metric(points, sides, SAMPLES, K, queries).csg - scores[key]))
    return float(np.max(differences))


def peer_seconds(train, targets):
    """On float32, where it is fastest. Gathering and converting its input is not counted."""
    with np.errstate(all="ignore"):  # Its volumes can overflow.
        return sum(
            common.timed(partial(spectral_metric, points / np.float32(255), sides, SAMPLES, K))[1]
            for _, points, sides, _ in validations(train, targets)
        )


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--corruptions", type=int, default=19, help="how many of each suite, spread over it")
    arguments = parser.parse_args()
    print(common.machine(arguments.device))
    rows = []
    for name, suite in common.SUITE_OF.items():
        train, test = (common.load(arguments.data, name, split) for split in ("train", "test"))
        targets = corrupted(test, suite, 1 if arguments.quick else arguments.corruptions)
        ours = partial(csg.compare, train, targets, preset="paper", device=arguments.device)
        report = ours()
        if not (difference := largest_difference(report, train, targets)) <= TOLERANCE:
            sys.exit(f"{name}: a score differs from spectral-metric's by {difference:.4f}.")
        _, seconds, spread = common.timed(ours, repeats=3)
        peer = peer_seconds(train, targets)
        rows.append(
            {
                "data": name if arguments.data else f"digits, {suite}",
                "validations": len(report.table),
                "images each": round((report.table.n_reference + report.table.n_target).mean()),
                "largest difference": difference,
                "spectral-metric s": peer,
                "csg-torch s": seconds,
                "range s": spread,
                "ratio": peer / seconds,
                "goal": GOAL,
            }
        )
    common.show("The paper preset", rows)


if __name__ == "__main__":
    main()
