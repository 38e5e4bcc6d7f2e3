"""The share of runs that detect a weak shift of CIFAR-10 at p < 0.05, beside other two-sample tests.

One half of the images gives references and the other targets. Autoencoders train on images that are not scored.
"""

import numpy as np
import pandas as pd
import torch
from scipy.stats import binom

import csg_torch as csg
from benchmarks import classifier, common
from benchmarks.alterations import partly
from benchmarks.verdicts import everything

SIZES = (25, 100, 500)
_PERMUTATIONS = 499


def mmd_p(ours, theirs):
    """With a Gaussian kernel as wide as the median distance."""
    points = torch.cat([ours, theirs]).flatten(1).float().cpu()
    squares = torch.cdist(points, points).square()
    signs = torch.cat([torch.ones(len(ours)), -torch.ones(len(theirs))])
    signs = torch.stack([signs, *(signs[torch.randperm(len(signs))] for _ in range(_PERMUTATIONS))])
    statistics = (signs @ (-squares / squares.median()).exp() * signs).sum(1)
    return float((statistics >= statistics[0]).float().mean())


def domain_classifier_p(ours, theirs):
    """A small network learns the sides on half of the images, and a binomial test judges it on the rest."""
    images, sides = torch.stack([ours, theirs], 1).flatten(0, 1), torch.tensor([0, 1]).repeat(len(ours))
    half = len(ours) // 2 * 2
    model = classifier.fit(classifier.network(images.shape[1], (8, 16), 2), images[:half], sides[:half], 60, 32)
    right = round(classifier.accuracy(model, images[half:], sides[half:]) * len(sides[half:]))
    return binom.sf(right - 1, len(sides[half:]), 0.5)


def our_power(reference, targets, size, runs, device):
    """Each made-up class is one run."""
    classes, tables = min(runs, (len(reference) * 3 // 4) // size), []
    for seed in range(-(-runs // classes)):
        rng = np.random.default_rng(seed)
        labels = rng.permutation(len(reference)) % classes, rng.permutation(len(targets["none"])) % classes
        sets = {name: (images, labels[1]) for name, images in targets.items()}
        settings = {"max_per_set": size, "projection": "none", "seed": seed, "device": device}
        tables.append(csg.compare((reference, labels[0]), sets, **settings).table)
    table = pd.concat(tables)
    return (table.p_value < 0.05).groupby(table.target).mean().to_dict()


def peer_power(test, reference, targets, size, runs):
    torch.manual_seed(size)
    draws = [torch.randperm(len(reference))[:size] for _ in range(2 * runs)]
    pairs = list(zip(draws[::2], draws[1::2], strict=True))
    return {name: np.mean([test(reference[a], x[b]) < 0.05 for a, b in pairs]) for name, x in targets.items()}


def main():
    options = common.parser(__doc__).parse_args()
    images, _ = everything(options, "cifar10")
    images = images[np.random.default_rng(0).permutation(len(images))[:10_000]]
    spare, reference, clean = images.split([len(images) - 2 * (half := len(images) * 2 // 5), half, half])
    targets = {
        "none": clean,
        "mild noise": csg.corrupt(clean, "gaussian_noise", 1),
        "mild blur": csg.corrupt(clean, "gaussian_blur", 1),
        "10% corrupted": partly(clean, csg.corrupt(clean, "gaussian_noise", 5), 0.1),
    }
    embeddings = {"MMD, pixels": {"embedding": "pixels"}, "MMD, autoencoder": {"residual": False}}
    if not options.quick:
        embeddings["MMD, ResNet-18"] = {"embedding": "timm/resnet18.a1_in1k", "input_size": 64}
    peers = {"Domain classifier": (domain_classifier_p, reference, targets)}
    for name, settings in embeddings.items():
        embed = csg.Detector(device=options.device, max_per_set=10, **settings).fit(spare).embed
        peers[name] = mmd_p, embed(reference), {shift: embed(x) for shift, x in targets.items()}
    rows, runs = [], 2 if options.quick else 40
    for size in SIZES[:1] if options.quick else SIZES:
        for own in (size // 2, size):
            rows.append({"images": own, "test": "csg-torch"} | our_power(reference, targets, own, runs, options.device))
        rows += [{"images": size, "test": name} | peer_power(*peer, size, runs) for name, peer in peers.items()]
    common.show(f"Share of {runs} or more runs with p < 0.05, by images a side", rows)


if __name__ == "__main__":
    main()
