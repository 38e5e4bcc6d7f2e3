"""`csg.complexity`. Its parity with spectral-metric is in test_compare.py."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

import csg_torch as csg
from csg_torch.cli.app import app
from tests.samples import blobs, digit_halves

PLAIN = {"projection": "none"}


@given(sizes=st.lists(st.integers(8, 30), min_size=2, max_size=6), k=st.integers(1, 7), seed=st.integers(0, 99))
def test_every_output_follows_the_papers_equations(sizes, k, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    points = np.random.default_rng(seed).normal(size=(len(labels), 5)) + labels[:, None] / 2
    nearest = labels[np.argsort(cdist(points, points), 1)[:, 1 : k + 1]]
    overlap = np.array([[(nearest[labels == i] == j).mean() for j in range(len(sizes))] for i in range(len(sizes))])
    similarity = 1 - cdist(overlap, overlap, "braycurtis")
    eigenvalues = np.linalg.eigvalsh(np.diag(similarity.sum(1)) - similarity)
    expected = np.maximum.accumulate(np.diff(eigenvalues) / np.arange(len(sizes), 1, -1)).sum()

    result = csg.complexity((points, labels), k=k, **PLAIN)
    assert (result.k, result.counts.tolist(), result.layout) == (k, sizes, None)
    for found, wanted in ((result.S, overlap), (result.W, similarity), (result.eigenvalues, eigenvalues)):
        np.testing.assert_allclose(found, wanted, atol=1e-6)
    assert result.csg == pytest.approx(expected, abs=1e-6)


def test_the_classes_that_share_a_cloud_are_the_most_confused():
    points, numbers = blobs([40, 80, 40], seed=0)
    labels = np.array(["owl", "cat", "eel"])[numbers]
    assert csg.complexity((points, labels), **PLAIN).csg == pytest.approx(0, abs=1e-6)
    labels[40:80] = "dog"
    result = csg.complexity((points, labels), **PLAIN)
    assert result.classes == ["cat", "dog", "eel", "owl"]
    assert result.confused_pairs(1)[["first", "second"]].to_numpy().tolist() == [["cat", "dog"]]


@pytest.mark.parametrize(
    ("settings", "counts"), [({}, [20, 50]), ({"balance": True}, [20, 20]), ({"max_per_set": 30}, [20, 30])]
)
def test_every_image_is_used_unless_told_otherwise(settings, counts):
    assert csg.complexity(blobs([20, 50], seed=0), **PLAIN, **settings).counts.tolist() == counts


def test_the_layout_is_of_the_queries_and_follows_the_seed():
    first, again, other = (csg.complexity(blobs([40, 60], seed=0), samples=25, seed=seed) for seed in (1, 1, 2))
    assert first.layout.shape == (50, 2)
    assert np.bincount(first.layout_classes).tolist() == [25, 25]
    np.testing.assert_array_equal(first.layout, again.layout)
    assert not np.array_equal(first.layout, other.layout)


def test_the_command_gives_the_functions_score(tmp_path):
    images, labels = digit_halves()[0]
    np.savez(tmp_path / "set.npz", images=images, labels=labels)
    flags = ["--embedding", "pixels", "--projection", "none", "--json", "-q"]
    result = CliRunner().invoke(app, ["complexity", str(tmp_path / "set.npz"), *flags], catch_exceptions=False)
    assert json.loads(result.stdout)["csg"] == csg.complexity((images, labels), embedding="pixels", **PLAIN).csg > 0


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (blobs([30], seed=0), {}, "labels of 2 to"),
        (blobs([30, 30], seed=0), {"deduplicate": True}, "setting of comparisons"),
        (blobs([30, 30], seed=0), {"neighbours": "torch"}, "Did you mean 'neighbors'"),
    ],
)
def test_bad_requests_name_the_cause(source, settings, message):
    with pytest.raises(csg.InputError, match=message):
        csg.complexity(source, **settings)


@pytest.mark.parametrize("comparing", [False, True])
def test_more_points_than_a_search_can_number_are_refused(comparing, monkeypatch):
    monkeypatch.setattr("csg_torch.engine.measure.MAX_POINTS", 59)
    with pytest.raises(csg.InputError, match="60 images, and a search takes 59"):
        csg.compare(blobs([30], 0), blobs([30], 1), **PLAIN) if comparing else csg.complexity(
            blobs([30, 30], 0), **PLAIN
        )
