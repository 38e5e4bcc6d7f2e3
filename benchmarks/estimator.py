"""`CumulativeGradientEstimator` against `spectral-metric`'s, on 10 overlapping classes of 5,000 points."""

from functools import partial

import numpy as np
from spectral_metric import estimator as original

import csg_torch as csg
from benchmarks import common

CLASSES = 10
CASES = [(width, dtype, "euclidean") for width in (2, 64) for dtype in ("float64", "float32")]
CASES.append((64, "float32", "cosine"))


def case(per_class, width, dtype, distance, device, repeats):
    generator = np.random.default_rng(0)
    target = np.repeat(np.arange(CLASSES), per_class)
    centres = generator.normal(size=(CLASSES, width)) * 2 / np.sqrt(width)
    data = (centres[target] + generator.normal(size=(len(target), width))).astype(dtype)
    ours = csg.CumulativeGradientEstimator(distance=distance, seed=0, device=device).fit(data, target)
    theirs = original.CumulativeGradientEstimator(distance=distance)
    theirs.n_class, theirs.class_indices = ours.n_class, ours.class_indices
    # On the same samples, and in float64, where its volumes do not overflow
    exact = data.astype(float)
    theirs.compute(exact, target, {label: exact[drawn] for label, drawn in ours.class_indices.items()})
    np.testing.assert_allclose(ours.csg, theirs.csg, atol=1e-9)

    _, seconds, spread = common.timed(lambda: ours.fit(data, target).similarity_arrays, repeats)
    with np.errstate(all="ignore"):
        _, peer_seconds, peer_spread = common.timed(partial(theirs.fit, data, target), repeats)
    return {
        "points": len(data),
        "width": width,
        "dtype": dtype,
        "distance": distance,
        "csg": ours.csg.item(),
        "seconds": seconds,
        "spread": spread,
        "spectral-metric": peer_seconds,
        "its spread": peer_spread,
        "lead": peer_seconds / seconds,
    }


def main():
    options = common.parser(__doc__).parse_args()
    print(common.machine(options.device))
    per_class, repeats = (100, 1) if options.quick else (5_000, 3)
    rows = [case(per_class, *kind, options.device, repeats) for kind in CASES]
    common.show("One fit, warm, with M_sample=250 and k_nearest=3", rows)


if __name__ == "__main__":
    main()
