"""How well 1 - CSG ranks corruptions by the accuracy that they cost a classifier, for each preset and embedding."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.stats import spearmanr

import csg_torch as csg
from benchmarks import classifier
from benchmarks.alterations import brighter, resaved
from benchmarks.common import SUITE_OF, load, parser, show, subset
from csg_torch.engine.draws import ranks_within

HARMFUL = 0.10
VARIANTS = {
    "default": {},
    "default, no t-SNE": {"projection": "none"},
    "paper": {"preset": "paper"},
    "paper-text": {"preset": "paper-text", "max_per_set": 750},
    "resnet18": {"embedding": "timm/resnet18.a1_in1k", "input_size": 64, "max_per_set": 50},
    "classifier": {"layer": "features", "max_per_set": 100},
}


def ranking(name, variant, summary, drops):
    table = summary.assign(severity=summary.severity.fillna(0)).merge(drops, on=["target", "severity"])
    # The embedding was tuned on every other CIFAR-C corruption, in alphabetical order from the first.
    held_out = table[table.target.isin(sorted(set(table.target))[1::2])]
    harmful = table[table.accuracy_drop > HARMFUL]
    return table, {
        "data": name,
        "variant": variant,
        "Spearman": spearmanr(1 - table.csg, table.accuracy_drop)[0],
        "held-out half": spearmanr(1 - held_out.csg, held_out.accuracy_drop)[0],
        "harmful": len(harmful),
        "flagged": harmful.shifted.sum(),
        "CSG < 0.9": (harmful.csg < 0.9).sum(),
        "highest CSG": harmful.csg.max(),
    }


def harmless(args):
    rows = []
    for name in SUITE_OF:
        source = load(args.data, name, "train")
        halves = np.array_split(np.random.default_rng(0).permutation(len(source[1]))[:7500], 2)
        reference, (images, labels) = (subset(source, half) for half in halves)
        changes = {"none": images, "JPEG 95": resaved(images, 95), "one grey level": brighter(images, 1)}
        if images.shape[1] == 3:
            noise = 20 * torch.randn(len(images), 1, *images.shape[2:], generator=torch.Generator().manual_seed(0))
            tint = torch.tensor([0.587, -0.299, 0])[:, None, None] / 0.587
            changes["colour noise, same luma (not harmless)"] = (images + noise * tint).round().clamp(0, 255).byte()
        report = csg.compare(reference, {key: (x, labels) for key, x in changes.items()}, device=args.device)
        lowest = report.table.groupby("target").csg.min()
        rows += [
            {
                "data": name,
                "change": s.target,
                "mean CSG": s.csg,
                "lowest": lowest[s.target],
                "flagged": s.shifted,
                "in": s.shift_in,
            }
            for s in report.summary.itertuples()
        ]
    show("Harmless changes (goal: CSG of 0.9 or more)", rows)


def plot(tables, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.2 * len(tables), 3.2), layout="constrained")
    for axes, (variant, table) in zip(
        figure.subplots(1, len(tables), sharey=True, squeeze=False)[0], tables.items(), strict=True
    ):
        axes.scatter(100 * table.accuracy_drop, table.csg, s=14, color="#0072b2")
        axes.set(title=variant, xlabel="Accuracy lost, points", ylim=(-0.03, 1.03))
    figure.axes[0].set_ylabel("Mean CSG")
    figure.savefig(path, dpi=90)


def main():
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", choices=[*VARIANTS, "harmless"], default=[*VARIANTS, "harmless"])
    options.add_argument("--classifier-data", type=Path, help="an .npz with CIFAR-10's whole training set")
    options.add_argument("--plot", type=Path, help="where to draw CIFAR-10's scores under the three presets")
    args = options.parse_args()
    if args.data is None:
        options.error("--data is needed, for corruption_facts.csv")
    facts = pd.read_csv(args.data / "corruption_facts.csv").rename(columns={"corruption": "target"}).fillna(0)
    rows, tables = [], {}
    for name, suite in SUITE_OF.items():
        reference, target = (load(args.data, name, split) for split in ("train", "test"))
        target = subset(target, ranks_within(target[1]) < (20 if args.quick else 250))
        drops = facts[facts.suite == suite]
        for variant in (
            v for v in args.only if v in VARIANTS and (name == "cifar10" or "embedding" not in VARIANTS[v])
        ):
            settings = {"pool_severities": False, "device": args.device, **VARIANTS[variant]}
            if variant == "classifier":
                if name != "cifar10":
                    continue
                model = classifier.trained(args.classifier_data or args.data / "cifar10_train.npz", args.device)
                # It is scored against images that it was not trained on.
                summary = csg.compare(target, corrupt=suite, embedding=model, **settings).summary
                rows.append(
                    ranking(name, "classifier, its own loss", summary, classifier.accuracy_drops(model, target))[1]
                )
            else:
                summary = csg.compare(reference, target, corrupt=suite, **settings).summary
            table, row = ranking(name, variant, summary, drops)
            rows.append(row)
            if name == "cifar10" and variant in ("default", "paper", "paper-text"):
                tables[variant] = table
    show("Ranking harm (goals on CIFAR-10: default 0.85 with no blind spot; the classifier's features 0.95)", rows)
    if args.plot:
        plot(tables, args.plot)
    if "harmless" in args.only:
        harmless(args)


if __name__ == "__main__":
    main()
