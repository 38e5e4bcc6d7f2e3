import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness

import csg_torch as csg
from csg_torch.cli.machine import describe_machine
from csg_torch.cli.others import demo_digits
from csg_torch.extras import why_missing, why_no_faiss_gpu, why_no_tsnecuda
from csg_torch.metric.eigenvalues import eigenvalues_of
from csg_torch.metric.spectrum import laplacian
from csg_torch.neighbors import shortlist
from csg_torch.neighbors.choice import fastest_search, search_for
from csg_torch.neighbors.points import on_grid
from csg_torch.neighbors.rough import propose_by_products
from csg_torch.neighbors.search import nearest
from csg_torch.tsne import by_sklearn, by_tsnecuda, schedule

TILE = 1 << 22
DIGITS = load_digits()
by_faiss = search_for("faiss")
by_products = partial(shortlist.nearest_by, partial(propose_by_products, tile_bytes=1))


def skip_if(reason):
    if reason:
        pytest.skip(reason)


@pytest.fixture
def faiss_device(device):
    skip_if(why_no_faiss_gpu() if device == "cuda" else None)
    return device


@pytest.fixture
def faiss_calls(monkeypatch):
    """The width of the points in each real call of FAISS on the CPU."""
    import faiss

    widths, knn = [], faiss.knn
    monkeypatch.setattr(faiss, "knn", lambda asked, *rest: widths.append(asked.shape[1]) or knn(asked, *rest))
    return widths


def points_of(kind, *shape):
    x = torch.randn(*shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    if kind == "duplicates":
        return x[:, torch.arange(shape[1]) % 5]
    if kind == "far off centre":
        return x + 1e9
    if kind == "far apart":  # Centring cannot save float32 here.
        return x + 3000 * (torch.arange(shape[1]) % 2)[:, None]
    if kind == "bytes":
        return (x * 2 + 128).byte()
    return x


KINDS = ["plain", "duplicates", "far off centre", "far apart", "bytes"]


def two_sets(count=120):
    features, labels = DIGITS.data[DIGITS.target < 2], DIGITS.target[DIGITS.target < 2]
    return (features[::2][:count], labels[::2][:count]), (features[1::2][:count] * 1.3, labels[1::2][:count])


@pytest.mark.parametrize("kind", KINDS)
def test_faiss_gives_the_bits_of_the_built_in_search(kind, faiss_device):
    lengths = torch.tensor([300, 170, 12, 2, 1])
    x = on_grid(points_of(kind, 5, 300, 24), lengths)
    found = by_faiss(x.to(faiss_device), lengths.to(faiss_device), 20, TILE)
    expected = nearest(x, lengths, 20, TILE)
    assert found.indices.device.type == faiss_device
    for problem, length in enumerate(lengths):
        for ours, theirs in zip(found, expected, strict=True):
            assert torch.equal(ours[problem, :length].cpu(), theirs[problem, :length])


@pytest.mark.parametrize("search", [by_faiss, by_products], ids=["faiss", "products"])
@given(kind=st.sampled_from(KINDS), count=st.integers(2, 90), width=st.integers(1, 9), k=st.integers(1, 40))
def test_a_shortlist_finds_the_nearest_others_of_chosen_queries(search, kind, count, width, k):
    lengths, queries = torch.tensor([count]), torch.arange(count).flip(0)[None, ::3]
    x = on_grid(points_of(kind, 1, count, width), lengths)
    distances = cdist(x[0, queries[0]], x[0], "sqeuclidean")
    distances[np.arange(len(distances)), queries[0].numpy()] = np.inf
    most = min(k, count - 1)
    found = search(x, lengths, k, TILE, queries)
    np.testing.assert_array_equal(found.indices[0, :, :most], distances.argsort(1, kind="stable")[:, :most])
    assert found.distances[0, :, most:].isinf().all()


@pytest.mark.parametrize(("kind", "again"), [("plain", False), ("far off centre", False), ("far apart", True)])
@pytest.mark.parametrize("search", [by_faiss, by_products], ids=["faiss", "products"])
def test_only_queries_that_rounding_leaves_in_doubt_are_searched_again(search, kind, again, monkeypatch):
    repeats, lengths = [], torch.tensor([400])
    monkeypatch.setattr(shortlist, "nearest", lambda *arguments: repeats.append(1) or nearest(*arguments))
    search(on_grid(points_of(kind, 1, 400, 16), lengths), lengths, 20, TILE)
    assert bool(repeats) == again


def test_faiss_leaves_thread_counts_as_found_and_can_be_shared():
    import faiss

    lengths = torch.tensor([200])
    x = on_grid(points_of("plain", 1, 200, 8), lengths)

    def search(_):
        torch.get_num_threads()  # PyTorch sets up OpenMP on a thread's first use.
        faiss.omp_set_num_threads(3)
        before = faiss.omp_get_max_threads(), torch.get_num_threads()
        found = by_faiss(x, lengths, 5, TILE)
        assert (faiss.omp_get_max_threads(), torch.get_num_threads()) == before
        return found.indices

    with ThreadPoolExecutor(3) as pool:
        assert all(torch.equal(found, nearest(x, lengths, 5, TILE).indices) for found in pool.map(search, range(6)))


@pytest.mark.parametrize(("projection", "widths"), [("none", {64}), ("tsne", {64, 2})])
def test_a_comparison_by_faiss_has_the_same_table_and_names_its_search(projection, widths, faiss_calls):
    plain = csg.compare(*two_sets(), projection=projection, device="cpu")
    assert not faiss_calls
    report = csg.compare(*two_sets(), projection=projection, neighbors="faiss", device="cpu")
    assert set(faiss_calls) == widths
    pd.testing.assert_frame_equal(report.table, plain.table, check_exact=True)
    assert (plain.run.settings["neighbors"], report.run.settings["neighbors"]) == ("torch", "faiss")


@pytest.mark.skipif(sys.platform != "linux", reason="auto takes FAISS on Linux alone")
@pytest.mark.parametrize("comparing", [False, True])
def test_auto_takes_faiss_for_many_wide_floats_and_records_it(comparing, faiss_calls):
    sides = points_of("plain", 2, 5_000, 256).float()
    call = partial(csg.compare, *sides) if comparing else partial(csg.complexity, (sides.flatten(0, 1), [0, 1] * 5_000))
    auto, built_in = (call(preset="paper", samples=250, neighbors=name, device="cpu") for name in ("auto", "torch"))
    assert (auto.run.settings["neighbors"], built_in.run.settings["neighbors"]) == ("faiss", "torch")
    assert faiss_calls == [256]
    np.testing.assert_array_equal(*(result.table.csg if comparing else result.S for result in (auto, built_in)))


def test_auto_keeps_the_built_in_search_elsewhere(monkeypatch):
    wide, many = torch.zeros(1, 512), 10**5
    for features, points, queries in (
        (wide, 2_000, 2_000),
        (wide, many, 200),
        (wide[:, :82], many, many),
        (wide.byte(), many, many),
    ):
        assert fastest_search(features, points, queries) == "torch"
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert fastest_search(wide, many, many) == "torch"


@pytest.mark.parametrize(
    ("library", "settings", "advice"),
    [("faiss", {"neighbors": "faiss"}, "pip install faiss-cpu"), ("tsnecuda", {"projection": "tsnecuda"}, "version 4")],
)
@pytest.mark.parametrize("call", [csg.complexity, lambda path, **settings: csg.compare(path, path, **settings)])
def test_a_missing_back_end_says_what_to_install_before_any_data_is_read(library, settings, advice, call, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(csg.InputError, match=advice):
        call("no such file.npz", **settings)


def test_missing_cupy_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(csg.InputError, match="cupy-cuda13x"):
        csg.functional.csg(torch.eye(4)[None], [[0, 0, 1, 1]], eigensolver="cupy")


def test_a_library_that_breaks_on_import_gives_its_own_reason(tmp_path, monkeypatch):
    (tmp_path / "faiss.py").write_text("raise RuntimeError('libcublas.so.12 is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "faiss", raising=False)
    with pytest.raises(csg.InputError, match=r"libcublas\.so\.12 is missing"):
        csg.Detector(neighbors="faiss")


def test_info_says_what_is_available_why_not_and_where_it_has_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    monkeypatch.setitem(sys.modules, "ray", None)
    listed = {entry["name"]: entry for entry in json.loads(json.dumps(describe_machine()))["back_ends"]}
    assert listed["Neighbours on the CPU (FAISS)"]["available"]
    assert "pip install timm" in listed["Backbones of timm"]["reason"]
    assert torch.cuda.is_available() or "CUDA" in listed["t-SNE by tsnecuda"]["reason"]
    assert all(entry["has_run_on"] and entry["available"] != bool(entry["reason"]) for entry in listed.values())


@pytest.fixture(
    params=[
        pytest.param((by_sklearn, "cpu"), id="sklearn"),
        pytest.param((by_sklearn, "cuda"), id="sklearn-cuda", marks=pytest.mark.cuda),
        pytest.param((by_tsnecuda, "cuda"), id="tsnecuda", marks=pytest.mark.cuda),
    ]
)
def lay_out(request):
    module, device = request.param
    skip_if(why_no_tsnecuda() if module is by_tsnecuda else None)

    def call(x, lengths):
        layouts = module.lay_out(x.to(device), torch.tensor(lengths, device=device), 0, TILE)
        assert (layouts.device.type, layouts.dtype, layouts.shape) == (device, torch.float32, (*x.shape[:2], 2))
        return layouts.cpu()

    return call


def test_another_librarys_layouts_are_as_faithful_as_the_built_in_ones(lay_out):
    x, lengths = torch.from_numpy(DIGITS.data[:400]).view(2, 200, 64) + 1e9, [200, 110]
    layouts, own = lay_out(x, lengths), schedule.lay_out(x, torch.tensor(lengths), 0, TILE)
    assert not layouts[1, 110:].any()
    for problem, length in enumerate(lengths):
        theirs, ours = (trustworthiness(x[problem, :length] - 1e9, y[problem, :length]) for y in (layouts, own))
        assert theirs > 0.95
        assert theirs == pytest.approx(ours, abs=0.01)


@pytest.mark.parametrize("x", [torch.ones(1, 12, 3), torch.arange(12.0).view(1, 12, 1), torch.eye(2)[None].byte()])
def test_another_library_takes_copies_one_dimension_and_two_points(lay_out, x):
    assert lay_out(x, [x.shape[1]]).isfinite().all()


def test_scikit_learn_scores_as_the_built_in_projection_does_and_repeats():
    reference, target = two_sets(60)
    targets = {"same": (target[0] / 1.3, target[1]), "moved": (target[0] + 8, target[1])}
    own, other, again = (csg.compare(reference, targets, projection=name) for name in ("tsne", "sklearn", "sklearn"))
    assert other.run.settings["projection"] == "sklearn"
    pd.testing.assert_frame_equal(other.table, again.table)
    pd.testing.assert_series_equal(other.table.p_value, own.table.p_value)  # Verdicts come before the projection.
    assert not other.table.csg.equals(own.table.csg)
    np.testing.assert_allclose(other.table.csg, own.table.csg, atol=0.15)


@pytest.mark.parametrize(
    ("solver", "place"),
    [("torch", "cpu"), *(pytest.param(name, "cuda", marks=pytest.mark.cuda) for name in ("torch", "auto", "cupy"))],
)
@pytest.mark.parametrize(("count", "side"), [(20, 100), (33_000, 2)])
def test_eigenvalues_are_numpys(solver, place, count, side):
    skip_if(why_missing("cupy") if solver == "cupy" else None)
    halves = torch.rand(count, side, side, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    matrices = laplacian((halves + halves.mT) / 2)
    with torch.cuda.stream(torch.cuda.Stream() if place == "cuda" else None):
        found = eigenvalues_of(matrices.to(place), solver)
        assert found.device.type == place
        np.testing.assert_allclose(found.cpu(), np.linalg.eigvalsh(matrices), atol=1e-9)


@pytest.mark.cuda
def test_cupy_arrays_give_the_results_of_tensors():
    skip_if(why_missing("cupy"))
    import cupy

    images, labels = demo_digits()[0]
    arrays, tensors = (
        (move(images.numpy()), move(labels)) for move in (cupy.asarray, partial(torch.tensor, device="cuda"))
    )
    foggy = csg.corrupt(arrays[0], "fog")
    assert isinstance(foggy, cupy.ndarray)
    assert torch.equal(torch.from_dlpack(foggy), csg.corrupt(tensors[0], "fog"))
    np.testing.assert_array_equal(
        *(csg.CumulativeGradientEstimator(seed=0).fit(*given).S for given in (arrays, tensors))
    )


@pytest.mark.cuda
def test_the_chain_of_tsnecuda_and_faiss_agrees_with_the_built_in_one():
    skip_if(why_no_tsnecuda() or why_no_faiss_gpu())
    own, chain = (
        csg.compare(*demo_digits(), corrupt=["gaussian_noise"], severities=[5], device="cuda", **settings).table
        for settings in ({}, {"projection": "tsnecuda", "neighbors": "faiss"})
    )
    pd.testing.assert_series_equal(chain.shifted, own.shifted)
    assert (chain.csg - own.csg).abs().mean() < 0.05
