"""P-values against real permutations, and the answers for awkward data."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_sample_images
from sklearn.metrics import roc_auc_score

import csg_torch as csg
from benchmarks.alterations import brighter, bursts, partly, resaved
from csg_torch.data.form import resized
from csg_torch.report.verdicts import adjusted
from csg_torch.stats.proportions import proportions_p
from csg_torch.stats.sample import Sample
from csg_torch.stats.two_sample import p_values
from tests.samples import blobs, digit_halves, noisy

REFERENCE, TARGET = digit_halves()


def compare(reference, target, **settings):
    return csg.compare(reference, target, **{"projection": "none", **settings})


@pytest.fixture(scope="module")
def detector():
    return csg.Detector().fit(REFERENCE)


@pytest.mark.parametrize("width", [10, 64])
def test_p_values_are_uniform_over_real_permutations(width, device):
    rng, draws, size = np.random.default_rng(0), 2000, 80
    points = load_digits().data[:size] @ np.linalg.qr(rng.normal(size=(64, width)))[0]
    sides = torch.tensor(rng.permuted(np.tile(np.arange(size) % 2 == 1, (draws, 1)), axis=1), device=device)
    sample = Sample(sides.long(), sides, torch.full((draws,), size, device=device))
    p = p_values(torch.tensor(points, device=device).expand(draws, -1, -1), sample, [slice(None)], 1 << 24)[:, 0]
    assert 0.03 < (p < 0.05).double().mean() < 0.07
    assert (p < 0.005).double().mean() < 0.012


@given(st.lists(st.floats(1e-12, 1), min_size=1, max_size=30))
def test_the_adjustment_is_benjamini_and_hochbergs(p):
    assert np.allclose(adjusted(p), stats.false_discovery_control(p))


def test_the_test_of_proportions_is_pearsons_or_for_rare_classes_fishers():
    common, rare = np.array([[90, 60, 50], [60, 70, 70]]), np.array([[12, 1], [6, 7]])
    assert proportions_p(*common, 0) == pytest.approx(stats.chi2_contingency(common).pvalue)
    assert proportions_p(*rare, 0) == pytest.approx(stats.fisher_exact(rare).pvalue, abs=0.012)


def test_false_alarms_are_rare_and_intervals_cover_the_mean(device):
    table = csg.compare(blobs([40] * 600, 0), blobs([40] * 600, 1), device=device).table
    assert 0.02 < (table.p_value < 0.05).mean() < 0.08
    assert not table.shifted.any()
    table = csg.compare(blobs([40] * 200, 0), blobs([40] * 200, 1, shift=2), device=device).table
    assert 0.3 < table.csg.mean() < 0.8
    assert ((table.csg_low <= table.csg.mean()) & (table.csg.mean() <= table.csg_high)).mean() >= 0.9
    assert (table.csg_high - table.csg_low).mean() < 6 * table.csg.std()


def test_one_shifted_class_among_a_thousand_is_flagged_and_its_p_is_not_zero():
    points, labels = blobs([15] * 1000, 1)
    points[labels == 7, -1] += 50
    report = compare(blobs([15] * 1000, 0), (points, labels))
    assert report.table.shifted[7]
    assert report.table.shifted.sum() <= 3  # Exact p-values would add one in a tenth of runs, and three in 1 of 500.
    assert report.table.p_value.min() > 0
    assert report.shifted is True


@pytest.mark.parametrize("order", [slice(None), np.arange(len(REFERENCE[1]))[::-1].copy()])
def test_a_set_against_itself_is_not_shifted(detector, order):
    report = detector.compare((REFERENCE[0][order], REFERENCE[1][order]))
    assert report.shifted is False
    assert report.table.csg.mean() > 0.9


def test_black_frames_are_shifted(detector):
    table = detector.compare((0 * TARGET[0], TARGET[1])).table
    assert table.shifted.all()
    assert table.csg.max() < 0.05


def photographs(count, size=96):
    rng, photos = np.random.default_rng(0), torch.tensor(np.stack(load_sample_images().images)).permute(0, 3, 1, 2)
    corners = rng.integers((2, 427 - size, 640 - size), size=(count, 3))
    return torch.stack([photos[which, :, y : y + size, x : x + size] for which, y, x in corners])


def test_a_run_of_blank_or_frozen_frames_is_a_shift_and_a_few_copies_are_not():
    reference, target = photographs(300).chunk(2)
    frozen = target[-1].expand_as(target)
    sets = {"grey": partly(target, 0 * target + 120, 0.3), "frozen": partly(target, frozen, 0.4)}
    report = compare(reference, sets | {"copies": partly(target, frozen, 0.05)}, embedding="pixels")
    assert report.summary.shifted.tolist() == [True, True, False]


def test_an_unlabelled_target_of_a_class_that_the_reference_hardly_has_is_shifted():
    table = compare(blobs([200, 200, 6], 0), blobs([0, 0, 200], 1)[0]).table
    assert table.n_target[0] > 150
    assert table.shifted[0]


def test_common_images_neither_invent_a_shift_nor_hide_one(detector):
    labels = np.concatenate([TARGET[1], REFERENCE[1]])
    sets = {"same": TARGET[0], "changed": noisy(TARGET[0])}
    report = detector.compare({name: (torch.cat([own, REFERENCE[0]]), labels) for name, own in sets.items()})
    assert report.summary.shifted.tolist() == [False, True]
    assert report.table.note.str.contains("copy or near-copy").all()


@pytest.mark.parametrize("grouped", [False, True])
def test_bursts_of_frames_neither_invent_a_shift_nor_hide_one(grouped):
    def frames(source, side):
        scenes = np.arange(len(source[1])).repeat(5) + 1000 * side
        return (bursts(resized(source[0], 32, 32), 5, side), source[1].repeat(5), scenes)[: 3 if grouped else 2]

    target = frames(TARGET, 1)
    report = compare(frames(REFERENCE, 0), {"same": target, "changed": (noisy(target[0]), *target[1:])})
    assert report.summary.shifted.tolist() == [False, True]
    assert not report.summary.proportions_changed.any()
    assert report.table.note[:4].str.contains("group" if grouped else "repeats").all()


def test_an_original_is_used_on_one_side_only(detector):
    report = detector.compare((noisy(REFERENCE[0], 10), REFERENCE[1]))
    ids = report.culprits().groupby("side", observed=True).id.agg(set)
    assert not ids["reference"] & ids["target"]
    assert report.table.shifted.all()


def test_sets_that_share_only_their_sequence_of_labels_are_not_taken_for_versions_of_each_other():
    reference, (points, labels) = blobs([12] * 300, 0), blobs([12] * 300, 1)
    report = compare(reference, {"other": (points, labels), "version": (reference[0] + points / 9, labels)})
    assert report.summary.note.str.contains("own images").tolist() == [False, True]


@pytest.mark.parametrize("projection", ["tsne", "none"])
def test_small_and_one_sided_classes_keep_their_rows(projection):
    report = compare(blobs([10, 9, 30, 30], 0), blobs([10, 30, 0, 30, 30], 1, shift=40), projection=projection)
    table = report.table.set_index("label")
    assert table.csg[0] < 0.05
    assert table.shifted[0]
    assert table.loc[[1, 2, 4], ["csg", "shifted"]].isna().all(axis=None)
    for label, reason in ((1, "too few"), (2, "only in the reference"), (4, "only in the target")):
        assert reason in table.note[label]
    assert "3 (1, 2, 4)" in report.summary.note[0]


@pytest.mark.parametrize("labelled", [True, False])
def test_a_change_of_proportions_is_not_a_change_of_images(labelled):
    sets = {shift: blobs([180, 10, 10], 1, shift) for shift in (0, 1.5)}
    report = compare(blobs([400] * 3, 0), {shift: pair if labelled else pair[0] for shift, pair in sets.items()})
    assert report.summary.shifted.tolist() == [False, True]
    assert report.summary.proportions_changed.all()
    assert report.proportions.target_share[0] == pytest.approx(0.9, abs=0.03)


def test_harmless_changes_score_high(detector):
    changes = {"JPEG": resaved(TARGET[0], 95), "level": brighter(TARGET[0], 1)}
    assert detector.compare({name: (x, TARGET[1]) for name, x in changes.items()}).summary.csg.min() >= 0.9


def test_other_objects_shift_the_content(detector):
    assert set(detector.compare((TARGET[0], (TARGET[1] + 1) % 4)).table.shift_in) <= {"content", "both"}


def test_noise_and_jpeg_that_shrinking_would_erase_are_seen_in_large_images():
    reference, target = resized(photographs(200, 120), 160, 160).chunk(2)
    report = compare(reference, {"same": target, "noise": noisy(target, 8), "JPEG": resaved(target, 50)})
    assert report.summary.shifted.tolist() == [False, True, True]
    assert report.summary.shift_in[1:].tolist() == ["texture", "texture"]


def test_culprits_are_the_corrupted_images(detector):
    found = detector.compare((partly(TARGET[0], noisy(TARGET[0]), 0.1), TARGET[1])).culprits().query("side == 'target'")
    assert roc_auc_score(found.id < round(0.1 * len(TARGET[1])), found.score) > 0.95


def test_every_image_can_get_its_distance_to_the_other_side():
    reference, target = blobs([70], 0)[0], blobs([45], 1)[0]
    found = compare(reference, target, max_per_set=20, score_all=True).culprits().sort_values("id")
    distances = cdist(reference, target)
    for side, own in (("reference", distances), ("target", distances.T)):
        assert np.allclose(found[found.side == side].score, np.sort(own)[:, :5].mean(1), rtol=1e-5)
