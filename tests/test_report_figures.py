"""Figures, as matplotlib objects and as files."""

import base64
import io
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import smacof

from csg_torch.report import canvas, figures, palette
from csg_torch.report.complexity_figures import complexity_drawings, scaled
from csg_torch.report.drawing import Areas, Dots, Drawing, Lines, Picture
from csg_torch.report.folders import figure_files
from csg_torch.report.plotting import to_figure
from csg_torch.report.svg import to_svg
from tests import reports
from tests.reports import AWKWARD, CONTROLS

SVG = "{http://www.w3.org/2000/svg}"
ANIMALS = ("cat", "lynx", "dog", "ship")


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def svg_texts(drawing):
    return [text.text for text in ElementTree.fromstring(to_svg(drawing)).iter(f"{SVG}text")]


def test_a_suite_has_every_figure_as_an_object_and_as_png(tmp_path):
    found = reports.suite().figures()
    assert list(found) == ["heat_map", "severity", "spread", "classes", *(f"map_{at}" for at in range(1, 7))]
    assert all(isinstance(figure, Figure) for figure in found.values())
    reports.one_row().save(tmp_path, figure_format="png")
    for name, figure in reports.one_row().figures().items():
        assert (tmp_path / "figures" / f"{name}.png").read_bytes() == figure._repr_png_()
        assert np.std(Image.open(tmp_path / "figures" / f"{name}.png")) > 10


def test_the_heat_map_puts_the_most_shifted_target_first():
    report = reports.by_hand(day={"a": (0.9, 0.5), "b": (1.0, 0.5)}, night={"a": (0.0, 1e-9), "b": (None, None)})
    (axes, _key), drawing = report.figures()["heat_map"].axes, figures.heat_map(report.table)
    places = {text.get_text(): tuple(text.xy) for text in axes.texts}
    assert (places["night"][1], places["day"][1], places["a"][0], places["b"][0]) == (0, 1, 0, 1)
    assert (places["0.00"], places["0.90"], places["1.00"]) == ((0, 0), (0, 1), (1, 1))
    address = next(ElementTree.fromstring(to_svg(drawing)).iter(f"{SVG}image")).get("href")
    for pixels in (axes.images[0].get_array(), Image.open(io.BytesIO(base64.b64decode(address.split(",")[1])))):
        colours = ["#" + bytes(pixel.tolist()).hex() for pixel in np.asarray(pixels).reshape(4, 3)[[0, 1, 3]]]
        assert colours == [palette.RAMP[0], palette.MISSING, palette.RAMP[-1]]


def test_curves_bars_and_dots_are_the_table():
    table, found = reports.suite().table, reports.suite().figures()
    assert len(found["severity"].axes) == 2
    for axes in found["severity"].axes:
        (name,) = set(table.target) & {text.get_text() for text in axes.texts}
        means = table[table.target == name].groupby("severity").csg.mean()
        np.testing.assert_allclose(axes.lines[0].get_xydata(), list(means.items()))
    means = table.groupby(["target", "label"]).csg.mean().unstack()
    means = means.loc[means.mean(axis=1).sort_values().index]
    dots, bars = found["spread"].axes[0].lines
    np.testing.assert_allclose(dots.get_xdata(), means.to_numpy().ravel())
    np.testing.assert_allclose(bars.get_xdata(), means.mean(axis=1))
    heights = [[bar.vertices[:, 1].max() for bar in of.get_paths()] for of in found["classes"].axes[0].collections[1:]]
    np.testing.assert_allclose(heights, means[::-1].T)


def test_svg_and_matplotlib_put_marks_in_the_same_places():
    drawing = Drawing((4, 3), [])
    panel = drawing.panel((1, 0.5, 2, 2.25), (10, 20), (1, -1))
    points = np.array([(10, 1), (12, 0.5), (13, np.nan), (15, 0), (20, -0.75)])
    panel.add(Dots(*points.T, "#000"), Lines([points], "#000"), Areas([points[[0, 1, 3, 4]]], "#000"))
    panel.add(Picture(np.zeros((1, 1, 3), np.uint8)))
    figure, root = to_figure(drawing), ElementTree.fromstring(to_svg(drawing))
    expected = figure.axes[0].transData.transform(points[[0, 1, 3, 4]]) * (72, -72) / figure.dpi + (0, 216)
    for path, moves in zip(root.iter(f"{SVG}path"), ("MMMM", "MLML", "MLLL"), strict=True):
        steps = re.findall(r"([ML])([\d.]+) ([\d.]+)", path.get("d"))
        assert "".join(step[0] for step in steps) == moves
        np.testing.assert_allclose(np.float64([step[1:] for step in steps]), expected, atol=0.051)
    assert [float(root.find(f"{SVG}image").get(key)) for key in ("x", "y", "width", "height")] == [72, 18, 144, 162]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("names", [dict(zip(AWKWARD, AWKWARD, strict=True)), CONTROLS], ids=["markup", "controls"])
def test_names_stay_text(names):
    report, result = reports.named(*names), reports.complexity(*names)
    drawings = {"heat_map": figures.heat_map(report.table), "class_map": complexity_drawings(result)["class_map"]}
    for drawing in drawings.values():
        assert set(names.values()) <= set(svg_texts(drawing))
    for drawing in (figures.report_drawings(report) | complexity_drawings(result)).values():
        tags = {element.tag.removeprefix(SVG) for element in ElementTree.fromstring(to_svg(drawing)).iter()}
        assert tags <= {"svg", "rect", "path", "text", "image"}
    with matplotlib.rc_context({"text.usetex": True}):
        for figure in map(to_figure, drawings.values()):
            assert {name for name in names.values() if name.isascii()} <= set(texts(figure))
            figure._repr_png_()  # This fails on bad mathematics, and warns of a letter that it cannot draw.


def test_figures_leave_matplotlib_as_it_was_and_are_the_same_from_threads():
    before = dict(dict.items(matplotlib.rcParams))  # Reading the back end in the usual way would choose one.
    drawings = figures.report_drawings(reports.one_row())
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(figure_files, [drawings] * 3, ["png"] * 3)
    assert others == [first, first]
    assert dict(dict.items(matplotlib.rcParams)) == before


@pytest.mark.parametrize("ramp", [palette.shade, palette.of_class])
def test_ramps_only_get_lighter_so_they_read_without_hue(ramp):
    assert (np.diff([luminance(ramp(place)) for place in np.linspace(0, 1, 21)]) > 0).all()


def test_scores_can_be_read_on_every_shade():
    for score in np.linspace(0, 1, 101):
        darker, lighter = sorted(map(luminance, (palette.shade(score), palette.ink_on(score))))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5  # WCAG's level AA


def luminance(colour):
    levels = np.array(matplotlib.colors.to_rgb(colour))
    return np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4) @ (0.2126, 0.7152, 0.0722)


@given(st.floats(1e-3, 1e5))
def test_a_scale_covers_its_values_in_a_few_steps(most):
    steps = canvas.round_steps(most)
    assert 3 <= len(steps) <= 6
    assert steps[0] == 0
    assert steps[-2] < most <= steps[-1] * (1 + 1e-9)


def test_the_most_confused_pairs_are_those_that_overlap():
    result = reports.complexity(*ANIMALS)
    pairs = result.confused_pairs(None)
    assert [{*pair} for pair in pairs[["first", "second"]].to_numpy()[:2]] == [{"cat", "lynx"}, {"lynx", "dog"}]
    assert pairs.similarity.tolist() == sorted((result.W[pair] for pair in combinations(range(4), 2)), reverse=True)
    assert result.confused_pairs(2).equals(pairs[:2])
    bars = result.figures()["confused_pairs"].axes[0].collections[-1].get_paths()
    np.testing.assert_allclose([bar.vertices[:, 0].max() for bar in bars], pairs.similarity)


def test_the_spectrum_is_that_of_the_laplacian():
    result = reports.complexity(*ANIMALS)
    (dots,) = result.figures()["spectrum"].axes[0].lines
    np.testing.assert_allclose(dots.get_ydata(), np.linalg.eigvalsh(laplacian(result.W)), atol=1e-6)


def test_the_class_map_puts_confused_classes_together():
    axes = reports.complexity(*ANIMALS).figures()["class_map"].axes[0]
    places = dict(zip((text.get_text() for text in axes.texts), axes.lines[0].get_xydata(), strict=True))
    apart = [np.linalg.norm(places["lynx"] - places[other]) for other in ("cat", "dog", "ship")]
    assert apart == sorted(apart)


@pytest.mark.parametrize("points", [np.eye(2), np.eye(6), *np.random.default_rng(0).random((3, 20, 4))])
def test_scaling_is_as_faithful_as_scikit_learns(points):
    apart = pdist(points)
    theirs = smacof(squareform(apart), n_init=4, eps=1e-6, random_state=0)[0]
    ours, theirs = (np.square(pdist(found) - apart).sum() for found in (scaled(squareform(apart)), theirs))
    assert ours <= 1.1 * theirs + 1e-9
