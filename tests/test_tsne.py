import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import csg_torch as csg
from benchmarks.baseline import layout_quality, our_affinities, repulsion_errors, sklearn_affinities, sklearn_tsne
from csg_torch.neighbors.points import on_grid, within
from csg_torch.neighbors.search import nearest
from csg_torch.tsne import descent_numba, descent_torch, schedule, tree, tree_forces
from csg_torch.tsne.affinities import NEIGHBOR_COUNT, affinities
from csg_torch.tsne.phase import Phase
from csg_torch.tsne.schedule import descent_for
from csg_torch.tsne.start import pca_start

DIGITS = load_digits().data


def digits(size, seed):
    """Jittered, so that no two distances tie."""
    rng = np.random.default_rng(seed)
    return DIGITS[rng.permutation(len(DIGITS))[:size]] + rng.normal(0, 0.1, (size, 64))


def ragged_problems(sizes, device="cpu"):
    """A layout, graph and lengths."""
    generator = torch.Generator().manual_seed(sum(sizes))
    lengths = torch.tensor(sizes, device=device)
    x, y = (torch.randn(len(sizes), max(sizes), width, generator=generator).to(device) for width in (5, 2))
    graph = affinities(nearest(on_grid(x, lengths), lengths, NEIGHBOR_COUNT, 1 << 24), lengths, 1 << 24)
    return y * 5, graph, lengths


def assert_matches_reference(descend, sizes, device="cpu", steps=3):
    y, graph, lengths = ragged_problems(sizes, device)
    real = within(lengths, y.shape[1])
    for phase in (Phase(steps, 12.0, 0.5), Phase(steps, 1.0, 0.8)):
        expected = descent_torch.descend(y.double(), graph, lengths, phase)[real]
        found = descend(y.masked_fill(~real[..., None], torch.nan), graph, lengths, phase)[real]
        assert (found - expected).abs().max() < 1e-3 * (expected - y[real]).abs().max() + 1e-5


@pytest.mark.parametrize("size", [8, 50, 92, 93, 400])
def test_affinities_equal_scikit_learns(size, device):
    points = digits(size, size)
    # Times n, because P itself is mostly smaller than the tolerance.
    assert size * np.abs(our_affinities(points, device) - sklearn_affinities(points)).max() < 1e-5


@given(st.integers(2, 150), st.integers(1, 4), st.integers(0, 99))
def test_affinities_are_symmetric_and_sum_to_one_despite_ties(size, levels, seed):
    p = our_affinities(np.random.default_rng(seed).integers(0, levels, (size, 3)).astype(float), "cpu")
    assert np.allclose(p, p.T, atol=1e-8)
    assert p.sum() == pytest.approx(1, abs=1e-5)
    assert not p.diagonal().any()


def test_gradient_equals_autograds_of_the_kl_divergence():
    y, graph, lengths = ragged_problems([120, 31])
    p = descent_torch.dense_affinities(graph, lengths).double()
    found = descent_torch.gradient(y.double(), p, lengths)
    for b, n in enumerate(lengths):
        points, others = y[b, :n].double().requires_grad_(), ~torch.eye(n, dtype=torch.bool)
        w = 1 / (1 + (points[:, None] - points).square().sum(2)[others])
        torch.nn.functional.kl_div((w / w.sum()).log(), p[b, :n, :n][others], reduction="sum").backward()
        assert torch.allclose(found[b, :n], points.grad, atol=1e-8)


@pytest.mark.parametrize("sizes", [[3, 4, 5], [15, 16, 17, 37], [129, 300, 8], [2900]])
def test_kernel_matches_the_reference(sizes, device, monkeypatch):
    monkeypatch.setattr(descent_numba, "LARGEST_EXACT", max(sizes))
    assert_matches_reference(descent_for(torch.device(device)), sizes, device)


def test_a_problem_shared_by_threads_has_the_bits_of_one_thread():
    problem, results, threads = ragged_problems([4200]), [], torch.get_num_threads()
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            results.append(descent_for(torch.device("cpu"))(*problem, Phase(20, 12.0, 0.5)))
    finally:
        torch.set_num_threads(threads)
    assert torch.equal(*results)


@pytest.mark.parametrize("size", [513, 2000, 16_385])
@pytest.mark.parametrize("scale", [1e-5, 0.3, 10])
def test_the_tree_repels_within_one_percent_of_the_exact_sum(size, scale):
    y = torch.randn(size, 2, generator=torch.Generator().manual_seed(size)).clamp(-2, 2) * scale
    assert 0 < repulsion_errors(y)[0] < 0.01


@given(st.integers(2, 700), st.sampled_from([2, 5, 1000]), st.sampled_from([0, 1]), st.booleans())
def test_the_tree_holds_each_point_once_with_true_moments_and_opens_to_the_exact_sum(size, levels, height, reorder):
    y = np.float32(np.random.default_rng(size).integers(levels, size=(size, 2)) * [9, 9 * height] / levels)
    built = tree.empty_tree(size)
    tree.refresh(built, y.ravel(), reorder)
    assert sorted(built.order) == list(range(size))
    for (begin, end, _), moments in zip(built.nodes, built.moments, strict=True):
        points = y[built.order[begin:end]].astype(float)
        offsets = points - points.mean(0)
        expected = *points.mean(0), len(points), *(offsets.T @ offsets)[np.triu_indices(2)]
        assert np.allclose(moments[: tree.RADIUS], expected, rtol=1e-4, atol=1e-2)
        assert moments[tree.RADIUS] > np.linalg.norm(offsets, axis=1).max() - 1e-4

    built.moments[:, tree.REACH] = np.inf
    pushes, shares = np.full(2 * size, np.nan, np.float32), np.zeros(-(-size // tree_forces.BAND), np.int64)
    tree_forces.repel(built, tree_forces.empty_walk(built), 0, 1, pushes, shares)
    offsets = y[:, None].astype(float) - y
    w = 1 / (1 + np.square(offsets).sum(2))
    assert np.allclose(-pushes.reshape(2, size).T, (w[..., None] ** 2 * offsets).sum(1), rtol=1e-4, atol=1e-3)
    assert shares.sum() / tree_forces.SHARE_UNIT == pytest.approx(w.sum() - size, rel=1e-4)


def test_the_tree_is_nearer_to_the_exact_sum_than_scikit_learns():
    ours, theirs = repulsion_errors(csg.functional.tsne(digits(1500, 0)[None])[0])
    assert ours < theirs < 0.05


def test_a_layout_that_exaggeration_shrinks_to_a_spot_opens_into_a_plane(device, monkeypatch):
    descend = descent_for(torch.device(device))

    def collapsing(y, graph, lengths, phase):
        return torch.full_like(y, 3e-6) if phase.exaggeration > 1 else descend(y, graph, lengths, phase)

    monkeypatch.setattr(schedule, "descent_for", lambda _: collapsing)
    points = digits(300, 0)
    layout = csg.functional.tsne(torch.tensor(points[None], device=device))[0].cpu().numpy()
    assert PCA().fit(layout).explained_variance_.min() > 1
    assert layout_quality(points, layout)[1] > 0.98


def test_start_is_the_first_two_principal_components():
    points = np.random.default_rng(0).normal(size=(300, 6)) * [1, 9, 1, 4, 1, 1] + 100
    lengths = torch.tensor([300])
    expected = PCA(2).fit_transform(points)
    found = pca_start(on_grid(torch.tensor(points[None]), lengths), lengths, 0)[0].numpy()
    assert np.allclose(np.abs(found), np.abs(expected) / expected[:, 0].std() * 1e-4, atol=1e-7)


# Exactly, and by the tree. At 300 points one problem's KL varies by 5% from run to run, which would drown the limit.
@pytest.mark.parametrize(("size", "count"), [(500, 6), (900, 2)])
def test_layouts_are_as_good_as_scikit_learns(size, count, device):
    problems = [digits(size, seed) for seed in range(count)]
    layouts = csg.functional.tsne(torch.tensor(np.stack(problems), device=device))
    assert layouts.device.type == device
    kl, trust = np.mean([layout_quality(x, y) for x, y in zip(problems, layouts.cpu().numpy(), strict=True)], 0)
    their_kl, their_trust = np.mean([layout_quality(x, sklearn_tsne(x)) for x in problems], 0)
    assert kl == pytest.approx(their_kl, rel=0.02)
    assert trust == pytest.approx(their_trust, abs=0.003)


def test_a_problem_has_the_same_bits_alone_and_in_any_batch(device):
    sizes = [150, 2, 97, 260, 33, 140, 530, 600]
    x = torch.tensor(np.stack([digits(600, seed) for seed in range(8)]), dtype=torch.float32, device=device)
    together = csg.functional.tsne(x, lengths=sizes)
    assert together.isfinite().all()
    assert torch.equal(together, csg.functional.tsne(x, lengths=sizes, max_memory="1MB"))
    for b, size in enumerate(sizes):
        assert torch.equal(together[b, :size], csg.functional.tsne(x[b : b + 1, :size])[0])
        assert not together[b, size:].any()
    assert not torch.equal(together, csg.functional.tsne(x, lengths=sizes, seed=1))


@given(st.integers(2, 60), st.integers(1, 3), st.sampled_from([1e-30, 1.0, 1e30]))
def test_repeated_points_at_any_scale_give_a_finite_layout(size, levels, scale):
    x = torch.randint(levels, (1, size, 2), generator=torch.Generator().manual_seed(size)) * scale
    assert csg.functional.tsne(x).isfinite().all()


def test_too_many_points_are_refused():
    with pytest.raises(csg.InputError, match="250,000"):
        csg.functional.tsne(torch.zeros(1, 250_001, 1))
