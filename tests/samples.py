"""Small real images and synthetic features for the engine's tests."""

from functools import cache

import numpy as np
import torch
from sklearn.datasets import load_digits

from csg_torch.data.form import resized


@cache
def digit_halves(classes=4):
    """Two random halves of the first few digits, each (uint8 [n,1,16,16], labels)."""
    digits = load_digits(n_class=classes)
    images = resized(torch.from_numpy(digits.images[:, None] * (255 / 16)).round().byte(), 16, 16)
    halves = np.array_split(np.random.default_rng(0).permutation(len(images)), 2)
    return [(images[half], digits.target[half]) for half in halves]


def noisy(images, spread=30, seed=0):
    noise = spread * torch.randn(images.shape, generator=torch.Generator().manual_seed(seed))
    return (images + noise).round().clamp(0, 255).byte()


def blobs(sizes, seed, shift=0.0, width=8):
    """(features, labels): class c is a unit normal cloud at 6 along axis c, moved by `shift` along the last axis."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    points = np.random.default_rng(seed).normal(size=(len(labels), width)) + 6 * np.eye(width)[labels % width]
    points[:, -1] += shift
    return points, labels
