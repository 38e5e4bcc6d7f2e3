"""The pages, in headless Chromium."""

import base64
import html
import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from benchmarks.report import suite_report
from csg_torch.report.complexity_figures import complexity_drawings
from csg_torch.report.figures import report_drawings
from csg_torch.report.svg import to_svg
from tests import reports
from tests.reports import AWKWARD, CONTROLS
from tests.samples import digit_halves, noisy

OFFLINE = ["--disable-gpu", "--disable-quic", "--no-first-run"]
OFFLINE += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
DESK, PHONE = 1200, 375


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


class Tab:
    """Records every request, error and dialog. No request but that for the page is sent."""

    def __init__(self, page, file):
        self.page, self.file, self.incidents = page, file, []
        page.route("**/*", self._request)
        page.on("pageerror", lambda error: self.incidents.append(error.message))
        page.on("console", lambda message: self.incidents.append(message.text))  # Also what the page's policy refuses
        page.on("dialog", lambda dialog: (self.incidents.append("dialog"), dialog.dismiss()))

    def _request(self, route):
        if route.request.url == self.file.as_uri():
            return route.continue_()
        self.incidents.append(route.request.url)
        route.abort()

    def open(self, text, width=DESK):
        self.file.write_text(text, "utf-8")
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.goto(self.file.as_uri())
        if self.page.locator("#table").count():
            expect(self.page.locator("#count")).not_to_be_empty(timeout=60_000)
        return self.page


@pytest.fixture
def tab(browser, tmp_path):
    tab = Tab(browser.new_page(), tmp_path / "page.html")
    yield tab
    tab.page.close()
    assert tab.incidents == []


def column(page, title):
    at = page.locator(".rows th").all_inner_texts().index(title)
    return page.locator(f".rows .scores td:nth-child({at + 1})").all_text_contents()


def sort_by(page, title):
    page.locator(".rows th").get_by_text(title, exact=True).click()


def assert_legible(page):
    """Nothing sticks out, no picture is broken, and no text is tiny."""
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    sizes = "[...document.querySelectorAll('body *')].map(e => parseFloat(getComputedStyle(e).fontSize))"
    assert min(size for size in page.evaluate(sizes) if size) >= 10


def test_the_tab_notices_what_a_page_must_not_do(tab):
    tab.open('<img src="other.png"><script>alert(1); missing()</script>')
    seen, tab.incidents = " ".join(tab.incidents), []
    assert all(sign in seen for sign in ("other.png", "dialog", "missing is not defined"))


@pytest.mark.parametrize("kind", reports.ALL_KINDS)
def test_every_kind_of_page_loads_nothing_and_fits_a_phone(tab, kind):
    report = reports.ALL_KINDS[kind]()
    page = tab.open(report.to_html())
    assert "Low CSG means a large shift" in page.inner_text("header")
    assert page.locator(".settings dt").all_inner_texts() == list(report.settings)
    assert page.locator(".rows .scores").count() == min(len(report.table), 25)
    for link in page.locator("nav a").all():
        assert page.locator(link.get_attribute("href")).count() == 1
    assert_legible(page)
    page.set_viewport_size({"width": PHONE, "height": 800})
    assert_legible(page)


def test_a_suite_has_every_part_with_the_scores_of_its_table(tab):
    report = reports.suite()
    page, table = tab.open(report.to_html()), report.table
    assert page.inner_text("h1") == f"{report.summary.shifted.sum()} of 7 targets have shifted."
    parts = page.locator("section").evaluate_all("sections => sections.map(section => section.id)")
    assert parts == ["heat", "severity", "spread", "examples", "table", "settings"]

    shown, name = {}, None
    for line in page.locator(".heat tbody tr").all():
        first, level, _mean, *cells = line.locator("th, td").all_text_contents()
        name = first or name
        shown |= {(name, level, label): cell for label, cell in enumerate(cells)}
    levels = table.severity.astype("string").fillna("")
    assert shown == dict(
        zip(zip(table.target, levels, table.label, strict=True), map("{:.2f}".format, table.csg), strict=True)
    )
    assert page.locator(".heat .class.flagged").count() == table.shifted.sum()
    assert sorted(page.locator(".curves figcaption").all_inner_texts()) == ["contrast", "gaussian_noise"]
    assert page.locator("#spread circle").count() > 3
    assert page.locator(".chip").first.inner_text() == f"CSG {table.csg.min():.2f}"
    assert page.locator(".rows").evaluate("table => table.scrollWidth <= table.parentNode.clientWidth")


def test_close_ups_show_the_culprits_beside_reference_images(tab):
    report, ((reference, _), (target, _)) = reports.one_row(), digit_halves()
    page = tab.open(report.to_html())
    assert page.inner_text("h1") == "The target has shifted."
    assert page.get_attribute(".map .target", "d").count("M") == report.table.n_target[0]
    galleries = page.locator(".gallery").all()
    for gallery, images in zip(galleries, (noisy(target[:40], 120), reference), strict=True):
        assert gallery.locator("figure").count() == 8
        for figure in gallery.locator("figure").all():
            content = base64.b64decode(figure.locator("img").get_attribute("src").split(",")[1])
            np.testing.assert_array_equal(Image.open(io.BytesIO(content)), images[int(figure.inner_text()[1:]), 0])
    furthest = report.culprits().query("side == 'target'").nlargest(8, "score").id
    assert galleries[0].locator("figcaption").all_inner_texts() == [f"#{index}" for index in furthest]


def test_the_table_sorts_filters_and_turns_pages(tab):
    table = reports.suite().table
    page, scores = tab.open(reports.suite().to_html()), sorted(map("{:.3f}".format, table.csg))
    assert column(page, "CSG") == scores[:25]
    page.click("#next")
    assert (column(page, "CSG"), page.inner_text("#count")) == (scores[25:], "26–28 of 28")
    assert page.is_disabled("#next")
    sort_by(page, "CSG")
    assert column(page, "CSG") == scores[::-1][:25]
    sort_by(page, "Target")
    assert column(page, "Target") == sorted(table.target)[:25]

    page.fill("#search", "NOISE 2")
    chosen = table.query("target == 'gaussian_noise' and label == 2")
    assert sorted(column(page, "CSG")) == sorted(map("{:.3f}".format, chosen.csg))
    page.fill("#search", "")
    page.check("#only-shifted")
    assert 0 < len(column(page, "Shifted")) == table.shifted.sum() < 25
    assert all(verdict.startswith("yes") for verdict in column(page, "Shifted"))
    page.fill("#search", "absent")
    assert page.inner_text("#count") == "No rows"


def test_numbers_sort_as_numbers_and_missing_ones_come_last(tab):
    rows = {"c10": (0.5, 1e-20), "c9": (None, None), "c100": (0.9, 0.3), "c1": (0.7, 2e-5)}
    page = tab.open(reports.by_hand(night=rows).to_html())
    assert page.locator(".rows .note").all_inner_texts() == ["too few images"]
    sort_by(page, "Class")
    assert column(page, "Class") == ["c1", "c9", "c10", "c100"]
    for expected in (["c10", "c1", "c100", "c9"], ["c100", "c1", "c10", "c9"]):
        sort_by(page, "p")
        assert column(page, "Class") == expected


def test_what_was_not_checked_is_said_at_the_top(tab):
    page = tab.open(reports.troubled().to_html())
    assert page.locator(".cautions li").all_inner_texts() == [
        "Failed, and so not checked: broken.",
        "Scored, but with no verdict: untested.",
        "1 class could not be scored in one target or more: dog.",
    ]
    assert "broken.npz is damaged." in page.inner_text("#failures")


@pytest.mark.parametrize("names", [dict(zip(AWKWARD, AWKWARD, strict=True)), CONTROLS], ids=["markup", "controls"])
def test_class_and_target_names_stay_text(tab, names):
    page = tab.open(reports.named(*names).to_html())
    assert set(page.locator(".heat tbody .name").all_text_contents()) == set(names.values())
    assert page.locator("script").count() == 1
    for name in names.values():
        page.fill("#search", name)
        assert name in column(page, "Class")
        assert name in column(page, "Target")
    page = tab.open(reports.complexity(*names).to_html())
    assert all(name in page.inner_text("h1") for name in list(names.values())[:2])
    assert page.locator("script").count() == 0


def test_file_names_stay_text(tab, tmp_path):
    page = tab.open(reports.from_folders(tmp_path, AWKWARD).to_html())
    titles = page.locator(".gallery").first.locator("figure").evaluate_all("all => all.map(figure => figure.title)")
    assert {title.rpartition("/")[2] for title in titles} == {f"{name}.png" for name in AWKWARD}
    assert page.locator("img").count() == 16


def test_imagenet_c_stays_small_and_usable(tab):
    report = suite_report(1000, images=8)
    text = report.to_html()
    assert len(report.table) == 95_000
    assert len(text.encode()) < 10e6
    page = tab.open(text)
    assert page.inner_text("#count") == "1–25 of 95,000"
    assert page.evaluate("document.documentElement.scrollHeight") < 10_000
    assert_legible(page)
    page.fill("#search", "fog class_999")
    chosen = report.table.query("target == 'fog' and label == 'class_999'")
    assert list(map(float, column(page, "CSG"))) == pytest.approx(sorted(chosen.csg), abs=5e-4)
    strip = page.locator(".strip img").first
    strip.dispatch_event("pointermove", {"clientX": np.ceil(strip.bounding_box()["x"])})
    assert strip.get_attribute("title") in report.table.groupby("label").csg.mean().nsmallest(3).index


def test_complexity_shows_its_pairs_and_figures(tab):
    page = tab.open(reports.complexity("cat", "lynx", "dog", "ship").to_html(), PHONE)
    assert page.inner_text("h1") == "Classes cat and lynx overlap most."
    assert page.locator(".pairs .name").first.inner_text() == "cat · lynx"
    names = page.locator(".figures img").evaluate_all("images => images.map(image => image.alt)")
    assert names == ["class map", "image map", "spectrum", "similarity"]
    assert_legible(page)


def test_a_notebook_gets_a_working_page_that_keeps_to_its_frame(tab):
    report = reports.named(*AWKWARD)
    assert html.unescape(report._repr_html_().split('srcdoc="')[1].split('"')[0]) == report.to_html()
    outputs = report._repr_html_() + reports.complexity(*AWKWARD)._repr_html_()
    page = tab.open(f'<meta charset="utf-8"><h1>Notebook</h1>{outputs}')
    first, second = (page.frame_locator("iframe").nth(at) for at in range(2))
    first.locator("#next").click()
    expect(first.locator("#count")).to_have_text("26–50 of 64")
    first.get_by_role("link", name="Settings").click()
    expect(first.locator("#settings")).to_be_in_viewport()
    expect(second.locator("h1")).to_contain_text("overlap most")
    assert page.locator("h1").all_inner_texts() == ["Notebook"]


@pytest.mark.parametrize("names", [AWKWARD, ["W" * 80, "m" * 80, "OQ" * 40, "w" * 80]], ids=["awkward", "wide"])
def test_no_text_of_an_svg_figure_is_cut_off(tab, names):
    drawings = [report_drawings(reports.named(*names)), report_drawings(reports.suite())]
    drawings += [complexity_drawings(reports.complexity(*names)), report_drawings(suite_report(130, images=2))]
    page = tab.open('<meta charset="utf-8">' + "".join(to_svg(d).decode() for part in drawings for d in part.values()))
    outside = """texts => texts.filter(text => {
        const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
        return inner.left < outer.left || inner.right > outer.right
            || inner.top < outer.top || inner.bottom > outer.bottom;
    }).map(text => text.textContent)"""
    assert page.locator("text").count() > 500
    assert page.locator("text").evaluate_all(outside) == []
