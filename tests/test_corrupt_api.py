"""`csg.corrupt` and `compare(..., corrupt=...)`. The recipes themselves are in test_corruptions.py."""

import json
import random
import tempfile
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.datasets import load_digits
from torchvision import transforms
from torchvision.transforms import v2
from typer.testing import CliRunner

import csg_torch as csg
from csg_torch.cli.app import app
from csg_torch.corruptions import SUITES
from csg_torch.corruptions.sources import find_corruptions
from csg_torch.data.opening import open_source

QUICK = {"embedding": "pixels", "projection": "none"}
COLOUR = torch.randint(256, (6, 3, 12, 20), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def halves():
    """Three digits at 16×16."""
    digits = load_digits(n_class=3)
    images = np.kron(digits.images * 15, np.ones((2, 2))).astype(np.uint8)
    order = np.random.default_rng(0).permutation(len(images))
    return [(images[half], digits.target[half]) for half in (order[:200], order[200:400])]


def keys(report):
    return [(row["target"], row["severity"]) for row in report.to_dict()["summary"]]


def read(corrupt, images, indices=None, seed=0):
    (corruption,) = find_corruptions(corrupt)
    source = corruption.wrap(open_source(images, "images"), seed)
    return torch.cat([piece.items for piece in source.read(np.arange(len(images)) if indices is None else indices)])


@given(
    layout=st.sampled_from(["NCHW", "NHWC", "N1HW", "NHW1", "NHW"]),
    kind=st.sampled_from(
        [("uint8", 255), ("int64", 255), ("float32", 255), ("float32", 1), ("float64", 1), ("float16", 1)]
    ),
    as_array=st.booleans(),
)
def test_the_result_has_the_type_layout_and_range_of_the_images(layout, kind, as_array):
    def arranged(images):
        images = images if "C" in layout else images[:, :1]
        images = images[:, 0] if layout == "NHW" else images.permute(0, 2, 3, 1) if layout[1] == "H" else images
        images = (images / 255 if kind[1] == 1 else images).to(getattr(torch, kind[0]), copy=True)
        return images.numpy() if as_array else images

    # MNIST-C's stripe inverts the outer quarters of the columns.
    expected = torch.cat([255 - COLOUR[..., :5], COLOUR[..., 5:15], 255 - COLOUR[..., 15:]], 3)
    images = arranged(COLOUR)
    result = csg.corrupt(images, "stripe")
    assert (type(result), result.dtype, result.shape) == (type(images), images.dtype, images.shape)
    np.testing.assert_allclose(result, arranged(expected), atol=1e-3 if kind[0] == "float16" else 1e-6)
    np.testing.assert_array_equal(images, arranged(COLOUR))


def test_the_result_stays_on_the_device(device):
    images = COLOUR.to(device)
    result = csg.corrupt(images, "fog", severity=3, suite="cifar-c", seed=0)
    assert result.device == images.device
    assert not torch.equal(result, images)


def test_sixteen_bit_images_keep_their_range():
    images = COLOUR[:, 0].numpy().astype(np.uint16) * 257
    result = csg.corrupt(images, "stripe")
    assert result.dtype == np.uint16
    np.testing.assert_array_equal(result[..., :5], 65535 - images[..., :5])


def test_read_only_and_reversed_arrays_are_accepted():
    images = COLOUR.numpy()[::-1]
    images.flags.writeable = False
    np.testing.assert_array_equal(csg.corrupt(images, "contrast"), csg.corrupt(images.copy(), "contrast"))


def test_the_seed_alone_decides_the_noise():
    before = torch.get_rng_state()
    first = csg.corrupt(COLOUR, "gaussian_noise", seed=1)
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(1)
    assert torch.equal(csg.corrupt(COLOUR, "gaussian_noise", seed=1), first)
    assert not torch.equal(csg.corrupt(COLOUR, "gaussian_noise", seed=2), first)


def test_the_suite_is_cifar_c_at_severity_3_where_it_has_the_name():
    assert torch.equal(csg.corrupt(COLOUR, "fog"), csg.corrupt(COLOUR, "fog", 3, "cifar-c"))
    assert not torch.equal(csg.corrupt(COLOUR, "fog"), csg.corrupt(COLOUR, "fog", suite="mnist-c"))


def test_frost_blends_in_the_users_photographs():
    photo = np.full((1, 40, 40, 3), 100, np.uint8)
    result = csg.corrupt(COLOUR, "frost", severity=1, frost_photos=photo)
    assert (result - (COLOUR + 0.2 * 100).clamp(max=255)).abs().max() <= 1


@pytest.mark.parametrize(
    ("images", "arguments", "message"),
    [
        (COLOUR, {"name": "fogg"}, "Did you mean 'fog'"),
        (COLOUR, {"name": "fog", "severity": 6}, "from 1 to 5"),
        (COLOUR, {"name": "zigzag", "severity": 2}, "no severities"),
        (COLOUR, {"name": "zigzag", "suite": "cifar-c"}, "Unknown cifar-c corruption"),
        (COLOUR, {"name": "fog", "seed": 0.5}, "seed"),
        (COLOUR.flatten(1), {"name": "fog"}, "grey or colour images"),
        ((COLOUR - 128.0) / 60, {"name": "fog"}, "pixels in 0–255 or 0–1"),
    ],
)
def test_bad_requests_name_the_cause(images, arguments, message):
    with pytest.raises(csg.InputError, match=message):
        csg.corrupt(images, **arguments)


@pytest.mark.parametrize("suite", SUITES)
def test_a_suite_gives_the_clean_row_and_one_for_each_corruption(halves, suite):
    small = [(images[:60], labels[:60] * 0) for images, labels in halves]
    severities = [2] if suite == "cifar-c" else None
    report = csg.compare(*small, corrupt=suite, severities=severities, **QUICK)
    assert keys(report) == [("clean", None), *((name, severities and 2) for name in SUITES[suite].recipes)]
    assert report.table.csg.notna().all()


def test_severities_are_all_five_unless_chosen(halves):
    assert keys(csg.compare(*halves, corrupt="contrast", **QUICK))[1:] == [("contrast", s) for s in range(1, 6)]
    chosen = csg.compare(*halves, corrupt=["contrast", "mnist-c/fog"], severities=[5, 1], **QUICK)
    assert keys(chosen)[1:] == [("contrast", 1), ("contrast", 5), ("fog", None)]
    with pytest.raises(csg.InputError, match="severities must be from 1 to 5"):
        csg.compare(*halves, corrupt="contrast", severities=0, **QUICK)


def test_rows_equal_those_of_images_corrupted_beforehand(halves):
    train, test = halves
    made = {"clean": test, "shot_noise": {4: (csg.corrupt(test[0], "shot_noise", 4, seed=3), test[1])}}
    settings = {**QUICK, "balance": False, "seed": 3}
    live = csg.compare(train, test, corrupt="shot_noise", severities=4, **settings)
    assert live.table.equals(csg.compare(train, made, **settings).table)


def test_a_row_depends_on_the_seed_and_not_on_the_other_corruptions(halves):
    def noise(corrupt, seed):
        table = csg.compare(*halves, corrupt=corrupt, severities=5, seed=seed, **QUICK).table
        return table[table.target == "impulse_noise"].csg.tolist()

    assert noise("impulse_noise", 0) == noise(["snow", "impulse_noise"], 0) != noise("impulse_noise", 1)


@pytest.mark.parametrize("settings", [QUICK, {"preset": "paper", "samples": None}], ids=["default", "paper"])
def test_with_no_target_no_image_meets_its_own_copy(halves, settings):
    report = csg.compare(
        halves[0], corrupt={"same": lambda x: x, "blur": "gaussian_blur"}, severities=[1, 2], **settings
    )
    images = report.culprits()
    assert set(images.target) == {"clean", "same", "blur"}
    for _, row in images[images.target != "clean"].groupby(["target", "severity", "label"], dropna=False):
        ours, theirs = (set(row.id[row.side == side] % 200) for side in ("reference", "target"))
        assert min(len(ours), len(theirs)) >= 20
        assert not ours & theirs


def test_corrupted_images_are_not_stored(halves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    batches, most = [], []
    apply = csg.corruptions.sources.apply_corruption

    def watched(*arguments):
        most.append(sum(batch() is not None for batch in batches))
        result = apply(*arguments)
        batches.append(weakref.ref(result.untyped_storage()))
        return result

    monkeypatch.setattr("csg_torch.corruptions.sources.apply_corruption", watched)
    report = csg.compare(*halves, corrupt=["contrast", "shot_noise"], **QUICK)
    assert len(batches) >= len(report.summary) - 1 == 10
    assert max(most) <= 1
    assert all(batch() is None for batch in batches)
    assert not list(tmp_path.iterdir())


def test_a_large_set_is_corrupted_in_batches():
    (corruption,) = find_corruptions("contrast", 1)
    images = np.broadcast_to(COLOUR[0, :, :1, :1].numpy(), (5000, 3, 64, 64))
    first = next(corruption.wrap(open_source(images, "images"), 0).read(np.arange(5000)))
    assert len(first.items) < 1000


def test_a_function_scores_as_its_own_result_does(halves):
    train, test = halves

    def inverted(image):
        return 1 - image

    report = csg.compare(train, test, corrupt=[inverted, v2.RandomHorizontalFlip(1)], **QUICK)
    made = {"inverted": (255 - test[0], test[1]), "RandomHorizontalFlip": (test[0][..., ::-1], test[1])}
    assert report.table.equals(csg.compare(train, {"clean": test, **made}, **QUICK).table)
    assert report.summary.shifted.tolist() == [False, True, True]


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandomHorizontalFlip(1),
        transforms.Compose([transforms.RandomHorizontalFlip(1), transforms.ToTensor()]),
        transforms.Compose([transforms.ToPILImage(), transforms.RandomHorizontalFlip(1)]),
        lambda image: image.flip(2).double(),
        lambda image: image.flip(2) * torch.ones(1, requires_grad=True),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_transforms_of_tensors_and_of_pil_images_agree(transform, channels):
    assert torch.equal(read(transform, COLOUR[:, :channels]), COLOUR[:, :channels].flip(3))


def test_a_transform_that_needs_bytes_gets_them():
    assert torch.equal(read(v2.JPEG(30), COLOUR), v2.functional.jpeg(COLOUR, 30))


@pytest.mark.parametrize("draw", [lambda: torch.rand(()), lambda: np.random.rand(), random.random])
def test_a_random_function_is_seeded_image_by_image(draw):
    def fill(image):
        return torch.full_like(image, float(draw()))

    states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()
    everything = read(fill, COLOUR)
    assert len(everything.unique()) > 3
    assert torch.equal(read(fill, COLOUR, np.array([2, 5])), everything[[2, 5]])
    assert not torch.equal(read(fill, COLOUR, seed=1), everything)
    assert torch.equal(states[0], torch.get_rng_state())
    assert (states[1] == np.random.get_state()[1]).all()
    assert states[2] == random.getstate()


def test_a_function_cannot_change_the_users_images():
    images = COLOUR.clone()
    assert not read(lambda image: image.zero_(), images).any()
    assert torch.equal(images, COLOUR)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda image: image[0], r"must return a tensor \[C,H,W\]"),
        (lambda image: None, "must return a tensor"),
        (lambda image: image / 0, "NaN or infinity"),
        (lambda image: image * 255, "Return 0–1, or uint8"),
    ],
)
def test_a_bad_result_names_the_function(halves, function, message):
    with pytest.raises(csg.InputError, match=f"'mine' .*{message}"):
        csg.compare(*halves, corrupt={"mine": function}, **QUICK)


def test_a_folder_gets_the_same_noise_as_an_array(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(700, 8, 8, 3), dtype=np.uint8)
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"{number:03}.png")
    (corruption,) = find_corruptions("gaussian_noise", 3)
    pieces = corruption.wrap(open_source(tmp_path, "folder"), 0).read(np.arange(700))
    found = torch.cat([piece.items for piece in pieces]).permute(0, 2, 3, 1)
    np.testing.assert_array_equal(found, csg.corrupt(images, "gaussian_noise"))


def test_the_command_corrupts_the_reference_alone(halves, tmp_path):
    np.savez(tmp_path / "train.npz", images=halves[0][0], labels=halves[0][1])
    flags = "--corrupt brightness,mnist-c/stripe --severities 1,5 --embedding pixels --projection none --json -q"
    result = CliRunner().invoke(app, ["compare", str(tmp_path / "train.npz"), *flags.split()], catch_exceptions=False)
    found = {(row["target"], row["severity"]): row["shifted"] for row in json.loads(result.stdout)["summary"]}
    assert list(found) == [("clean", None), ("brightness", 1), ("brightness", 5), ("stripe", None)]
    assert (found["clean", None], found["stripe", None]) == (False, True)


def test_two_suites_versions_of_one_corruption_are_never_pooled(halves):
    with pytest.raises(csg.InputError, match="Two sets are named 'fog'"):
        csg.compare(*halves, corrupt=["fog", "mnist-c/fog"], preset="paper")
    table = csg.compare(*halves, corrupt={"fog": "fog", "m": "mnist-c"}, severities=[1, 2], preset="paper").table
    images = table.groupby("target").n_target.sum()
    assert set(images.index) == {"clean", "fog", *(f"m/{name}" for name in SUITES["mnist-c"].recipes)}
    assert images["fog"] == 2 * images["m/fog"] == 2 * len(halves[1][1])


def test_a_name_may_give_its_suite():
    assert torch.equal(csg.corrupt(COLOUR, "mnist-c/fog"), csg.corrupt(COLOUR, "fog", suite="mnist-c"))
