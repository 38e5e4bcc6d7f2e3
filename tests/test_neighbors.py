import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from csg_torch.neighbors import search_numba
from csg_torch.neighbors.keys import NO_NEIGHBOR
from csg_torch.neighbors.points import centred, on_grid, within
from csg_torch.neighbors.products import squared_norms
from csg_torch.neighbors.search import least_keys_by_tiles, nearest


def brute_force(points, k):
    distances = cdist(points, points, "sqeuclidean")
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, : min(k, len(points) - 1)]


@given(
    sizes=st.lists(st.integers(2, 40), min_size=1, max_size=4),
    dimensions=st.integers(1, 5),
    k=st.integers(1, 45),
    tile_bytes=st.sampled_from([1, 5000, 1 << 20]),
    seed=st.integers(0, 99),
)
def test_ties_go_to_the_lower_index_in_any_batch_and_tile(sizes, dimensions, k, tile_bytes, seed):
    points = np.random.default_rng(seed).integers(-2, 3, (len(sizes), max(sizes), dimensions)).astype(float)
    for b, size in enumerate(sizes):
        points[b, size:] = np.nan
    lengths = torch.tensor(sizes)
    found = nearest(on_grid(torch.from_numpy(points), lengths), lengths, k, tile_bytes)
    for b, size in enumerate(sizes):
        expected = brute_force(points[b, :size], k)
        assert np.array_equal(found.indices[b, :size, : expected.shape[1]], expected)
        assert found.distances[b, :size, expected.shape[1] :].isinf().all()


@given(
    size=st.integers(100, 700),
    k=st.sampled_from([1, 5, 20, 91]),
    levels=st.sampled_from([1, 3, 256]),
    dtype=st.sampled_from([torch.uint8, torch.float32]),
    ordered=st.booleans(),
)
def test_the_cpu_kernel_gives_the_keys_of_the_plain_search(size, k, levels, dtype, ordered):
    x = torch.randint(levels, (2, size, 3), generator=torch.Generator().manual_seed(size))
    lengths = torch.tensor([size, size - 37])
    x = on_grid((x.sort(1).values if ordered else x).to(dtype), lengths)
    norms = squared_norms(x)
    padded = norms.masked_fill(~within(lengths, size), torch.inf)
    for skipped in (None, torch.arange(size).expand(2, size)):
        plain, fused = (
            search(x, norms, x, padded, skipped, k, 50_000).clamp_max(NO_NEIGHBOR)
            for search in (least_keys_by_tiles, search_numba.least_keys)
        )
        assert torch.equal(plain, fused)


@pytest.mark.parametrize("prepare", [centred, on_grid])
@pytest.mark.parametrize("trouble", ["far off centre", "one wild point", "tiny"])
def test_awkward_scales_keep_their_neighbours(prepare, trouble, device):
    points = np.random.default_rng(0).normal(size=(200, 6))
    expected = brute_force(points[1:], 5) + 1
    points[0] = 1e12 if trouble == "one wild point" else 50
    points = {"far off centre": points + 1e8, "tiny": points * 1e-30}.get(trouble, points)
    lengths = torch.tensor([200], device=device)
    found = nearest(prepare(torch.tensor(points[None], device=device), lengths), lengths, 5, 1 << 20)
    assert (np.sort(found.indices[0, 1:].cpu()) == np.sort(expected)).mean() > 0.98
