import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import softmax
from spectral_metric import estimator as original

from csg_torch import CumulativeGradientEstimator as Estimator
from csg_torch import InputError

MATRICES = ("csg", "S", "W", "difference", "L_mat", "evals")


def blobs(classes=4, each=40, width=3, seed=0):
    generator = np.random.default_rng(seed)
    target = generator.permutation(np.repeat(np.arange(classes), each + np.arange(classes)))
    return generator.normal(size=(classes, width))[target] + generator.normal(size=(len(target), width)), target


def original_on_the_samples_of(ours, data, target):
    theirs = original.CumulativeGradientEstimator(ours.M_sample, ours.k_nearest, ours.distance)
    theirs.n_class, theirs.class_indices = ours.n_class, ours.class_indices
    theirs.compute(data, target, {label: data[drawn] for label, drawn in ours.class_indices.items()})
    return theirs


def assert_same(ours, theirs, names=MATRICES):
    for name in names:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name, strict=True)


@given(
    classes=st.integers(1, 5),
    width=st.integers(3, 12),
    count=st.sampled_from([0.3, 1, 7, 250]),
    k=st.sampled_from([1, 3, 20, 500]),
    distance=st.sampled_from(["euclidean", "sqeuclidean", "cosine"]),
)
def test_every_attribute_is_the_originals(classes, width, count, k, distance):
    data, target = blobs(classes, 25, width)
    ours = Estimator(count, k, distance, seed=0, device="cpu").fit(data, target)
    theirs = original_on_the_samples_of(ours, data, target)
    assert_same(ours, theirs)
    np.testing.assert_allclose(ours.evecs * ours.evals @ ours.evecs.T, theirs.L_mat, atol=1e-9)
    assert list(ours.similarity_arrays) == list(theirs.similarity_arrays)
    for label, by_sample in theirs.similarity_arrays.items():
        assert list(ours.similarity_arrays[label]) == list(by_sample)
        for index, expected in by_sample.items():
            found = ours.similarity_arrays[label][index]
            np.testing.assert_allclose(found.sample_probability, expected.sample_probability)
            np.testing.assert_allclose(found.sample_probability_norm, expected.sample_probability_norm)


@pytest.mark.parametrize("count", [0.25, 1, 1.0, 2, 41, 1000])
def test_as_many_samples_are_drawn_as_the_original_draws(count):
    data, target = blobs()
    ours, theirs = (
        kind(M_sample=count).fit(data, target) for kind in (Estimator, original.CumulativeGradientEstimator)
    )
    assert ours.n_class == theirs.n_class
    for label, drawn in theirs.class_indices.items():
        assert len(set(ours.class_indices[label])) == len(drawn)
        assert (target[ours.class_indices[label]] == label).all()


def test_with_every_sample_it_is_the_originals_own_fit(device):
    data, target = blobs()
    ours = Estimator(M_sample=1, k_nearest=5, device=device).fit(data=data, target=target)
    assert_same(ours, original.CumulativeGradientEstimator(M_sample=1, k_nearest=5).fit(data=data, target=target))


def test_compute_takes_the_samples_that_a_program_chose():
    data, target = blobs()
    ours = Estimator(M_sample=5).fit(data, target)
    ours.class_indices = {label: np.flatnonzero(target == label)[:9] for label in range(4)}
    chosen = {label: data[drawn] for label, drawn in ours.class_indices.items()}
    ours.compute(data, target, chosen)
    assert [len(arrays) for arrays in ours.similarity_arrays.values()] == [9] * 4
    assert_same(ours, original_on_the_samples_of(ours, data, target))
    with pytest.raises(InputError, match="class_samples"):
        ours.compute(data, target, {label: points + 1 for label, points in chosen.items()})
    with pytest.raises(InputError, match="class_indices"):
        ours.compute(data, target[::-1], chosen)


def test_a_share_too_small_for_a_class_still_draws_one():
    assert [len(drawn) for drawn in Estimator(M_sample=0.001).fit(*blobs()).class_indices.values()] == [1] * 4


def test_a_seed_repeats_the_draw_and_none_draws_anew_without_touching_numpys():
    data, target = blobs()
    np.random.seed(5)
    draws = [tuple(Estimator(20, seed=seed).fit(data, target).class_indices[0]) for seed in (3, 3, 4, None, None)]
    assert draws[0] == draws[1]
    assert len(set(draws)) == 4
    assert np.random.random() == np.random.RandomState(5).random()


def test_labels_with_gaps_index_rows_and_do_not_count():
    data, target = blobs()
    labels = np.array([1, 2, 5, 7])
    plain, gapped = (Estimator(M_sample=1).fit(data, given) for given in (target, labels[target]))
    assert gapped.n_class == 8
    assert_same(gapped, plain, ["csg"])
    for name in ("S", "W", "difference", "L_mat"):
        np.testing.assert_allclose(getattr(gapped, name)[np.ix_(labels, labels)], getattr(plain, name), atol=1e-12)
    assert not gapped.S[[0, 3, 4, 6]].any()
    np.testing.assert_allclose(gapped.evals, np.linalg.eigvalsh(gapped.L_mat), atol=1e-12)
    np.testing.assert_allclose(gapped.L_mat @ gapped.evecs, gapped.evecs * gapped.evals, atol=1e-12)
    np.testing.assert_allclose(gapped.evecs.T @ gapped.evecs, np.eye(8), atol=1e-12)
    index = gapped.class_indices[5][0]
    found, expected = gapped.similarity_arrays[5][index], plain.similarity_arrays[2][index]
    np.testing.assert_array_equal(found.sample_probability[labels], expected.sample_probability)


@pytest.mark.parametrize("names", [["ant", "bee", "cat", "dog"], ["3", "10", "20", "90000"], [-7, -1, 0, 3]])
@pytest.mark.parametrize("holder", [np.array, list, pd.Series])
def test_strings_and_negative_labels_take_rows_in_order(names, holder):
    data, target = blobs()
    ours = Estimator(M_sample=1).fit(data, holder([names[code] for code in target]))
    assert ours.classes == list(ours.class_indices) == list(ours.similarity_arrays) == names
    assert_same(ours, original.CumulativeGradientEstimator(M_sample=1).fit(data, target))


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_bytes_do_not_wrap_round(distance):
    data, target = blobs(width=12)
    data = (data * 30 + 128).clip(0, 255).astype(np.uint8)
    ours = Estimator(M_sample=1, distance=distance).fit(data, target)
    assert_same(ours, original_on_the_samples_of(ours, data.astype(float), target))
    assert np.abs(ours.S - original_on_the_samples_of(ours, data, target).S).max() > 0.01


def test_volumes_that_overflow_keep_their_ratios():
    data, target = blobs(width=800)
    data = (data * 10).astype(np.float32)
    ours, exact = Estimator(M_sample=1).fit(data, target % 3), data.astype(float)
    around = cdist(exact, exact).argsort(1)[:, 1:4]
    log_volumes = np.log(2 * np.abs(exact[around] - exact[:, None]).max(1)).sum(1)
    assert log_volumes.min() > np.log(np.finfo(float).max)
    shares = np.eye(3)[target[around] % 3].mean(1)
    expected = [softmax(-log_volumes[target % 3 == label]) @ shares[target % 3 == label] for label in range(3)]
    np.testing.assert_allclose(ours.S, expected, atol=1e-9)
    assert np.isfinite(ours.csg).all()


@pytest.mark.parametrize(("scale", "outlier"), [(1, 1), (1e30, 1), (1e-22, 1), (1, 1e21), (1, 1e23), (1, 1e60)])
def test_many_wide_points_keep_their_neighbours_beyond_the_range_of_float32(scale, outlier):
    data, target = blobs(each=300, width=64)
    data *= scale
    data[-1] *= outlier
    target[-1] = 4  # Alone in its class, since rounding decides which points are nearest to it
    arrays = Estimator(M_sample=50, seed=0, device="cpu").fit(data, target).similarity_arrays
    for label in range(4):
        around = cdist(data[list(arrays[label])], data).argsort(1)[:, 1:4]
        found = [sample.sample_probability for sample in arrays[label].values()]
        np.testing.assert_allclose(found, np.eye(5)[target[around]].mean(1))


def test_an_offset_changes_nothing():
    data, target = blobs()
    data = (data * 2**20).round() / 2**20
    assert_same(*(Estimator(M_sample=1).fit(data + offset, target) for offset in (0, 2**30)))


def test_under_cosine_a_row_of_zeros_is_at_right_angles_to_all():
    data = np.array([[1.0, 0], [1, 3], [0, 0], [-1, 0.1]])  # The first two are 72° apart.
    arrays = Estimator(1, 1, "cosine").fit(data, [0, 1, 2, 3]).similarity_arrays
    assert arrays[0][0].sample_probability.argmax() == 1
    assert arrays[3][3].sample_probability.argmax() == 2


def test_tensors_frames_and_images_are_features_too(device):
    data, target = blobs(width=6)
    expected, before = Estimator(seed=0, device="cpu").fit(data, target), data.copy()
    tensors = torch.tensor(data, device=device, requires_grad=True), torch.tensor(target, device=device)
    for arguments in (tensors, (pd.DataFrame(data), target), (data.reshape(-1, 2, 3), target), (data.tolist(), target)):
        assert_same(Estimator(seed=0).fit(*arguments), expected)
    np.testing.assert_array_equal(data, before)


def test_a_second_fit_and_a_pickle_carry_the_new_results():
    estimator = Estimator(M_sample=5)
    assert not hasattr(estimator, "similarity_arrays")
    assert len(estimator.fit(*blobs(4)).similarity_arrays) == 4
    estimator.fit(*blobs(2))
    assert len(pickle.loads(pickle.dumps(estimator)).similarity_arrays) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        *({"M_sample": count} for count in (0, -1, 2.5, np.nan, np.inf, "all", True)),
        {"k_nearest": 0},
        {"distance": "manhattan"},
        {"seed": 0.5},
        {"device": "tpu"},
    ],
    ids=str,
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        Estimator(**arguments)


@pytest.mark.parametrize(
    ("data", "target", "cause"),
    [
        ([1.0, 2.0], [0, 1], "data must be"),
        ([[1.0]], [0], "data must be"),
        ([[1.0], [np.nan]], [0, 1], "NaN"),
        ([[1.0], [-np.inf]], [0, 1], "infinity"),
        ([[1.0], [2.0]], [0, 1, 1], "target"),
        ([[1.0], [2.0]], [0, 0.5], "integers or strings"),
        ([[1.0], [2.0]], [0, 10**9], "as strings"),
    ],
)
def test_bad_data_is_refused(data, target, cause):
    with pytest.raises(InputError, match=cause):
        Estimator().fit(data, target)
