"""Whether the mix of classes has changed, and what it is in a target that has no labels."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from csg_torch.seeds import host_generator

_DRAWS = 1999
_MOST_DIMENSIONS = 256


def proportions_p(reference: np.ndarray, target: np.ndarray, seed: int, same_scene: float = 0.0) -> float:
    """Pearson's test that two vectors of counts have the same proportions; by simulation where some are rare.

    `same_scene` is the chance that two images repeat each other, summed over the sides: Rao and Scott's correction.
    """
    inflation = 1 + same_scene / (1 / reference.sum() + 1 / target.sum())
    totals = reference + target
    totals, target = totals[totals > 0], target[totals > 0]
    share = target.sum() / totals.sum()
    if len(totals) < 2:
        return 1.0

    def statistic(counts: np.ndarray) -> np.ndarray:
        return ((counts - totals * share) ** 2 / (totals * share * (1 - share))).sum(-1)

    observed = statistic(target) / inflation
    if totals.min() * min(share, 1 - share) >= 5:
        halves = torch.tensor([len(totals) - 1, observed], dtype=torch.float64) / 2
        return max(float(torch.special.gammaincc(*halves)), 1e-300)
    draws = host_generator(seed, "proportions").multivariate_hypergeometric(totals, target.sum(), _DRAWS)
    return float((1 + (statistic(draws) >= observed * (1 - 1e-9)).sum()) / (_DRAWS + 1))


class Mix(NamedTuple):
    shares: np.ndarray  # [K]
    counts: np.ndarray  # [2,K] of the guessed classes of typical reference images, and of the target's
    error_rate: float  # Of those guesses


def estimate_mix(reference: Tensor, codes: Tensor, class_count: int, typical: int, target: Tensor, seed: int) -> Mix:
    """The shares of the reference's classes that best explain the target's features.

    A linear discriminant is fitted to every other reference image, and the rest show how it confuses the classes. The
    first `typical` reference images are in the reference's own proportions.
    """
    from scipy.optimize import nnls

    x = torch.cat([reference, target])
    if x.shape[1] > _MOST_DIMENSIONS:
        directions = host_generator(seed, "mix").standard_normal((x.shape[1], _MOST_DIMENSIONS), np.float32)
        x = torch.cat([part.float() @ torch.from_numpy(directions).to(x.device) for part in x.split(1024)])
    x = x.double() - x[: len(reference)].double().mean(0)
    members = torch.nn.functional.one_hot(codes, class_count).double()
    fitted, held_out = slice(0, len(reference), 2), slice(1, len(reference), 2)
    means = members[fitted].T @ x[fitted] / members[fitted].sum(0).clamp_min(1)[:, None]
    scatter = (x[fitted] - members[fitted] @ means).T.cov(correction=0).view(x.shape[1], x.shape[1])
    scatter.diagonal().add_(scatter.trace().clamp_min(1e-30) * (1 / len(reference) + 1e-3 / x.shape[1]))
    axes = torch.linalg.solve(scatter, means.T)
    posteriors = (x @ axes - (means * axes.T).sum(1) / 2).softmax(1)

    confusion = members[held_out].T @ posteriors[held_out] / members[held_out].sum(0).clamp_min(1)[:, None]
    shares = nnls(confusion.T.cpu().numpy(), posteriors[len(reference) :].mean(0).cpu().numpy())[0]
    guesses = posteriors.argmax(1).cpu().numpy()
    counts = [np.bincount(part, minlength=class_count) for part in (guesses[1:typical:2], guesses[len(reference) :])]
    return Mix(
        shares / shares.sum(), np.stack(counts), float((guesses[held_out] != codes[held_out].cpu().numpy()).mean())
    )
