"""Repeats within one set, such as bursts of video frames, where the user has not named the groups."""

import numpy as np
import torch
from torch import Tensor

from csg_torch.engine import draws
from csg_torch.runtime.devices import Budget
from csg_torch.seeds import host_generator
from csg_torch.stats.repeats import groups_of

_MOST_EXAMINED = 2000


def scenes(prints: Tensor, are_features: bool = False) -> np.ndarray:
    """[n]: for each fingerprint, the position of the first of its scene."""
    lengths = torch.tensor([len(prints)], device=prints.device)
    return groups_of(prints[None], lengths, are_features, Budget.of(prints.device).tile)[0].cpu().numpy()


def scenes_by_class(prints: Tensor, codes: np.ndarray) -> np.ndarray:
    found = np.arange(len(codes))
    for members in draws.by_class(found, codes, 1):
        if len(members):
            found[members] = members[scenes(prints[torch.from_numpy(members)])]
    return found


def same_scene_chance(prints: Tensor, are_features: bool, codes: np.ndarray, class_counts: np.ndarray) -> float:
    """That two random images of a set show one scene, from some of them. `class_counts` are the whole set's."""
    chosen = host_generator(0, "scenes").permutation(len(codes))[:_MOST_EXAMINED]
    codes = codes[chosen]
    found = scenes(prints[torch.from_numpy(chosen)], are_features) * len(class_counts) + codes
    weights = class_counts[codes] / np.bincount(codes)[codes]
    totals = np.bincount(np.unique(found, return_inverse=True)[1], weights)
    return float((np.square(totals).sum() - np.square(weights).sum()) / weights.sum() ** 2)
