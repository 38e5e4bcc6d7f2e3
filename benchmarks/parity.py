"""Differences from scikit-learn and spectral-metric, stage by stage and from end to end, on real images."""

import numpy as np
import torch

import csg_torch as csg
from benchmarks import baseline, common
from csg_torch.engine.draws import ranks_within
from csg_torch.tsne.descent_numba import LARGEST_EXACT

CHANGES = [("fog", 1), ("fog", 3), ("contrast", 1), ("motion_blur", 1), ("saturate", 3), ("snow", 1), ("frost", 2)]
CHANGES += [("brightness", 5), ("pixelate", 2)]


def checked(what, difference, limit):
    return {"what": what, "difference": difference, "limit": limit, "holds": bool(difference <= limit)}


def metric(options):
    for classes in (2, 10) if options.quick else (2, 10, 100):
        rng, labels = np.random.default_rng(classes), np.arange(60 * classes) % classes
        points = rng.normal(size=(classes, 2))[labels] + rng.normal(size=(len(labels), 2))
        for name, difference in baseline.metric_differences(points, labels, 40, 20, options.device).items():
            yield checked(f"{name}, K = {classes}", difference, 1e-6)


def tsne(features, size):
    rng = np.random.default_rng(size)
    # One problem's KL varies by about 2.5% between runs, so the mean needs many.
    problems = features[np.stack([rng.permutation(len(features))[:size] for _ in range(32)])]
    layouts, points = csg.functional.tsne(problems).cpu().numpy(), problems.double().cpu().numpy()
    ours, theirs = (
        np.mean([baseline.layout_quality(x, y) for x, y in zip(points, found, strict=True)], 0)
        for found in (layouts, map(baseline.sklearn_tsne, points))
    )
    yield checked(f"KL divergence at {size} points, excess as a share", ours[0] / theirs[0] - 1, 0.02)
    yield checked(f"Trustworthiness at {size} points, shortfall", theirs[1] - ours[1], 0.003)
    if size > LARGEST_EXACT and features.device.type == "cpu":
        errors = np.mean([baseline.repulsion_errors(y) for y in torch.from_numpy(layouts)], 0)
        yield checked("The tree's error in repulsion; the limit is scikit-learn's", *errors)


def agreement(what, ours, theirs, perturbed):
    what = f"{what}, {len(ours)} comparisons"
    yield checked(f"{what}: mean signed difference", abs((ours - theirs).mean()), 0.01)
    yield checked(f"{what}: mean absolute", np.abs(ours - theirs).mean(), 1.5 * np.abs(perturbed - theirs).mean())


def cuda_against_cpu(detector, train, targets):
    reference = detector.embed(train[0]).cpu()
    features = {name: (detector.embed(images).cpu(), labels) for name, (images, labels) in targets.items()}
    jitter = 1 + 1e-4 * torch.randn(reference.shape, generator=torch.Generator().manual_seed(0))
    runs = (reference, "cuda"), (reference, "cpu"), (reference * jitter, "cpu")
    return [csg.compare((x, train[1]), features, device=device).table.csg.to_numpy() for x, device in runs]


def end_to_end(detector, train, test):
    targets = {"clean": test} | {f"{n} {s}": (csg.corrupt(test[0], n, s), test[1]) for n, s in CHANGES}
    yield from agreement("default", *baseline.pipeline_parity(detector, train, targets).T)
    if len(train[1]) > 4000:  # Problems of over 512 points, which the CPU repels through a tree
        first, second = (common.subset(train, slice(half, None, 2)) for half in (0, 1))
        changed = {f"{n} {s}": (csg.corrupt(second[0], n, s), second[1]) for n, s in CHANGES}
        fitted = csg.Detector(device=detector.device).fit(first)
        yield from agreement("default, larger", *baseline.pipeline_parity(fitted, first, changed).T)
    if detector.device.type == "cuda":
        yield from agreement("CUDA against CPU", *cuda_against_cpu(detector, train, targets))
    train = common.subset(train, ranks_within(train[1]) < 300)
    fitted = csg.Detector(preset="paper-text", device=detector.device).fit(train)
    yield from agreement("paper-text", *baseline.pipeline_parity(fitted, train, {"fog 3": targets["fog 3"]}).T)


def main():
    options = common.parser(__doc__).parse_args()
    print(common.machine(options.device))
    train, test = (common.load(options.data, "cifar10", split) for split in ("train", "test"))
    detector = csg.Detector(device=options.device, max_per_set=125).fit(train)
    features = detector.embed(train[0])
    points = features[:500].double().cpu().numpy()
    affinities = baseline.our_affinities(points, options.device) - baseline.sklearn_affinities(points)
    rows = [*metric(options), checked("Affinities", np.abs(affinities).max(), 1e-5)]
    if not options.quick:  # t-SNE is chaotic, so the rest means nothing on a small sample.
        rows += [*tsne(features, 400), *tsne(features, 800), *end_to_end(detector, train, test)]
    if not common.show("Parity", rows).holds.all():
        raise SystemExit("Parity does not hold.")


if __name__ == "__main__":
    main()
