import colorsys
import io
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, stats
from sklearn.datasets import load_digits, load_sample_images

from csg_torch.corruptions import SUITES, apply_corruption, edges, filters, glass, plasma
from csg_torch.corruptions.context import Context
from csg_torch.errors import InputError

RECIPES = [(suite, name) for suite in SUITES for name in SUITES[suite].recipes]
PHOTOS = load_sample_images().images


def photos(height, width):
    resized = [Image.fromarray(photo).resize((width, height), Image.Resampling.BOX) for photo in PHOTOS]
    return np.stack(resized).transpose(0, 3, 1, 2).copy()


def digits(count, side=28):
    small = (load_digits().images[:count] * 255 / 16).astype(np.uint8)
    return np.stack([Image.fromarray(digit).resize((side, side)) for digit in small])[:, None]


def flat(level, *shape):
    return np.full(shape, level, np.uint8)


def corrupt(images, name, severity=None, suite=None, seed=0, device="cpu", **options):
    """Arrays in and out, as floats, so that differences do not wrap."""
    suite = suite or ("mnist-c" if severity is None else "cifar-c")
    generator = torch.Generator(device).manual_seed(seed)
    result = apply_corruption(torch.tensor(images, device=device), name, severity, suite, generator, **options)
    return result.cpu().numpy().astype(float)


def context(side=32):
    return Context(torch.Generator().manual_seed(0), side)


def assert_truncates(result, exact):
    error = result - np.clip(exact, 0, 255)
    assert error.min() > -1.01
    assert error.max() < 0.01


def through_pillow(images, function):
    results = [function(Image.fromarray(image.transpose(1, 2, 0).squeeze())) for image in images]
    return np.stack([np.atleast_3d(result).transpose(2, 0, 1) for result in results])


def test_suites_are_whole():
    assert {name: (len(suite.recipes), suite.severities) for name, suite in SUITES.items()} == {
        "cifar-c": (19, (1, 2, 3, 4, 5)),
        "mnist-c": (15, (None,)),
    }


@pytest.mark.parametrize(("suite", "name"), RECIPES)
def test_recipe_is_seeded_and_leaves_everything_else_alone(suite, name, device):
    images = torch.tensor(photos(21, 38), device=device)
    before, state = images.clone(), torch.get_rng_state()
    for severity in SUITES[suite].severities:
        first, again = (
            apply_corruption(images, name, severity, suite, torch.Generator(device).manual_seed(1)) for _ in range(2)
        )
        assert (first.shape, first.dtype, first.device) == (images.shape, torch.uint8, images.device)
        assert torch.equal(first, again)
        assert not torch.equal(first, images)
    assert torch.equal(images, before)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(("suite", "name"), RECIPES)
@given(data=st.data(), shape=st.tuples(st.sampled_from([1, 3]), st.integers(1, 70), st.integers(1, 70)))
def test_recipe_is_finite_at_any_size(suite, name, data, shape):
    grade = data.draw(st.integers(0, len(SUITES[suite].severities) - 1))
    draws = context(SUITES[suite].side)
    images = torch.stack([torch.zeros(shape), torch.full(shape, 255.0), draws.integers(0, 256, *shape).float()])
    result = SUITES[suite].recipes[name](images.clone(), draws, grade)
    assert result.isfinite().all()
    assert torch.broadcast_shapes(result.shape, images.shape) == images.shape
    assert result.shape[-2:] == images.shape[-2:]


@pytest.mark.parametrize(("suite", "name"), RECIPES)
def test_recipe_ignores_torch_defaults(suite, name):
    images, severity = photos(20, 24), SUITES[suite].severities[len(SUITES[suite].severities) // 2]
    expected = corrupt(images, name, severity)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"), torch.autocast("cpu"):
            result = corrupt(images, name, severity)
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(("suite", "name"), RECIPES)
def test_recipe_changes_tiny_digits(suite, name):
    images = digits(20, side=8)
    change = np.abs(corrupt(images, name, SUITES[suite].severities[-1]) - images).max()
    assert change == 0 if name == "saturate" else change > 10


@pytest.mark.parametrize(
    ("name", "severity"),
    [(name, 5) for name in ("gaussian_blur", "motion_blur", "snow", "fog", "frost", "elastic_transform", "spatter")]
    + [(name, None) for name in ("glass_blur", "translate", "rotate", "stripe", "zigzag", "canny_edges")],
)
def test_lengths_scale_with_the_image(name, severity):
    small = photos(32, 32) if severity else digits(4)

    def enlarged_then_shrunk(images):
        large = corrupt(images.repeat(5, 2).repeat(5, 3), name, severity)
        return large.reshape(*small.shape[:3], 5, -1, 5).mean((3, 5))

    expected = corrupt(small, name, severity)
    assert np.std(enlarged_then_shrunk(small) - expected) < 0.5 * np.std(expected - small)


def test_every_image_and_chunk_has_its_own_draws():
    images = flat(128, 600, 1, 32, 32)
    result = corrupt(images, "gaussian_noise", 1)
    assert len(np.unique(result.reshape(600, -1), axis=0)) == 600
    assert not np.array_equal(result, corrupt(images, "gaussian_noise", 1, seed=1))


def test_empty_batch():
    assert corrupt(flat(0, 0, 3, 8, 8), "fog", 1).shape == (0, 3, 8, 8)


@pytest.mark.parametrize(("name", "sigma"), [("gaussian_noise", 0.08 * 255), ("speckle_noise", 0.12 * 100)])
def test_normal_noise(name, sigma, device):
    result = corrupt(flat(100, 64, 3, 32, 32), name, 3, device=device)
    assert result.std() == pytest.approx(sigma, rel=0.01)
    assert result.mean() == pytest.approx(99.5, abs=0.2)


@pytest.mark.parametrize(("severity", "photons"), [(1, 500), (5, 50), (None, 3)])
@pytest.mark.parametrize("level", [0, 40, 255])
def test_shot_noise_is_poisson(severity, photons, level, device):
    result = corrupt(flat(level, 64, 3, 32, 32), "shot_noise", severity, device=device)
    counts = np.arange(photons)
    shares = np.searchsorted(np.sort(result, axis=None), counts * 255 / photons, side="right") / result.size
    # Two counts can share a grey level, so count all that truncate to it.
    last = np.ceil((counts * 255 // photons + 1) * photons / 255) - 1
    np.testing.assert_allclose(shares, stats.poisson.cdf(last, level / 255 * photons), atol=0.005)


def test_impulse_noise_hits_channels_separately(device):
    result = corrupt(flat(100, 128, 3, 32, 32), "impulse_noise", 5, device=device)
    assert set(np.unique(result)) == {0, 100, 255}
    assert [(result == 0).mean(), (result == 255).mean()] == pytest.approx([0.035, 0.035], rel=0.04)
    assert (result != 100).all(1).mean() < 0.001


@pytest.mark.parametrize("size", [(32, 32), (45, 70), (40, 600)])
def test_gaussian_blur_matches_scipy(size, device):
    images = photos(*size)
    exact = ndimage.gaussian_filter(images.astype(float), math.sqrt(math.prod(size)) / 32, mode="nearest", axes=(2, 3))
    assert_truncates(corrupt(images, "gaussian_blur", 5, device=device), exact)


@given(
    radii=st.tuples(st.integers(0, 6), st.integers(0, 6)),
    size=st.tuples(st.integers(2, 12), st.integers(2, 12)),
    borders=st.sampled_from(
        [("edge", "nearest"), ("reflect", "mirror"), ("symmetric", "reflect"), ("constant", "constant")]
    ),
)
def test_correlate_matches_scipy(radii, size, borders):
    rng = np.random.default_rng(0)
    images, kernel = rng.random((2, 3, *size), np.float32), rng.normal(size=[2 * radius + 1 for radius in radii])
    result = filters.correlate(torch.from_numpy(images), kernel, borders[0])
    np.testing.assert_allclose(result, ndimage.correlate(images, kernel[None, None], mode=borders[1]), atol=1e-4)


def test_defocus_matches_scipy(device):
    images = photos(32, 32)
    smoothed = ndimage.gaussian_filter(images.astype(float), 0.6, radius=1, mode="mirror", axes=(2, 3))
    assert_truncates(corrupt(images, "defocus_blur", 3, device=device), smoothed)
    boxed = ndimage.uniform_filter(images.astype(float), 3, mode="mirror", axes=(2, 3))
    assert_truncates(corrupt(images, "defocus_blur", 5, device=device), boxed)


@pytest.mark.parametrize("size", [(8, 8), (28, 28), (107, 160)])
@pytest.mark.parametrize("name", ["gaussian_blur", "defocus_blur", "pixelate"])
def test_severity_grows_at_other_sizes(name, size):
    images = photos(*size)
    changes = [np.std(corrupt(images, name, severity) - images) for severity in (1, 4, 5)]
    assert changes[0] < changes[1] < changes[2]


def test_zoom_blur_matches_scipy(device):
    images = photos(32, 32)
    layers = [images.astype(float)]
    for factor in np.linspace(1, 1.11, 12):
        crop = math.ceil(32 / factor)
        kept = slice((32 - crop) // 2, (32 + crop) // 2)
        zoomed = ndimage.zoom(layers[0][..., kept, kept], (1, 1, factor, factor), order=1, mode="nearest")
        kept = slice((zoomed.shape[-1] - 32) // 2, (zoomed.shape[-1] + 32) // 2)
        layers.append(zoomed[..., kept, kept])
    assert_truncates(corrupt(images, "zoom_blur", 2, device=device), np.mean(layers, axis=0))


def test_streak_trails_each_point_at_its_own_angle():
    points = torch.zeros(2, 1, 21, 21)
    points[..., 10, 10] = 1
    trails = filters.streak(points, torch.tensor([0.0, -90.0]), radius=4, sigma=2)[:, 0]
    weights = stats.norm.pdf(np.arange(9), scale=2)
    expected = np.zeros((2, 21, 21))
    expected[0, 10, 10:1:-1] = expected[1, 10:19, 10] = weights / weights.sum()
    np.testing.assert_allclose(trails, expected, atol=1e-6)


@given(rows=st.integers(2, 12), columns=st.integers(2, 12), seed=st.integers(0, 99), chained=st.booleans())
def test_glass_passes_match_a_sweep(rows, columns, seed, chained):
    rng = np.random.default_rng(seed)
    steps = rng.choice([1, columns] if chained else [0, 1, columns, columns + 1], (rows, columns))
    steps[0] = steps[:, 0] = 0
    copied, swapped = list(range(steps.size)), list(range(steps.size))
    for cell in reversed(range(steps.size)):
        partner = cell - steps.flat[cell]
        copied[cell] = copied[partner]
        swapped[cell], swapped[partner] = swapped[partner], swapped[cell]
    batch = torch.from_numpy(steps).view(1, -1)
    assert glass.copy_pass(batch, columns)[0].tolist() == copied
    assert glass.swap_pass(batch, columns)[0].tolist() == swapped


@pytest.mark.parametrize(
    ("name", "severity", "change"),
    [
        ("brightness", 5, lambda h, s, v: (h, s, min(v + 0.3, 1))),
        ("saturate", 1, lambda h, s, v: (h, s * 0.3, v)),
        ("saturate", 5, lambda h, s, v: (h, min(s * 2.5 + 0.2, 1), v)),
    ],
)
def test_colour_matches_colorsys(name, severity, change, device):
    colours = np.vstack([np.random.default_rng(0).integers(0, 256, (200, 3)), [[0] * 3, [90] * 3, [255] * 3]])
    exact = [colorsys.hsv_to_rgb(*change(*colorsys.rgb_to_hsv(*colour / 255))) for colour in colours]
    result = corrupt(colours.astype(np.uint8)[:, :, None, None], name, severity, device=device)
    assert_truncates(result[:, :, 0, 0], np.array(exact) * 255)


def test_contrast_scales_about_each_channels_mean():
    images = photos(20, 30)
    mean = images.mean((2, 3), keepdims=True)
    assert_truncates(corrupt(images, "contrast", 3), mean + 0.4 * (images - mean))


def test_stripe_inverts_the_outer_quarters():
    images = digits(3)
    np.testing.assert_array_equal(corrupt(images, "stripe"), np.where(abs(np.arange(28) - 13.5) > 7, ~images, images))


@pytest.mark.parametrize(("severity", "side"), [(1, 30), (2, 28), (3, 27), (4, 24), (5, 20)])
def test_pixelate_matches_pillow(severity, side, device):
    images, box = photos(32, 32), Image.Resampling.BOX
    expected = through_pillow(images, lambda image: image.resize((side, side), box).resize((32, 32), box))
    np.testing.assert_array_equal(corrupt(images, "pixelate", severity, device=device), expected)


@pytest.mark.parametrize(("severity", "quality"), [(1, 80), (5, 40)])
@pytest.mark.parametrize("size", [(128, 128), (101, 150), (70, 99)])
@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg_matches_pillow(severity, quality, size, channels, device):
    def save_and_load(image):
        file = io.BytesIO()
        image.save(file, "JPEG", quality=quality)
        return Image.open(file)

    images = photos(*size)[:, :channels]
    expected = through_pillow(images, save_and_load).astype(float)
    result = corrupt(images, "jpeg_compression", severity, device=device)
    # libjpeg's integer DCT puts an occasional coefficient on the other side of a step.
    assert np.abs(result - expected).mean() < 0.15 * np.abs(images - expected).mean()


SIN, COS = math.sin(0.4), math.cos(0.4)


@pytest.mark.parametrize("size", [(28, 28), (28, 112)])
@pytest.mark.parametrize(
    ("name", "maps"),
    [
        ("rotate", [([[COS, sin], [-sin, COS]], (0, 0)) for sin in (SIN, -SIN)]),
        ("shear", [([[COS, 0], [sin, 1]], (0, 0)) for sin in (SIN, -SIN)]),
        ("scale", [(np.eye(2) / 0.7, (0, 0))]),
        ("translate", [(np.eye(2), (down, right)) for down in (3, -3) for right in (3, -3)]),
    ],
)
def test_affine_maps_match_scipy(name, maps, size, device):
    image, centre, scale = photos(*size)[0, 0], (np.array(size) - 1) / 2, math.sqrt(math.prod(size)) / 28
    options = [
        ndimage.affine_transform(
            image.astype(float),
            matrix,
            centre - matrix @ centre + np.array(shift) * scale,
            order=1,
            mode="grid-constant",
        )
        for matrix, shift in maps
    ]
    results = corrupt(np.tile(image, (60, 1, 1, 1)), name, device=device)
    matches = np.abs(results - np.array(options)).max((2, 3)) < 0.51
    assert matches.any(1).all()
    assert matches.any(0).all()


def test_elastic_moves_the_anchor_points_by_the_jitter():
    ramp = np.tile(np.arange(32, dtype=np.uint8) * 8, (2000, 1, 32, 1))
    moved = (corrupt(ramp, "elastic_transform", 1)[:, 0, 16, 16] + 0.5) / 8 - 16
    # The centre is midway between two points that each move uniformly by up to 2.56 pixels.
    assert moved.std() == pytest.approx(2.56 / math.sqrt(6), rel=0.1)
    assert moved.mean() == pytest.approx(0, abs=0.1)


def test_plasma_corner_is_distributed_as_that_of_a_whole_plasma():
    corner = plasma.plasma(context(28), 400, levels=7, decay=1.4)
    whole = torch.zeros(1, 1, 400)
    draws = context()
    for level in range(7):
        whole = plasma._refine(whole, draws, 1.4 ** (-2 * level))
    whole = ((whole - whole.amin((0, 1))) / (whole.amax((0, 1)) - whole.amin((0, 1))))[:28, :28].permute(2, 0, 1)
    assert corner.mean().item() == pytest.approx(whole.mean().item(), abs=0.03)
    # A seam from the crop would show as a rough row.
    np.testing.assert_allclose(corner[:, 0].diff(dim=1).std((0, 2)), whole.diff(dim=1).std((0, 2)), rtol=0.1)


def test_fog_spans_its_range_and_keeps_the_peak():
    result = corrupt(flat(200, 8, 3, 32, 32), "fog", 4)
    assert_truncates(result.max((1, 2, 3)), 200)
    assert_truncates(result.min((1, 2, 3)), 200 * 200 / (200 + 255))


def test_snow_whitens_and_is_its_own_half_turn():
    result = corrupt(flat(0, 8, 3, 32, 32), "snow", 2)
    np.testing.assert_array_equal(result, result[..., ::-1, ::-1])
    assert result.min() == int(0.1 * 127.5)
    assert result.max() > 50


def test_frost_crops_the_photographs(device):
    small_grey = torch.full((1, 5, 9), 200, dtype=torch.uint8)
    ramp = (torch.arange(20, dtype=torch.uint8) * 5).expand(3, 30, 20)
    result = corrupt(flat(10, 200, 3, 16, 16), "frost", 1, device=device, frost_photos=[small_grey, ramp])
    expected = {(50,) * 16} | {tuple(range(10 + left, 26 + left)) for left in range(5)}
    assert set(map(tuple, result.reshape(-1, 16))) == expected


def test_spatter_has_the_colours_of_water_and_mud():
    water, mud = (corrupt(flat(0, 16, 3, 32, 32), "spatter", severity) for severity in (3, 4))
    assert_truncates(water.max((2, 3)), np.array([175, 238, 238]) / 2)
    assert mud.max((0, 2, 3)) == pytest.approx([63, 42, 20], abs=1)
    assert 0.01 < (mud > 0).mean() < 0.2


@given(size=st.tuples(st.integers(1, 50), st.integers(1, 50)), count=st.integers(1, 9))
def test_distance_matches_scipy(size, count):
    marks = np.zeros(size, bool)
    marks.flat[np.random.default_rng(count).integers(0, marks.size, count)] = True
    result = edges.distance_to(torch.from_numpy(marks)[None, None], cap=20)[0, 0]
    np.testing.assert_allclose(result, ndimage.distance_transform_edt(~marks).clip(max=20), atol=1e-5)


def test_canny_matches_scipy(device):
    images = np.concatenate([digits(10), photos(28, 28)[:, :1]])
    for image, result in zip(images[:, 0] / 255, corrupt(images, "canny_edges", device=device)[:, 0], strict=True):
        smooth, white = (ndimage.gaussian_filter(field, 1, mode="constant") for field in (image, np.ones((28, 28))))
        gradient = np.array([ndimage.sobel(smooth / white, axis) for axis in (0, 1)])
        magnitude, step = np.hypot(*gradient), gradient / np.abs(gradient).max(0).clip(min=1e-12)
        beside = [ndimage.map_coordinates(magnitude, np.indices((28, 28)) + way * step, order=1) for way in (1, -1)]
        peaks = np.pad((magnitude * (magnitude >= np.maximum(*beside)))[1:-1, 1:-1], 1)
        expected = ndimage.binary_propagation(peaks >= 0.2, np.ones((3, 3)), peaks >= 0.1)
        np.testing.assert_array_equal(result, 255 * expected)


def test_dotted_line_is_straight_and_dashed():
    ink = corrupt(flat(0, 50, 1, 28, 28), "dotted_line")[:, 0]
    lit = [column for column in range(27) if column % 4 >= 2]
    assert (ink.any(1) == np.isin(np.arange(28), lit)).all()
    rows = ink[:, :, lit].argmax(1).T
    fitted = np.vander(lit, 2) @ np.polyfit(lit, rows, 1)
    assert np.abs(rows - fitted).max() < 0.75
    assert ink[:, :, lit].max(1).min() >= 255 * (1 + math.log(1 - 0.5 / 2.3)) - 1


def test_level_zigzag_is_a_triangle_wave():
    ink = corrupt(flat(0, 200, 1, 28, 28), "zigzag")[:, 0]
    assert not ink[:, :, :1].any()
    assert not ink[:, :, 26:].any()
    rows = ink[:, :, 2:25].argmax(1)
    wave = np.resize([0, 1, 2, 1, 0, -1, -2, -1], 23)
    assert 0.03 < (rows - rows[:, :1] == wave).all(1).mean() < 0.3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"suite": "cifar"}, "Did you mean 'cifar-c'"),
        ({"name": "fogg"}, "Did you mean 'fog'"),
        ({"name": "zigzag"}, "Unknown cifar-c corruption"),
        *[({"severity": severity}, "from 1 to 5") for severity in (0, 6, None, True, 2.0, "2")],
        ({"suite": "mnist-c"}, "no severities"),
        ({"images": torch.zeros(1, 3, 8, 8)}, "uint8"),
        ({"images": torch.zeros(1, 4, 8, 8, dtype=torch.uint8)}, "1 or 3 channels"),
        ({"images": torch.zeros(1, 3, 0, 8, dtype=torch.uint8)}, "at least one pixel"),
        ({"frost_photos": []}, "frost_photos is empty"),
        ({"frost_photos": [flat(0, 3, 8, 8)]}, r"frost_photos\[0\].*not ndarray"),
    ],
)
def test_bad_input(change, message):
    good = {"images": torch.zeros(1, 3, 8, 8, dtype=torch.uint8), "name": "fog", "severity": 1, "suite": "cifar-c"}
    with pytest.raises(InputError, match=message):
        apply_corruption(**good | change, generator=torch.Generator())
