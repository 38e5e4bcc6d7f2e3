import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import csg_torch as csg
from benchmarks.baseline import metric_differences, spectral_metric
from csg_torch.metric.spectrum import spectrum_of


def blobs(class_count, size, dimensions, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(class_count * size) % class_count)
    return rng.normal(size=(class_count, dimensions))[labels] + rng.normal(size=(len(labels), dimensions)), labels


@pytest.mark.parametrize("class_count", [2, 10, 100])
@pytest.mark.parametrize(("dimensions", "scale"), [(2, 1), (2, 0.01), (3, 30), (64, 1)])
def test_equals_spectral_metric(class_count, dimensions, scale, device):
    points, labels = blobs(class_count, 30, dimensions)
    differences = metric_differences(points * scale, labels, samples=12, k=20, device=device)
    assert max(differences.values()) < 1e-6, differences


def test_equal_weights_are_spectral_metric_when_every_volume_is_at_its_floor():
    points, labels = blobs(4, 50, 8)
    theirs = spectral_metric(points * 1e-3, labels, samples=50, k=7)
    equal, by_volume = (csg.functional.csg(points[None], labels[None], 7, weights=w) for w in ("equal", "volume"))
    assert np.abs(equal.overlap[0].numpy() - theirs.S).max() < 1e-6
    assert np.abs(by_volume.overlap[0].numpy() - theirs.S).max() > 1e-2


@pytest.mark.parametrize("points", [np.ones((60, 4)), np.random.default_rng(0).normal(size=(60, 3000)) * 100])
def test_is_finite_on_constant_and_on_wide_features(points):
    result = csg.functional.csg(points[None].astype(np.float32), np.arange(60)[None] % 3)
    assert all(field.isfinite().all() for field in result)
    assert np.allclose(result.overlap.sum(2), 1)


@given(st.lists(st.tuples(st.integers(2, 5), st.integers(2, 12)), min_size=1, max_size=4), st.integers(1, 30))
def test_a_ragged_batch_with_absent_classes_equals_its_problems_alone(shapes, k):
    problems = [blobs(class_count, size, 2, seed) for seed, (class_count, size) in enumerate(shapes)]
    lengths = [len(labels) for _, labels in problems]
    points, labels = np.full((len(shapes), max(lengths), 2), np.nan), np.full((len(shapes), max(lengths)), 999)
    for b, (x, y) in enumerate(problems):
        points[b, : len(y)], labels[b, : len(y)] = x, -7 * y
    together = csg.functional.csg(points, labels, k, lengths=lengths)
    alone = [csg.functional.csg(x[None], y[None], k).csg.item() for x, y in problems]
    assert together.csg.tolist() == pytest.approx(alone, abs=1e-12)


def test_two_classes_score_one_minus_the_gap_in_a_batch_too_large_for_one_eigvalsh(device):
    first = torch.rand(70_000, 2, dtype=torch.float64, generator=torch.Generator().manual_seed(0)).to(device)
    result = spectrum_of(torch.stack([first, 1 - first], 2))
    assert torch.allclose(result.csg, 1 - (first[:, 0] - first[:, 1]).abs())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros((6, 2))}, "problems, points, dimensions"),
        ({"x": np.zeros((0, 6, 2))}, "not empty"),
        ({"x": np.full((1, 6, 2), np.inf)}, "infinity"),
        ({"x": np.full((1, 6, 2), np.nan)}, "NaN"),
        ({"labels": np.zeros((1, 5), int)}, "labels must be"),
        ({"labels": np.zeros((1, 6), int)}, "classes"),
        ({"lengths": [7]}, "lengths"),
        ({"lengths": [3, 3]}, "lengths"),
        ({"k": 0}, "k must"),
        ({"queries": np.arange(6)[None] == 0}, "every class"),
        ({"weights": "volumes"}, "Did you mean 'volume'"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(csg.InputError, match=message):
        csg.functional.csg(**{"x": np.zeros((1, 6, 2)), "labels": np.arange(6)[None] % 2, **change})
