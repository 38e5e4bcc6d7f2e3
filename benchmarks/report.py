"""The time and size of a saved report, from 1 row to ImageNet-C's 95,000, on made-up results."""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.common import machine, parser, show
from csg_torch import Report
from csg_torch.corruptions.suites import SUITES
from csg_torch.records import Images, Proportions, Row, TargetResult
from csg_torch.report.figures import report_drawings
from csg_torch.report.folders import figure_files
from csg_torch.report.provenance import describe_run
from csg_torch.report.thumbnails import SIDE, Thumbnails
from csg_torch.runtime.devices import pick_device
from csg_torch.settings import Settings


def synthetic_report(targets, labels, images=50):
    """`targets` are (name, severity). As the worst case for size, thumbnails are noise and most notes differ."""
    random = np.random.default_rng(0)
    strengths = {name: random.uniform(0.05, 0.9) for name, _ in targets}
    frailty = random.uniform(0.6, 1.1, len(labels))
    is_target, indices = np.repeat([False, True], images), np.tile(np.arange(images), 2)
    layout = (random.normal(size=(2 * images, 2)) + is_target[:, None]).astype(np.float32)
    results = []
    for name, severity in targets:
        falls = strengths[name] * (severity or 5) / 5 * frailty + random.normal(0, 0.02, len(labels))
        distances = random.random((len(labels), 2 * images), np.float32)
        rows = []
        for at, (label, csg) in enumerate(zip(labels, (1 - falls).clip(0, 1).round(9).tolist(), strict=True)):
            notes = [f"repeats in the target, left out: {random.integers(100_000)}"]
            p_value = float(f"{random.random() * np.exp(-600 * (1 - csg) ** 2):.6g}")
            scored = Images(is_target, indices, None, distances[at], layout)
            rows.append(Row(label, images, images, notes, 20, csg, 0.02, p_value, images=scored))
        shares = [1 / len(labels)] * len(labels)
        results.append(TargetResult(name, severity, rows, [], Proportions(labels, shares, shares, 1.0, False)))
    pictures = dict(enumerate(random.integers(0, 256, (images, SIDE, SIDE, 3), np.uint8)))
    run = describe_run("made-up data", [], Settings(), pick_device("cpu"))
    return Report(run, results, Thumbnails(pictures, dict.fromkeys(targets, pictures)))


def suite_report(classes, images=50):
    """19 corruptions at 5 severities."""
    targets = [(name, severity) for name in SUITES["cifar-c"].recipes for severity in range(1, 6)]
    return synthetic_report(targets, [f"class_{at:03}" for at in range(classes)], images)


def check(report, folder):
    report.save(folder)
    loaded = Report.load(folder)
    assert loaded.table.equals(report.table)
    assert loaded.to_html() == (folder / "report.html").read_text("utf-8")
    assert (folder / "report.html").stat().st_size < 10e6


def first_save(folder):
    """Seconds of processor time, in a process that has loaded what a comparison does and no more."""
    import csg_torch.detector  # noqa: F401

    seconds = {}

    def step(name, call):
        start = time.process_time()
        result = call()
        seconds[name] = time.process_time() - start
        return result

    report = step("load_s", lambda: Report.load(folder))
    step("save_s", lambda: report.save(folder / "whole"))
    step("without_page_s", lambda: Report(report.run, report.results).save(folder / "bare", page=False))
    step("png_figures_s", lambda: figure_files(report_drawings(report), "png"))
    return seconds


def measure(report):
    with tempfile.TemporaryDirectory() as name:
        check(report, folder := Path(name))
        sizes = {path.name: path.stat().st_size / 1e6 for path in folder.rglob("*.*")}
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            seconds = fresh.submit(first_save, folder).result()
    return {"rows": len(report.table), **seconds, "page_MB": sizes["report.html"], "folder_MB": sum(sizes.values())}


def main():
    quick = parser(__doc__).parse_args().quick
    print(machine(pick_device("cpu")))
    rows = [
        measure(synthetic_report([("test", None)], list(range(classes)))) for classes in ((10,) if quick else (1, 10))
    ]
    rows += [measure(suite_report(classes)) for classes in (() if quick else (10, 100, 1000))]
    show("The first Report.save of a process, with its imports; seconds of processor time", rows)


if __name__ == "__main__":
    main()
