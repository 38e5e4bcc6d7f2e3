"""`compare` and `complexity` from end to end: presets, repeatability, batches and bad input."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import csg_torch as csg
from benchmarks.baseline import pipeline_parity, spectral_metric
from csg_torch.embedding.autoencoder import _doubled
from csg_torch.engine import scoring
from csg_torch.runtime.batching import run_in_batches
from csg_torch.runtime.devices import Budget
from tests.samples import blobs, digit_halves, noisy

REFERENCE, TARGET = digit_halves()
TARGETS = {"clean": TARGET, "noisy": (noisy(TARGET[0]), TARGET[1]), "few": (TARGET[0][:150], TARGET[1][:150])}
COLUMNS = "target severity label n_reference n_target csg csg_low csg_high p_value shifted note".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def detector():
    return csg.Detector(device="cpu").fit(REFERENCE)


def test_the_default_tells_noise_from_no_change(device):
    report = csg.compare(REFERENCE, TARGETS, device=device)
    assert list(report.table.columns[: len(COLUMNS)]) == COLUMNS
    clean, changed = (report.table.query("target == @name") for name in ("clean", "noisy"))
    assert clean.label.tolist() == [0, 1, 2, 3]
    assert clean.csg.min() > 0.85
    assert not clean.shifted.any()
    assert changed.csg.max() < 0.1
    assert changed.shifted.all()
    assert set(changed.shift_in) <= {"texture", "both"}
    assert (report.table.n_reference == report.table.n_target).all()
    assert report.table.csg.between(report.table.csg_low, report.table.csg_high).all()
    assert report.summary.shifted.tolist() == [False, True, False]
    assert report.shifted is True


def test_the_paper_preset_is_spectral_metric_on_pixels(device):
    sides = [np.random.default_rng(side).integers(0, 200, (n, 6, 6), np.uint8) for side, n in enumerate((120, 70))]
    sides[1] += 25
    ours = csg.compare(*sides, preset="paper", device=device).table
    # Scaled down, every volume is under the floor, which gives the equal weights that the preset has.
    points = np.concatenate(sides).reshape(190, -1) / 1024
    theirs = spectral_metric(points, np.repeat([0, 1], [120, 70]), 250, 20, np.ones(190, bool))
    assert ours[["n_reference", "n_target"]].to_numpy().tolist() == [[120, 70]]
    assert ours.csg[0] == pytest.approx(theirs.csg, abs=1e-6)
    assert ours.csg[0] < 0.95


def test_paper_text_pools_severities_and_gives_them_no_verdict(device):
    graded = {"noise": {level: (noisy(TARGET[0], 10 * level), TARGET[1]) for level in (1, 2)}}
    report = csg.compare(REFERENCE, graded, preset="paper-text", device=device)
    assert report.table.n_target.sum() == 2 * len(TARGET[1])
    assert report.table.csg.notna().all()
    assert report.table.shifted.isna().all()
    assert report.table.note.str.contains("pooled").all()
    assert report.shifted is None


def test_scores_agree_with_scikit_learn_and_spectral_metric(device):
    fitted = csg.Detector(device=device, deduplicate=False, max_per_set=50).fit(REFERENCE)
    targets = {step: (noisy(TARGET[0], step / 2, step), TARGET[1]) for step in range(25)}
    ours, theirs, perturbed = pipeline_parity(fitted, REFERENCE, targets).T
    assert theirs.min() < 0.6 < 0.9 < theirs.max()
    assert abs((ours - (theirs + perturbed) / 2).mean()) < 0.01
    assert np.abs(ours - theirs).mean() <= 1.5 * np.abs(perturbed - theirs).mean()


@pytest.mark.cuda
def test_cuda_scores_agree_with_the_cpus(detector):
    targets = {spread: (noisy(TARGET[0], spread / 4), TARGET[1]) for spread in range(30)}
    reference = detector.embed(REFERENCE[0]), REFERENCE[1]
    features = {name: (detector.embed(images), labels) for name, (images, labels) in targets.items()}
    cpu, cuda = (csg.compare(reference, features, device=device).table.csg for device in ("cpu", "cuda"))
    jitter = 1 + 1e-4 * torch.randn(reference[0].shape, generator=torch.Generator().manual_seed(0))
    perturbed = csg.compare((reference[0] * jitter, reference[1]), features, device="cpu").table.csg
    assert abs((cuda - cpu).mean()) < 0.01
    assert (cuda - cpu).abs().mean() <= 1.5 * (perturbed - cpu).abs().mean()


def test_a_row_depends_on_the_seed_and_on_no_other_target_order_or_batch(device):
    def table(targets, **settings):
        found = csg.compare(REFERENCE, targets, device=device, **settings).table
        return found.sort_values(["target", "label"], ignore_index=True)

    together = table(TARGETS)
    pd.testing.assert_frame_equal(together, table(dict(reversed(TARGETS.items())), max_memory="2MB"), check_exact=True)
    alone = table({"few": TARGETS["few"]})
    pd.testing.assert_frame_equal(together[4:8].reset_index(drop=True), alone, check_exact=True)
    assert not alone.csg.equals(table({"few": TARGETS["few"]}, seed=1).csg)


def test_a_fitted_detector_only_compares_and_is_not_changed_by_it(detector):
    stages = []
    fitted = csg.Detector(embedding=torch.nn.Flatten(), projection="none", progress=stages.append).fit(REFERENCE)
    stages.clear()
    fitted.compare(TARGETS)
    assert {state.stage for state in stages} == {"Comparing"}
    assert stages[-1].done == pytest.approx(stages[-1].total)
    pd.testing.assert_frame_equal(detector.compare(TARGET).table, detector.compare(TARGET).table)


def test_batches_shrink_when_memory_runs_out(detector, monkeypatch):
    expected, measure, sizes = detector.compare(TARGETS).table, scoring.measure, []

    def limited(x, *args, **options):
        sizes.append(len(x))
        if len(x) > 2:
            torch.empty(1 << 60, dtype=torch.uint8)
        return measure(x, *args, **options)

    monkeypatch.setattr(scoring, "measure", limited)
    pd.testing.assert_frame_equal(detector.compare(TARGETS).table, expected, check_exact=True)
    assert max(sizes) > 2


@given(st.lists(st.integers(1, 1000), min_size=1, max_size=30), st.integers(1, 5000))
def test_every_problem_runs_once_in_a_batch_that_fits(costs, limit):
    batches = [batch for batch, _ in run_in_batches(costs, Budget(limit, 1), lambda *_: None)]
    assert sorted(position for batch in batches for position in batch) == list(range(len(costs)))
    assert all(len(batch) == 1 or len(batch) * max(costs[at] for at in batch) <= limit for batch in batches)


@pytest.mark.parametrize(
    "relabel",
    [
        lambda y: 100 * y - 7,
        lambda y: np.array(["a", "b", "c"])[y],
        lambda y: y[:, None],
        lambda y: np.eye(3)[y],
        lambda y: torch.tensor(y, dtype=torch.uint8),
        lambda y: [str(label) for label in y],
    ],
)
def test_labels_of_any_kind_give_the_same_scores(relabel):
    sides = blobs([30, 40, 50], 0), blobs([50, 40, 30], 1, shift=1)
    expected = csg.compare(*sides, projection="none").table.csg
    assert csg.compare(*((x, relabel(y)) for x, y in sides), projection="none").table.csg.equals(expected)


@pytest.mark.parametrize("preset", ["default", "paper", "paper-text"])
@pytest.mark.parametrize("data", [np.full((60, 8, 8), 9, np.uint8), np.ones((60, 5)), np.zeros((60, 1))])
def test_identical_images_and_constant_features_give_a_finite_score_and_no_shift(data, preset):
    report = csg.compare(data, data[:45], preset=preset)
    assert np.isfinite(report.table.csg).all()
    assert report.shifted is False


def test_results_on_features_name_no_embedding():
    assert csg.compare(blobs([20], 0), blobs([20], 1), projection="none").settings["embedding"] == "none"


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_the_decoders_shortcut_for_few_channels_is_a_transposed_convolution(channels):
    rng = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(shape, generator=rng) for shape in ((2, 5, 3, 7), (5, channels, 4, 4), (channels,)))
    torch.testing.assert_close(_doubled(x, weight, bias), torch.conv_transpose2d(x, weight, bias, 2, 1))


def with_value(value):
    images = TARGET[0] / 255
    images[7, 0, 3, 3] = value
    return images, TARGET[1]


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        (with_value(torch.nan), {}, "NaN"),
        (with_value(torch.inf), {}, "infinity"),
        (TARGET[0][:0], {}, "empty"),
        ({}, {}, "no target"),
        (None, {}, "no target"),
        ((TARGET[0], TARGET[1][:-1]), {}, "labels"),
        (np.zeros((50, 7)), {}, "features"),
        ((TARGET[0], TARGET[1] + 10), {}, "no class in common"),
        ({"good": TARGET, "bad": with_value(torch.nan)}, {}, "'bad'"),
        (TARGET, {"sead": 1}, "Did you mean 'seed'"),
        (TARGET, {"preset": "fast"}, "preset"),
        (TARGET, {"projection": "umap"}, "projection"),
        (TARGET, {"k": 0}, "k must"),
        (TARGET, {"alpha": 5}, "alpha"),
        (TARGET, {"max_memory": "lots"}, "max_memory"),
        (TARGET, {"device": "tpu"}, "device"),
        (TARGET, {"device": "cuda:99"}, "cuda:99"),
        (TARGET, {"corrupt": "fogg"}, "Did you mean 'fog'"),
    ],
)
def test_bad_input_is_refused_before_any_work(target, settings, message):
    stages = []
    with pytest.raises(csg.InputError, match=message):
        csg.compare(REFERENCE, target, progress=stages.append, **settings)
    assert stages == []


def test_complexity_is_spectral_metrics_and_grows_with_confusion(device):
    points, labels = blobs([60, 50, 40], 0, width=3)
    points += 3 * np.random.default_rng(1).normal(size=points.shape)
    ours = csg.complexity((points, labels), projection="none", k=5, device=device)
    theirs = spectral_metric(points, labels, 250, 5, np.ones(len(labels), bool))
    assert ours.csg == pytest.approx(theirs.csg, abs=1e-6)
    assert np.allclose(ours.S, theirs.S, atol=1e-6)
    shuffled = np.random.default_rng(0).permutation(REFERENCE[1])
    easy, hard = (csg.complexity((REFERENCE[0], y), device=device).csg for y in (REFERENCE[1], shuffled))
    assert easy < 0.2 < 2 < hard


def test_complexity_needs_classes():
    with pytest.raises(csg.InputError, match="labels"):
        csg.complexity(REFERENCE[0])
