"""False alarms, interval coverage, awkward data and culprits, on real images with default settings.

P-values are taken before the projection, so the parts that need no score run without t-SNE.
"""

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

import csg_torch as csg
from benchmarks.alterations import bursts, partly
from benchmarks.common import SUITE_OF, load, parser, show, subset
from csg_torch.engine.draws import ranks_within


def everything(args, name):
    """Both splits in one set, so that random parts of it truly do not differ."""
    train, test = (load(args.data, name, split) for split in ("train", "test"))
    return torch.cat([train[0], test[0]]), np.concatenate([train[1], test[1]])


def detector(args, seed, **settings):
    return csg.Detector(seed=seed, device=args.device, **{"projection": "none", **settings})


def alarm_rates(reports):
    table, summary = (pd.concat([getattr(report, part) for report in reports]) for part in ("table", "summary"))
    return {
        "comparisons": table.p_value.count(),
        "images a side": table.n_target.median(),
        "p < 0.05": (table.p_value.dropna() < 0.05).mean(),
        "targets": len(summary),
        "targets flagged": summary.shifted.mean(),
        "mean CSG": table.csg.mean(),
    }


def false_alarms(args):
    # dataset, reference size, target size, classes (None for no labels), fits, targets a fit, settings
    cases = [
        ("cifar10", 100, 100, None, 50, 20, {}),
        ("cifar10", 1000, 1000, 10, 25, 4, {}),
        ("mnist", 1000, 1000, 10, 25, 4, {}),
        ("mnist", 50_000, 10_000, 100, 10, 2, {}),
        ("mnist", 30_000, 25_000, 1000, 20, 1, {}),
        ("cifar10", 1000, 1000, 10, 15, 4, {"preset": "paper-text"}),
        ("cifar10", 1000, 1000, 10, 25, 4, {"preset": "paper"}),
    ]
    rows = []
    for name, size, target_size, classes, fits, targets, settings in (
        [("", 400, 400, 10, 1, 2, {})] if args.quick else cases
    ):
        (images, labels), reports = everything(args, name), []
        for seed in range(fits):
            rng = np.random.default_rng(seed)
            order = rng.permutation(len(images))
            finer = labels + 10 * rng.integers((classes or 10) // 10, size=len(labels))
            parts = [order[:size], *np.split(order[size : size + targets * target_size], targets)]
            reference, *others = (images[part] if classes is None else (images[part], finer[part]) for part in parts)
            reports.append(detector(args, seed, **settings).fit(reference).compare(dict(enumerate(others))))
        case = {"data": name, "reference": size, "classes": classes or 1, "preset": settings.get("preset", "default")}
        rows.append(case | alarm_rates(reports))
    show("Random parts of one set (goal: 3% to 7% with p < 0.05; at most 5% of targets flagged)", rows)


def coverage(args):
    """Each pseudo-class is one redraw of both sides from one real class, with no image in two of them."""
    changes = [
        ("cifar10", c, s) for c, s in [("contrast", 1), ("motion_blur", 1), ("saturate", 3), ("snow", 1), ("frost", 2)]
    ]
    changes += [
        ("cifar10", None, None),
        ("mnist", "dotted_line", None),
        ("mnist", "shot_noise", None),
        ("mnist", None, None),
    ]
    rows = []
    for at, (name, corruption, severity) in enumerate(changes[:1] if args.quick else changes):
        images, _ = everything(args, name)
        for size in (25,) if args.quick else (25, 100, 400):
            order = np.random.default_rng(at).permutation(len(images))
            redraws = min(40, (len(images) - 1000) // (2 * size))
            ours, theirs = order[: redraws * size + 1000], order[len(order) - redraws * size :]
            target = images[theirs]
            if corruption:
                target = csg.corrupt(target, corruption, severity, SUITE_OF[name])
            fitted = detector(args, at, projection="tsne", max_per_set=size).fit(
                (images[ours], np.arange(len(ours)) % redraws)
            )
            table = fitted.compare((target, np.arange(len(theirs)) % redraws)).table
            others = (table.csg.sum() - table.csg) / (len(table) - 1)
            covered = others.between(table.csg_low, table.csg_high)
            case = {"data": name, "change": corruption, "size": size, "redraws": redraws, "mean CSG": table.csg.mean()}
            rows.append(case | {"width": (table.csg_high - table.csg_low).mean(), "covered": covered.mean()})
    table = show("Intervals that cover the mean of the other redraws (goal: 90% or more)", rows)
    print(f"Overall: {np.average(table.covered, weights=table.redraws):.3f} of {table.redraws.sum()}")


def awkward(args):
    rows = []
    for name in SUITE_OF:
        source, found = everything(args, name), {}
        for seed in range(1 if args.quick else 10):
            order = np.random.default_rng(seed).permutation(len(source[1]))
            size = min(2500, len(order) // 3)
            reference, target, rest = (subset(source, part) for part in np.split(order, [size, 2 * size]))
            common = torch.cat([reference[0][: size // 2], target[0][size // 2 :]])
            common_labels = np.concatenate([reference[1][: size // 2], target[1][size // 2 :]])
            repeated = np.where(
                np.arange(size) < size // 10, np.argmax(target[1][:, None] == target[1], 1), np.arange(size)
            )
            lopsided = {}
            for label in range(10):
                alike = rest[1] == label
                lopsided[label] = torch.cat([rest[0][alike][:180], rest[0][~alike][20 * label : 20 * label + 20]])
            cases = {
                "half of the images in common": (common.flip(0), common_labels[::-1]),
                "a tenth are copies of one image": subset(target, repeated),
                "a tenth are black (a shift)": (partly(target[0], 0 * target[0], 0.1), target[1]),
                "no labels, same mix": dict(enumerate(rest[0][:2000].split(200))),
                "no labels, 90% of one class": lopsided,
            }
            fitted = detector(args, seed).fit(reference)
            for case, given in cases.items():
                found.setdefault(case, []).append(fitted.compare({case: given}))
            sides = [
                (bursts(x[: size // 3], 5, seed + at), y[: size // 3].repeat(5))
                for at, (x, y) in enumerate((reference, target))
            ]
            found.setdefault("bursts of 5 frames", []).append(detector(args, seed).fit(sides[0]).compare(sides[1]))
        for case, reports in found.items():
            changed = pd.concat([report.summary for report in reports]).proportions_changed.mean()
            rows.append({"data": name, "case": case, **alarm_rates(reports), "proportions changed": changed})
    show("Awkward data (no shift, unless it says so)", rows)


def many_classes(args):
    """Needs cifar100_train.npz, the whole training set."""
    if args.data is None or not (args.data / "cifar100_train.npz").exists():
        return
    source, rng = load(args.data, "cifar100", "train"), np.random.default_rng(0)
    images, labels = subset(source, rng.permutation(len(source[1])))  # Files may be sorted by their search word.
    spare = ranks_within(labels) >= 150
    targets = {}
    for label in range(100):
        alike, others = np.flatnonzero(spare & (labels == label)), np.flatnonzero(spare & (labels != label))
        targets[label] = images[np.append(alike[:180], rng.choice(others, 20, replace=False))]
    report = detector(args, 0).fit((images[~spare], labels[~spare])).compare(targets)
    show("No labels, 90% of one of CIFAR-100's classes (no shift)", [alarm_rates([report])])


def culprits(args):
    reference, (images, labels) = (load(args.data, "cifar10", split) for split in ("train", "test"))
    order = np.random.default_rng(0).permutation(len(images))
    names = ("gaussian_noise", "defocus_blur", "contrast")
    targets = {name: (partly(images[order], csg.corrupt(images[order], name, 5), 0.1), labels[order]) for name in names}
    found = detector(args, 0).fit(reference).compare(targets).culprits().query("side == 'target'")
    rows = [
        {"corruption": name, "AUC": roc_auc_score(part.id < round(0.1 * len(images)), part.score)}
        for name, part in found.groupby("target")
    ]
    show("Finding the 10% of a target that is corrupted at severity 5 (goal: AUC 0.9 or more)", rows)


PARTS = {part.__name__: part for part in (false_alarms, coverage, awkward, many_classes, culprits)}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = options.parse_args()
    for chosen in arguments.only:
        PARTS[chosen](arguments)
