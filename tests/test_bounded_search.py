"""The search that rules out pairs of wide bytes by their sketches."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from csg_torch.neighbors import search_numba
from csg_torch.neighbors.points import centred
from csg_torch.neighbors.products import squared_norms
from csg_torch.neighbors.search import nearest
from csg_torch.neighbors.sketches import sketches

KINDS = ["smooth", "noise", "repeats", "one image", "grey", "black and white", "one level apart"]


def images(kind, count, width, seed):
    rng = np.random.default_rng(seed)
    smooth = 128 + rng.normal(size=(count, 8)) @ rng.normal(0, 15, (8, width)) + rng.normal(0, 4, (count, width))
    values = {
        "smooth": smooth,
        "noise": rng.integers(256, size=smooth.shape),
        "repeats": smooth[rng.integers(max(count // 30, 1), size=count)],
        "one image": smooth[[0] * count],
        "grey": np.full(smooth.shape, 128),
        "black and white": 255 * (smooth > 128),
        "one level apart": rng.random(smooth.shape) < 0.01,
    }[kind]
    return torch.from_numpy(values.clip(0, 255).astype(np.uint8))


@given(st.sampled_from(KINDS), st.integers(1, 150), st.sampled_from([1, 63, 700]), st.integers(0, 99))
def test_sketches_never_put_a_product_too_low(kind, queries, width, seed):
    x = centred(images(kind, 200, width, seed)[None], torch.tensor([200]))
    norms, x = squared_norms(x)[0], x[0]
    ours, theirs = sketches(x[:queries], norms[:queries], x, norms)
    assert ((ours @ theirs).double() >= x[:queries].double() @ x.double().T - norms / 2).all()


def assert_exact(x, lengths, k, queries):
    lengths = torch.tensor(lengths)
    found = nearest(centred(x, lengths), lengths, k, 1 << 20, torch.arange(queries).expand(len(x), -1))
    for b, length in enumerate(lengths):
        distances = cdist(x[b, :queries], x[b, :length], "sqeuclidean")
        np.fill_diagonal(distances, np.inf)
        assert np.array_equal(found.indices[b], np.argsort(distances, axis=1, kind="stable")[:, :k])
        assert np.array_equal(found.distances[b], np.sort(distances, axis=1)[:, :k])


@given(
    st.sampled_from(KINDS), st.integers(100, 900), st.integers(1, 70), st.sampled_from([1, 5, 20]), st.integers(0, 9)
)
def test_it_finds_the_exact_neighbours_with_ties_to_the_lower_index(kind, count, queries, k, seed):
    x = torch.stack([images(kind, count, 150, seed), images("smooth", count, 150, seed)])
    with patch.object(search_numba, "_suits_bounds", return_value=True):
        assert_exact(x, [count, count - 29], k, queries)


@pytest.mark.parametrize(("kind", "searched_in_full"), [("smooth", 0), ("noise", 1)])
def test_it_is_taken_for_wide_images_and_gives_way_where_it_rules_out_little(kind, searched_in_full):
    with (
        patch.object(torch.cpu, "_is_vnni_supported", return_value=False),
        patch.object(search_numba, "_by_products", wraps=search_numba._by_products) as in_full,
    ):
        assert_exact(images(kind, 1000, 1536, 0)[None], [1000], 3, 200)
    assert in_full.call_count == searched_in_full
